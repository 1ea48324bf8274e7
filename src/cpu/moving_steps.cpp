#include <algorithm>
#include <numeric>

#include "cpu/steps.hpp"
#include "cpu/strided.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/transpose.hpp"

namespace tg::cpu {
namespace {

/// A box of one input, or of a constant line, that goes to a box of the output. Offsets are in
/// elements: from, then to.
struct Copy {
  static constexpr size_t kFromFill = SIZE_MAX;

  size_t input;
  StridedWalk<2>::Offsets start;
  StridedWalk<2> walk;
};

template <int kSize>
void copy_elements(const uint8_t* from, uint8_t* to, const StridedWalk<2>& walk, int64_t rows,
                   int64_t count) {
  const auto down = walk.rows().strides;
  const auto along = walk.columns().strides;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < count; ++i)
      std::memcpy(to + (row * down[1] + i * along[1]) * kSize,
                  from + (row * down[0] + i * along[0]) * kSize, kSize);
  }
}

void copy_block(const kernels::IntegerKernels& kernels, const uint8_t* from, uint8_t* to,
                const StridedWalk<2>& walk, int64_t rows, int64_t count, int size) {
  const auto down = walk.rows().strides;
  const auto along = walk.columns().strides;
  if (along[0] == 1 && along[1] == 1)
    return kernels.copy({{from, down[0] * size}, {}, to, down[1] * size, rows, count * size});
  if (down[0] == 1 && along[1] == 1 && (size == 1 || size == 4))
    return kernels.transpose(size, {{from, along[0] * size}, {}, to, down[1] * size, count, rows});
  const auto copy = size == 1   ? copy_elements<1>
                    : size == 2 ? copy_elements<2>
                    : size == 4 ? copy_elements<4>
                                : copy_elements<8>;
  copy(from, to, walk, rows, count);
}

Step copying(const Context& context, const TensorType& out, std::vector<Copy> copies,
             Bytes fill = {}) {
  for (Copy& copy : copies) {
    if (copy.walk.columns().strides[0] != 1) copy.walk.prefer_dense_rows();
  }
  return [copies = std::move(copies), fill = std::move(fill), size = byte_width(out.dtype),
          threads = context.workers.threads_for(nanoseconds_to_touch(2 * out.bytes())),
          &workers = context.workers,
          &kernels = context.table.integers](Buffers inputs, Buffers outputs) {
    workers.each(threads, threads, [&](int64_t share, uint8_t*) {
      for (const Copy& copy : copies) {
        const uint8_t* from =
            copy.input == Copy::kFromFill ? fill.data() : inputs[copy.input].data();
        copy.walk.for_each_block(
            copy.start, share, threads, [&](const auto& at, int64_t rows, int64_t count) {
              copy_block(kernels, from + at[0] * size, outputs[0].data() + at[1] * size, copy.walk,
                         rows, count, size);
            });
      }
    });
  };
}

/// Output positions along one axis of a Pad, with the input positions that they copy.
struct PadStretch {
  int64_t first, count;
  std::optional<int64_t> source;
  int64_t step;
};

/// Gives nothing if the padding would mirror the input more than once.
std::vector<PadStretch> stretches(ops::Pad::Mode mode, int64_t before, int64_t extent,
                                  int64_t after) {
  using enum ops::Pad::Mode;
  std::vector<PadStretch> all{{0, before}, {before, extent, 0, 1}, {before + extent, after}};
  if (mode == Edge) all[0].source = 0, all[2].source = extent - 1;
  if (mode == Reflect || mode == Symmetric) {
    const int64_t skipped = mode == Reflect;
    if (std::max(before, after) + skipped > extent) return {};
    all[0].source = before - 1 + skipped;
    all[2].source = extent - 1 - skipped;
    all[0].step = all[2].step = -1;
  }
  std::erase_if(all, [](const PadStretch& stretch) { return stretch.count == 0; });
  return all;
}

