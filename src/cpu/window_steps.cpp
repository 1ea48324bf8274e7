#include <algorithm>
#include <utility>

#include "base/fixed_point.hpp"
#include "cpu/steps.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/resize.hpp"

namespace tg::cpu {
namespace {

using kernels::kWord;
using kernels::Pooling;
using kernels::PoolJob;

/// Turns windows into results, with scratch memory for a word for each.
using WindowFunction = std::function<void(const PoolJob&, uint8_t* scratch)>;

/// Sums of this many bytes fit int32.
constexpr int64_t kMostSummedBytes = 1 << 23;
/// A job has at most so many results, so that their sums stay in the L1 cache.
constexpr int64_t kResultsAtOnce = 4096;

WindowFunction float_windows(const Context& context, Pooling kind, const ops::Bounds& bounds = {}) {
  return [=, kernel = context.table.floats.pool](const PoolJob& job, uint8_t*) {
    kernel(job, kind, bounds.min, bounds.max);
  };
}

WindowFunction byte_maxima(const Context& context, const TensorType& type,
                           const ops::Bounds& bounds = {}) {
  const uint8_t flip = is_signed(type.dtype) ? 0 : 128;
  return [flip, range = bounds.stored(type), kernel = context.table.integers.max_pool](
             const PoolJob& job, uint8_t*) {
    kernel(job, flip, static_cast<int8_t>(range.min - flip), static_cast<int8_t>(range.max - flip));
  };
}

/// `finish(sum, count)` gives a result from the sum of `count` stored numbers.
template <class Finish>
WindowFunction byte_sums(const Context& context, const TensorType& in, Finish finish) {
  const uint8_t flip = is_signed(in.dtype) ? 128 : 0;
  return [=, kernel = context.table.integers.sum_pool](PoolJob job, uint8_t* scratch) {
    uint8_t* __restrict results = std::exchange(job.output, scratch);
    kernel(job, flip);
    const Finish own = finish;
    const auto count = static_cast<int32_t>(job.rows * job.columns);
    for (int64_t i = 0, end = job.pixels * job.channels; i < end; ++i)
      results[i] =
          static_cast<uint8_t>(own(load<int32_t>(scratch + i * kWord) - flip * count, count));
  };
}

/// Gives a job to each few pixels of a row whose windows have the same taps.
Step pool_step(const Context& context, const ops::Pool& op, const TensorType& in,
               const TensorType& out) {
  WindowFunction function;
  const bool is_max = op.kind == ops::Pool::Kind::Max;
  if (in.dtype == DType::F32) {
    function = float_windows(context, is_max ? Pooling::Max : Pooling::Average, op.bounds);
  } else if (is_byte(in) && is_max) {
    function = byte_maxima(context, out, op.bounds);
  } else if (is_byte(in) && in.shape[1] * in.shape[2] < kMostSummedBytes) {
    const ops::IntRange range = op.bounds.stored(out);
    function = byte_sums(
        context, in,
        [min = static_cast<int32_t>(range.min), max = static_cast<int32_t>(range.max)](
            int32_t sum, int32_t count) {
          // This rounds as divide_half_away() does. Doubles hold the numbers exactly, and
          // vectorise.
          const int32_t half = count / 2;
          return ops::limit(
              static_cast<int32_t>(static_cast<double>(sum + (sum < 0 ? -half : half)) / count),
              min, max);
        });
  }
  if (!function) return {};

  const int64_t pixel = in.shape[3] * byte_width(in.dtype);
  const int64_t most = std::max<int64_t>(kResultsAtOnce / in.shape[3], 1);
  struct Stretch {
    int64_t first, count;
    ops::Interval taps;
  };
  std::vector<Stretch> stretches;
  for (int64_t x = 0; x < out.shape[2]; ++x) {
    const ops::Interval taps = op.window.x.real_taps(x, in.shape[2], op.kernel_width);
    if (taps.begin >= taps.end) return {};
    if (stretches.empty() || stretches.back().count == most ||
        stretches.back().taps.begin != taps.begin || stretches.back().taps.end != taps.end) {
      stretches.push_back({x, 0, taps});
    }
    ++stretches.back().count;
  }
  for (int64_t y = 0; y < out.shape[1]; ++y) {
    const ops::Interval taps = op.window.y.real_taps(y, in.shape[1], op.kernel_height);
    if (taps.begin >= taps.end) return {};
  }
  context.workers.reserve(most * in.shape[3] * kWord);
  const double nanoseconds = nanoseconds_to_touch(out.bytes()) *
                             static_cast<double>(op.kernel_height) *
                             static_cast<double>(op.kernel_width);
  return [=, from = in.shape, to = out.shape, &workers = context.workers](Buffers inputs,
                                                                          Buffers outputs) {
    const ops::WindowAxis& y = op.window.y;
    const ops::WindowAxis& x = op.window.x;
    workers.share(to[0] * to[1], nanoseconds, [&](int64_t first, int64_t end, uint8_t* scratch) {
      for (int64_t line = first; line < end; ++line) {
        const ops::Interval rows = y.real_taps(line % to[1], from[1], op.kernel_height);
        const int64_t top = line / to[1] * from[1] + y.source(line % to[1], rows.begin);
        for (const auto& [left, count, taps] : stretches) {
          function({&inputs[0][(top * from[2] + x.source(left, taps.begin)) * pixel],
                    rows.end - rows.begin, y.dilation * from[2] * pixel, taps.end - taps.begin,
                    x.dilation * pixel, count, x.stride * pixel, from[3],
                    &outputs[0][(line * to[2] + left) * pixel]},
                   scratch);
        }
      }
    });
  };
}

WindowFunction reducing(const Context& context, const ops::Reduce& op, const TensorType& in,
                        const TensorType& out) {
  using Kind = ops::Reduce::Kind;
  if (op.kind == Kind::Min || op.kind == Kind::Product) return {};
  if (in.dtype == DType::F32 && out.dtype == DType::F32)
    return float_windows(context, op.kind == Kind::Max   ? Pooling::Max
                                  : op.kind == Kind::Sum ? Pooling::Sum
                                                         : Pooling::Mean);
  if (!is_scaled_byte(in) || !is_scaled_byte(out)) return {};
  if (op.kind == Kind::Max) return byte_maxima(context, out);
  if (in.elements() / out.elements() >= kMostSummedBytes) return {};
  return byte_sums(context, in,
                   [scale = ops::reduce_scale(op, in, out), range = ops::Bounds{}.stored(out),
                    from = int64_t{in.quant->zero_point()},
                    to = out.quant->zero_point()](int32_t sum, int32_t count) {
                     return range.clamp(rescale(sum - from * count, scale, Rounding::Double) + to);
                   });
}

/// The reduced axes must be adjacent.
Step reduce_step(const Context& context, const ops::Reduce& op, const TensorType& in,
                 const TensorType& out) {
  const WindowFunction function = reducing(context, op, in, out);
  if (!function || op.axes.empty()) return {};
  const int64_t count = in.elements() / out.elements();
  const int64_t inner = strides_of(in.shape)[op.axes.back()];
  if (strides_of(in.shape)[op.axes[0]] * in.shape[op.axes[0]] != count * inner) return {};
  const int64_t pixel = inner * byte_width(in.dtype);
  const int64_t most = std::max<int64_t>(kResultsAtOnce / inner, 1);
  context.workers.reserve(most * inner * kWord);
  return [=, outer = out.elements() / inner, nanoseconds = nanoseconds_to_touch(in.bytes()),
          &workers = context.workers](Buffers inputs, Buffers outputs) {
    workers.share(outer, nanoseconds, [&](int64_t first, int64_t end, uint8_t* scratch) {
      for (; first < end; first += most) {
        function({&inputs[0][first * count * pixel], 1, 0, count, pixel,
                  std::min(most, end - first), count * pixel, inner, &outputs[0][first * pixel]},
                 scratch);
      }
    });
  };
}

template <class Weight>
Step blending(const Context& context, const ops::Resize& op, const TensorType& in,
              const TensorType& out,
              WorkVector<Neighbours<Weight>> (*neighbours)(ops::Resize::Grid, int64_t, int64_t),
              void (*kernel)(const kernels::BlendJob<Weight>&)) {
  context.workers.reserve(2 * in.shape[2] * in.shape[3] * kWord + 2 * kCacheLine);
  return
      [=, rows = neighbours(op.grid, in.shape[1], op.height),
       columns = neighbours(op.grid, in.shape[2], op.width), image_bytes = in.bytes() / in.shape[0],
       row_bytes = op.width * in.shape[3] * byte_width(in.dtype),
       nanoseconds = nanoseconds_to_touch(2 * out.elements() * kWord),
       &workers = context.workers](Buffers inputs, Buffers outputs) {
        workers.share(in.shape[0] * op.height, nanoseconds,
                      [&](int64_t first, int64_t end, uint8_t* scratch) {
                        for (int64_t line = first; line < end; ++line) {
                          kernel({&inputs[0][line / op.height * image_bytes], in.shape[2], op.width,
                                  in.shape[3], rows[line % op.height], columns.data(), scratch,
                                  &outputs[0][line * row_bytes]});
                        }
                      });
      };
}

}  // namespace

Step window_step(const Context& context, const Work& work) {
  const TensorType& in = context.in(work);
  const TensorType& out = context.out(work);
  if (const auto* reduce = work.as<ops::Reduce>()) return reduce_step(context, *reduce, in, out);
  if (in.dtype != out.dtype) return {};
  if (const auto* pool = work.as<ops::Pool>()) return pool_step(context, *pool, in, out);
  const auto* resize = work.as<ops::Resize>();
  if (!resize || resize->mode != ops::Resize::Mode::Linear) return {};
  const kernels::KernelTable& table = context.table;
  if (in.dtype == DType::I8)
    return blending(context, *resize, in, out, ops::integer_neighbours,
                    table.integers.blend_signed_bytes);
  if (in.dtype != DType::U8 && in.dtype != DType::F32) return {};
  return blending(
      context, *resize, in, out, ops::real_neighbours,
      in.dtype == DType::U8 ? table.floats.blend_unsigned_bytes : table.floats.blend_floats);
}

}  // namespace tg::cpu
