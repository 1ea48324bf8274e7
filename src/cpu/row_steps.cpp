#include <algorithm>
#include <cmath>

#include "cpu/steps.hpp"
#include "graph/ops/arg_max.hpp"
#include "graph/ops/bounds.hpp"
#include "graph/ops/layer_norm.hpp"
#include "graph/ops/normalise.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/softmax.hpp"

namespace tg::cpu {
namespace {

using kernels::Lines;

/// Calls `function(lines, inputs, scratch)` for shares of the rows, which have `count` elements.
template <class Function>
Step along_rows(const Context& context, const Work& work, int64_t count, double element_nanoseconds,
                Function function) {
  constexpr double kRowNanoseconds = 10;
  const int64_t rows = context.in(work).elements() / count;
  return [=, in_step = context.in(work).bytes() / rows, out_step = context.out(work).bytes() / rows,
          &workers = context.workers](Buffers inputs, Buffers outputs) {
    const double nanoseconds = static_cast<double>(rows) *
                               (static_cast<double>(count) * element_nanoseconds + kRowNanoseconds);
    workers.share(rows, nanoseconds, [&](int64_t first, int64_t end, uint8_t* scratch) {
      function(Lines{{&inputs[0][first * in_step], in_step},
                     {},
                     &outputs[0][first * out_step],
                     out_step,
                     end - first,
                     count},
               inputs, scratch);
    });
  };
}

Step softmax_step(const Context& context, const Work& work, float beta) {
  const TensorType& in = context.in(work);
  const TensorType& out = context.out(work);
  const int64_t count = in.shape.back();
  if (in.dtype == DType::F32 && out.dtype == DType::F32 && beta > 0) {
    return along_rows(context, work, count, 0.4,
                      [beta, kernel = context.table.floats.softmax](
                          const Lines& lines, Buffers, uint8_t*) { kernel(lines, 1, beta); });
  }
  if (!is_scaled_byte(in) || !is_scaled_byte(out) || !ops::is_integer_softmax(beta, in, out))
    return {};
  context.workers.reserve(count * int64_t{sizeof(int64_t)});
  return along_rows(
      context, work, count, 3,
      [exps = ops::softmax_exp_table(beta, in), flip = is_signed(in.dtype) ? 128 : 0,
       zero = out.quant->zero_point()](const Lines& lines, Buffers, uint8_t* scratch) {
        const std::span row(reinterpret_cast<int64_t*>(scratch), lines.count);
        for (int64_t first = 0; first < lines.rows * lines.count; first += lines.count) {
          for (int64_t i = 0; i < lines.count; ++i) row[i] = lines.a.data[first + i] ^ flip;
          ops::softmax8(row, exps, 8);
          for (int64_t i = 0; i < lines.count; ++i)
            lines.output[first + i] =
                static_cast<uint8_t>(std::min<int64_t>(row[i], UINT8_MAX) + zero);
        }
      });
}

Step arg_max_step(const Context& context, const Work& work, int64_t axis) {
  constexpr int64_t kLongest = 1 << 23;
  const TensorType& in = context.in(work);
  const int64_t count = in.shape[axis];
  const int index_bytes = byte_width(context.out(work).dtype);
  if (strides_of(in.shape)[axis] != 1 || count >= kLongest || index_bytes < 4) return {};
  if (is_byte(in)) {
    return along_rows(
        context, work, count, 0.1,
        [=, flip = is_signed(in.dtype) ? 128 : 0, kernel = context.table.integers.arg_max](
            const Lines& lines, Buffers, uint8_t*) { kernel(lines, flip, index_bytes); });
  }
  if (in.dtype != DType::F32) return {};
  return along_rows(context, work, count, 1, [index_bytes](const Lines& lines, Buffers, uint8_t*) {
    for (int64_t row = 0; row < lines.rows; ++row) {
      const uint8_t* line = lines.a.data + row * lines.a.row_step;
      int64_t best = 0;
      auto most = load<float>(line);
      for (int64_t i = 1; i < lines.count; ++i) {
        if (const auto value = load<float>(line + i * kernels::kWord); value > most)
          most = value, best = i;
      }
      std::memcpy(lines.output + row * index_bytes, &best, index_bytes);
    }
  });
}

/// Finds the maxima or minima of floats over the last axes. As in the reference, NaN is ignored.
Step extreme_step(const Context& context, const Work& work, const ops::Reduce& op) {
  constexpr int64_t kLanes = 16;
  const bool is_min = op.kind == ops::Reduce::Kind::Min;
  if ((!is_min && op.kind != ops::Reduce::Kind::Max) || !context.is_all_float32(work) ||
      op.axes.empty() || op.axes[0] + std::ssize(op.axes) != context.in(work).rank()) {
    return {};
  }
  return along_rows(context, work, context.in(work).elements() / context.out(work).elements(), 0.2,
                    [sign = is_min ? -1.0F : 1.0F](const Lines& lines, Buffers, uint8_t*) {
                      for (int64_t row = 0; row < lines.rows; ++row) {
                        const uint8_t* line = lines.a.data + row * lines.a.row_step;
                        float most[kLanes];
                        std::ranges::fill(most, -INFINITY);
                        const auto take = [&](int64_t first, int64_t count) {
                          for (int64_t i = 0; i < count; ++i)
                            most[i] = std::max(
                                most[i], sign * load<float>(line + (first + i) * kernels::kWord));
                        };
                        int64_t first = 0;
                        for (; first + kLanes <= lines.count; first += kLanes) take(first, kLanes);
                        take(first, lines.count - first);
                        store(lines.output + row * kernels::kWord, sign * std::ranges::max(most));
                      }
                    });
}

Step rms_norm_step(const Context& context, const Work& work, const ops::Normalise& op) {
  const TensorType& in = context.in(work);
  if (!context.is_all_float32(work) || op.centres || op.axes != Shape{in.rank() - 1} ||
      op.root_offset != 0 || op.least_root != 0 || !(op.epsilon > 0))
    return {};
  return along_rows(context, work, in.shape.back(), 0.1,
                    [gain = op.gain, epsilon = op.epsilon, kernel = context.table.floats.rms_norm](
                        const Lines& lines, Buffers, uint8_t*) { kernel(lines, gain, epsilon); });
}

}  // namespace

Step row_step(const Context& context, const Work& work) {
  if (const auto* softmax = work.as<ops::Softmax>())
    return softmax_step(context, work, softmax->beta);
  if (const auto* arg_max = work.as<ops::ArgMax>())
    return arg_max_step(context, work, arg_max->axis);
  if (const auto* reduce = work.as<ops::Reduce>()) return extreme_step(context, work, *reduce);
  if (const auto* rms = work.as<ops::Normalise>()) return rms_norm_step(context, work, *rms);
  const auto* norm = work.as<ops::LayerNorm>();
  if (!norm || !context.is_all_float32(work)) return {};
  return along_rows(context, work, context.in(work).shape.back(), 0.2,
                    [epsilon = norm->epsilon, kernel = context.table.floats.layer_norm](
                        const Lines& lines, Buffers inputs, uint8_t*) {
                      kernel(lines, inputs[1].data(), inputs[2].data(), epsilon);
                    });
}

}  // namespace tg::cpu