Step pad_step(const Context& context, const Work& work, const ops::Pad& pad) {
  constexpr size_t kMostBoxes = 81;
  const TensorType& in = context.in(work);
  const TensorType& out = context.out(work);
  const int64_t zero = out.quant ? out.quant->zero_point() : 0;
  const Tensor value = work.inputs.size() > 1 ? context.graph.values[work.inputs[1]].constant()
                                              : Tensor::from_ints({out.dtype, {}}, {&zero, 1});
  if (!value.storage || out.rank() == 0) return {};
  std::vector<std::vector<PadStretch>> axes;
  size_t boxes = 1;
  for (int axis = 0; axis < in.rank(); ++axis) {
    if (pad.before[axis] < 0 || pad.after[axis] < 0) return {};
    boxes *=
        axes.emplace_back(stretches(pad.mode, pad.before[axis], in.shape[axis], pad.after[axis]))
            .size();
  }
  if (boxes == 0 || boxes > kMostBoxes) return {};
  const Shape in_strides = strides_of(in.shape);
  const Shape out_strides = strides_of(out.shape);
  std::vector<Copy> copies;
  for (size_t box = 0; box < boxes; ++box) {
    Shape shape, strides;
    StridedWalk<2>::Offsets start{};
    size_t input = 0;
    for (size_t axis = 0, rest = box; axis < axes.size(); rest /= axes[axis++].size()) {
      const PadStretch& stretch = axes[axis][rest % axes[axis].size()];
      if (!stretch.source) input = Copy::kFromFill;
      shape.push_back(stretch.count);
      strides.push_back(stretch.step * in_strides[axis]);
      start[0] += stretch.source.value_or(0) * in_strides[axis];
      start[1] += stretch.first * out_strides[axis];
    }
    if (input == Copy::kFromFill) start[0] = 0, strides = broadcast_strides({shape.back()}, shape);
    copies.push_back({input, start, {shape, {strides, out_strides}}});
  }
  Bytes fill;
  for (int64_t i = 0; i < out.shape.back(); ++i) append_bytes(fill, value.bytes());
  return copying(context, out, std::move(copies), std::move(fill));
}

}  // namespace

Step concat_step(const Context& context, const Work& work, const std::vector<bool>& is_left) {
  const int64_t axis = work.as<ops::Concat>()->axis;
  const TensorType& out = context.out(work);
  const Shape strides = strides_of(out.shape);
  std::vector<Copy> copies;
  int64_t start = 0;
  for (size_t i = 0; i < work.inputs.size(); ++i) {
    const TensorType& in = context.in(work, i);
    if (!in.same_encoding(out)) return {};
    if (is_left[i])
      copies.push_back({copies.size(), {0, start}, {in.shape, {strides_of(in.shape), strides}}});
    start += in.shape[axis] * strides[axis];
  }
  return copying(context, out, std::move(copies));
}

bool keeps_bytes(const Context& context, const Work& work) {
  if (work.table) {
    for (int byte = 0; byte < std::ssize(*work.table); ++byte) {
      if ((*work.table)[byte] != byte) return false;
    }
    return true;
  }
  return (work.as<ops::Reshape>() || work.as<ops::Cast>()) &&
         context.in(work).dtype == context.out(work).dtype;
}

Step moving_step(const Context& context, const Work& work) {
  const TensorType& in = context.in(work);
  const TensorType& out = context.out(work);
  const auto from = [&](int64_t start, const Shape& strides) {
    return copying(context, out, {{0, {start, 0}, {out.shape, {strides, strides_of(out.shape)}}}});
  };
  if (keeps_bytes(context, work)) return from(0, strides_of(out.shape));
  if (in.dtype != out.dtype || (in.quant && in.quant->is_per_axis())) return {};
  Shape strides = strides_of(in.shape);
  if (const auto* transpose = work.as<ops::Transpose>()) {
    Shape moved;
    for (const int64_t axis : transpose->order) moved.push_back(strides[axis]);
    return from(0, moved);
  }
  if (const auto* slice = work.as<ops::Slice>()) {
    int64_t start = 0;
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      start += slice->start[axis] * strides[axis];
      if (slice->size[axis] > 1) strides[axis] *= slice->step[axis];
    }
    return from(start, strides);
  }
  if (work.as<ops::Concat>())
    return concat_step(context, work, std::vector(work.inputs.size(), true));
  if (const auto* pad = work.as<ops::Pad>()) return pad_step(context, work, *pad);
  return {};
}

}  // namespace tg::cpu
