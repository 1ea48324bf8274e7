#include <algorithm>
#include <numeric>

#include "cpu/steps.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/resize.hpp"

namespace tg::cpu {
namespace {

using kernels::BytePick;

/// The tensors as slabs. Each of the output's has `picks` runs of bytes from the `runs` of the
/// input's.
struct Slabs {
  int64_t count;
  int64_t runs;
  int64_t picks;
  int64_t run_bytes;
};

template <class Size>
void copy_runs(const uint8_t* from, uint8_t* to, Size size, int64_t first, int64_t end,
               const Slabs& slabs, const auto& pick_at) {
  int64_t pick = first % slabs.picks;
  from += first / slabs.picks * slabs.runs * size;
  for (int64_t i = first; i < end; ++i) {
    std::memcpy(to + i * size, from + pick_at(pick) * size, size);
    if (++pick == slabs.picks) pick = 0, from += slabs.runs * size;
  }
}

void pick_runs(const kernels::Workers& workers, const Slabs& slabs, const uint8_t* from,
               uint8_t* to, const auto& pick_at) {
  const int64_t count = slabs.count * slabs.picks;
  workers.share(count, nanoseconds_to_touch(count * (32 + 2 * slabs.run_bytes)),
                [&](int64_t first, int64_t end, uint8_t*) {
                  const auto copy = [&](auto size) {
                    copy_runs(from, to, size, first, end, slabs, pick_at);
                  };
                  if (slabs.run_bytes == 1) return copy(std::integral_constant<int64_t, 1>());
                  if (slabs.run_bytes == 4) return copy(std::integral_constant<int64_t, 4>());
                  copy(slabs.run_bytes);
                });
}

/// Covers the sources of each 16 bytes of an output slab with as few reads as will do.
std::vector<BytePick> pieces_for(const Slabs& slabs, const Shape& picks) {
  constexpr int64_t kSize = BytePick::kBytes;
  const int64_t in_bytes = slabs.runs * slabs.run_bytes;
  const int64_t out_bytes = slabs.picks * slabs.run_bytes;
  std::vector<BytePick> pieces;
  for (int64_t next = 0; next < out_bytes; next += kSize) {
    const int64_t to = std::min(next, out_bytes - kSize);
    std::vector<std::pair<int64_t, int64_t>> sources;
    for (int64_t at = to; at < to + kSize; ++at)
      sources.emplace_back(picks[at / slabs.run_bytes] * slabs.run_bytes + at % slabs.run_bytes,
                           at - to);
    std::ranges::sort(sources);
    const size_t first = pieces.size();
    for (const auto& [source, lane] : sources) {
      if (pieces.size() == first || source >= pieces.back().from + kSize) {
        pieces.push_back({{},
                          static_cast<int32_t>(std::min(source, in_bytes - kSize)),
                          static_cast<int32_t>(to)});
        std::ranges::fill(pieces.back().picks, -1);
      }
      pieces.back().picks[lane] = static_cast<int8_t>(source - pieces.back().from);
    }
  }
  return pieces;
}

Step picking(const Context& context, const Slabs& slabs, Shape picks) {
  const kernels::Workers& workers = context.workers;
  const int64_t in_bytes = slabs.runs * slabs.run_bytes;
  const int64_t out_bytes = slabs.picks * slabs.run_bytes;
  std::vector<BytePick> pieces;
  if (slabs.run_bytes <= 4 && slabs.count >= 8 && std::min(in_bytes, out_bytes) >= BytePick::kBytes)
    pieces = pieces_for(slabs, picks);
  if (pieces.empty() || std::ssize(pieces) >= slabs.picks) {
    return [slabs, picks = std::move(picks), &workers](Buffers inputs, Buffers outputs) {
      pick_runs(workers, slabs, inputs[0].data(), outputs[0].data(),
                [all = picks.data()](int64_t i) { return all[i]; });
    };
  }
  return [=, &workers, kernel = context.table.integers.pick](Buffers inputs, Buffers outputs) {
    const double nanoseconds =
        nanoseconds_to_touch(slabs.count * std::ssize(pieces) * BytePick::kBytes);
    workers.share(slabs.count, nanoseconds, [&](int64_t first, int64_t end, uint8_t*) {
      kernel(pieces.data(), std::ssize(pieces),
             {{&inputs[0][first * in_bytes], in_bytes},
              {},
              &outputs[0][first * out_bytes],
              out_bytes,
              end - first});
    });
  };
}

Step gather_step(const Context& context, const Work& work, int64_t axis) {
  const TensorType& in = context.in(work);
  const Value& indices = context.graph.values[work.inputs[1]];
  const int64_t extent = in.shape[axis];
  const int64_t run = strides_of(in.shape)[axis];
  const Slabs slabs{in.elements() / extent / run, extent, indices.type.elements(),
                    run * byte_width(in.dtype)};
  if (indices.is_constant()) {
    Shape picks = indices.constant().ints();
    for (int64_t& index : picks) {
      // The reference evaluation reports an index that is out of range.
      if (index < -extent || index >= extent) return {};
      if (index < 0) index += extent;
    }
    return picking(context, slabs, std::move(picks));
  }
  const bool is_long = indices.type.dtype == DType::I64;
  if (!is_long && indices.type.dtype != DType::I32) return {};
  return [=, &workers = context.workers](Buffers inputs, Buffers outputs) {
    pick_runs(workers, slabs, inputs[0].data(), outputs[0].data(), [&](int64_t i) {
      return ops::gathered_index(
          is_long ? load<int64_t>(&inputs[1][8 * i]) : load<int32_t>(&inputs[1][4 * i]), extent);
    });
  };
}

/// Runs the reference evaluation on an image of pixel numbers, to learn which pixel goes where.
Step nearest_step(const Context& context, const ops::Resize& resize, const TensorType& in) {
  const int64_t pixels = in.shape[1] * in.shape[2];
  if (resize.mode != ops::Resize::Mode::Nearest || pixels > 1 << 24) return {};
  std::vector<float> numbers(pixels);
  std::iota(numbers.begin(), numbers.end(), 0.0F);
  const Tensor image = Tensor::from_floats({1, in.shape[1], in.shape[2], 1}, numbers);
  const Tensor moved = Tensor::zeros(resize.infer({&image.type, 1})[0]);
  resize.evaluate({&image, 1}, {&moved, 1});
  return picking(context,
                 {in.shape[0], pixels, moved.type.elements(), in.shape[3] * byte_width(in.dtype)},
                 Shape(moved.as<float>().begin(), moved.as<float>().end()));
}

}  // namespace

Step picking_step(const Context& context, const Work& work) {
  const TensorType& in = context.in(work);
  if (in.dtype != context.out(work).dtype || (in.quant && in.quant->is_per_axis())) return {};
  if (const auto* gather = work.as<ops::Gather>()) return gather_step(context, work, gather->axis);
  if (const auto* resize = work.as<ops::Resize>()) return nearest_step(context, *resize, in);
  return {};
}

}  // namespace tg::cpu
