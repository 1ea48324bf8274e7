#include <cstring>

#include "cpu/steps.hpp"
#include "cpu/strided.hpp"
#include "graph/ops/attention.hpp"
#include "graph/ops/matmul.hpp"
#include "kernels/byte_matmul.hpp"
#include "kernels/matmul.hpp"

namespace tg::cpu {
namespace {

using kernels::kWord;
using kernels::MatrixProduct;

/// Where each operand's matrix lies, in bytes, for each of the output's.
StridedWalk<4> matrices(const Context& context, const Work& work) {
  const Shape& out = context.out(work).shape;
  std::array<Shape, 4> strides;
  for (size_t i = 0; i < strides.size(); ++i) {
    const TensorType& in = context.in(work, std::min(i, work.inputs.size() - 1));
    strides[i] = broadcast_strides(in.shape, out);
    for (int64_t& stride : strides[i]) stride *= byte_width(in.dtype);
  }
  return {Shape(out.begin(), out.end() - 2), strides};
}

/// Calls `visit(matrix, first_row, rows, scratch)` for even shares of all the output's rows.
template <class Visit>
void share_rows(const kernels::Workers& workers, int64_t matrices, int64_t rows, int64_t macs,
                const Visit& visit) {
  workers.share(matrices * rows, static_cast<double>(macs) / kernels::kFloatMacsPerNanosecond,
                [&](int64_t line, int64_t end, uint8_t* scratch) {
                  while (line < end) {
                    const int64_t count = std::min(end - line, rows - line % rows);
                    visit(line / rows, line % rows, count, scratch);
                    line += count;
                  }
                });
}

Step matmul_step(const Context& context, const Work& work) {
  const TensorType& out = context.out(work);
  const int64_t rows = out.shape.end()[-2];
  const int64_t columns = out.shape.back();
  const int64_t depth = context.in(work).shape.back();
  const auto product = std::make_shared<const MatrixProduct>(depth, columns, context.table);
  context.workers.reserve(product->packed_bytes());
  return [=, walk = matrices(context, work), count = out.elements() / rows / columns,
          macs = macs_of(context.graph, work),
          &workers = context.workers](Buffers inputs, Buffers outputs) {
    share_rows(workers, count, rows, macs,
               [&](int64_t matrix, int64_t first, int64_t taken, uint8_t* packed) {
                 const auto at = walk.at(matrix);
                 product->pack(&inputs[1][at[1]], packed);
                 product->multiply(&inputs[0][at[0] + first * depth * kWord], taken, packed,
                                   &outputs[0][(matrix * rows + first) * columns * kWord]);
               });
  };
}

Step byte_matmul_step(const Context& context, const Work& work) {
  const TensorType& a = context.in(work);
  const TensorType& b = context.in(work, 1);
  const TensorType& out = context.out(work);
  if (!is_scaled_byte(a) || !is_scaled_byte(b) || !is_scaled_byte(out)) return {};
  const int64_t rows = out.shape.end()[-2];
  const int64_t columns = out.shape.back();
  const int64_t depth = a.shape.back();
  const auto product =
      kernels::ByteMatrixProduct::of(depth, columns,
                                     {a.dtype,
                                      out.dtype,
                                      a.quant->zero_point(),
                                      out.quant->zero_point(),
                                      static_cast<int32_t>(lowest(out.dtype)),
                                      static_cast<int32_t>(highest(out.dtype)),
                                      ops::matmul_rounding(a, b),
                                      {},
                                      {ops::matmul_scale(a, b, out)}},
                                     b.dtype, b.quant->zero_point(), context.table);
  if (!product) return {};
  context.workers.reserve(product->scratch_bytes());
  return [=, walk = matrices(context, work), count = out.elements() / rows / columns,
          macs = macs_of(context.graph, work),
          &workers = context.workers](Buffers inputs, Buffers outputs) {
    share_rows(workers, count, rows, macs,
               [&](int64_t matrix, int64_t first, int64_t taken, uint8_t* scratch) {
                 const auto at = walk.at(matrix);
                 product->multiply(&inputs[0][at[0] + first * depth], taken, &inputs[1][at[1]],
                                   &outputs[0][(matrix * rows + first) * columns], scratch);
               });
  };
}

/// Computes the product as a fully connected layer on int16.
Step narrow_matmul_step(const Context& context, const Work& work) {
  const Tensor right = context.graph.values[work.inputs[1]].constant();
  const auto depth = static_cast<int>(right.type.shape.end()[-2]);
  const auto columns = static_cast<int>(right.type.shape.back());
  const auto rows = static_cast<int>(context.in(work).elements() / depth);
  if (right.type.elements() != int64_t{depth} * columns) return {};
  const std::span<int32_t> numbers = right.as<int32_t>();
  std::vector<int16_t> weights(numbers.size());
  for (int64_t i = 0; i < std::ssize(numbers); ++i)
    weights[i % columns * depth + i / columns] = static_cast<int16_t>(numbers[i]);
  kernels::ConvArithmetic arithmetic{DType::I16, DType::I32, 0, 0, INT32_MIN, INT32_MAX};
  arithmetic.bias.resize(columns);
  arithmetic.scale.resize(columns);
  arithmetic.largest_input = UINT8_MAX;
  const kernels::IntegerConv conv({rows, 1, depth, rows, 1, columns, 1, 1}, arithmetic, weights,
                                  context.table);
  context.workers.reserve(conv.scratch_bytes());
  return [conv, left = std::vector<int16_t>(context.in(work).elements()),
          &workers = context.workers](Buffers inputs, Buffers outputs) mutable {
    const uint8_t* from = inputs[0].data();
    for (int16_t& number : left) number = static_cast<int16_t>(load<int32_t>(from)), from += kWord;
    conv.run(reinterpret_cast<const uint8_t*>(left.data()), outputs[0].data(), workers);
  };
}

/// Takes a few queries at a time, so that the whole matrix of scores never exists.
Step attention_step(const Context& context, const Work& work, float scale) {
  const TensorType& out = context.out(work);
  const int64_t rows = out.shape.end()[-2];
  const int64_t columns = out.shape.back();
  const int64_t depth = context.in(work).shape.back();
  const int64_t keys = context.in(work, 1).shape.back();
  const auto scoring = std::make_shared<const MatrixProduct>(depth, keys, context.table);
  const auto mixing = std::make_shared<const MatrixProduct>(keys, columns, context.table);
  context.workers.reserve(scoring->packed_bytes() + mixing->packed_bytes() +
                          MatrixProduct::kRows * keys * kWord);
  const bool has_mask = work.inputs.size() > 3;
  const Shape mask = has_mask ? broadcast_strides(context.in(work, 3).shape, out.shape) : Shape(2);
  return [=, walk = matrices(context, work), count = out.elements() / rows / columns,
          macs = macs_of(context.graph, work), &workers = context.workers,
          softmax = context.table.floats.softmax](Buffers inputs, Buffers outputs) {
    share_rows(
        workers, count, rows, macs, [&](int64_t matrix, int64_t first, int64_t taken, uint8_t* k) {
          const auto at = walk.at(matrix);
          uint8_t* v = k + scoring->packed_bytes();
          uint8_t* scores = v + mixing->packed_bytes();
          scoring->pack(&inputs[1][at[1]], k);
          mixing->pack(&inputs[2][at[2]], v);
          for (int64_t row = first; row < first + taken; row += MatrixProduct::kRows) {
            const int64_t some = std::min(MatrixProduct::kRows, first + taken - row);
            scoring->multiply(&inputs[0][at[0] + row * depth * kWord], some, k, scores);
            const int64_t mask_step = mask.end()[-2] * kWord;
            softmax({{scores, keys * kWord},
                     {has_mask ? &inputs[3][at[3] + row * mask_step] : nullptr, mask_step,
                      mask.back() == 0},
                     scores,
                     keys * kWord,
                     some,
                     keys},
                    scale, 1);
            mixing->multiply(scores, some, v, &outputs[0][(matrix * rows + row) * columns * kWord]);
          }
        });
  };
}

// These two functions are bound by memory, so the compiler's own vector code serves.

float dot(const uint8_t* a, const uint8_t* b, int64_t count) {
  constexpr int64_t kLanes = 16;
  const auto term = [&](int64_t i) {
    return load<float>(a + i * kWord) * load<float>(b + i * kWord);
  };
  float lanes[kLanes] = {}, sum = 0;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    for (int64_t lane = 0; lane < kLanes; ++lane) lanes[lane] += term(i + lane);
  }
  for (int64_t half = kLanes / 2; half > 0; half /= 2) {
    for (int64_t lane = 0; lane < half; ++lane) lanes[lane] += lanes[lane + half];
  }
  for (; i < count; ++i) sum += term(i);
  return sum + lanes[0];
}

/// Multiplies one row by a matrix, which is not worth packing for that.
void row_times(const uint8_t* row, const uint8_t* matrix, int64_t depth, int64_t columns,
               uint8_t* __restrict result) {
  std::memset(result, 0, columns * kWord);
  for (int64_t i = 0; i < depth; ++i, matrix += columns * kWord) {
    const auto factor = load<float>(row + i * kWord);
    for (int64_t at = 0; at < columns * kWord; at += kWord)
      store(result + at, load<float>(result + at) + factor * load<float>(matrix + at));
  }
}

Step one_query_step(const Context& context, const Work& work, float scale) {
  const int64_t columns = context.out(work).shape.back();
  const int64_t depth = context.in(work).shape.back();
  const int64_t keys = context.in(work, 2).shape.end()[-2];
  context.workers.reserve(keys * kWord);
  const bool has_mask = work.inputs.size() > 3;
  const bool spreads_mask =
      !has_mask || context.in(work, 3).rank() == 0 || context.in(work, 3).shape.back() == 1;
  return [=, walk = matrices(context, work), count = context.out(work).elements() / columns,
          macs = macs_of(context.graph, work), in_rows = work.has_keys_in_rows,
          &workers = context.workers,
          softmax = context.table.floats.softmax](Buffers inputs, Buffers outputs) {
    share_rows(workers, count, 1, macs, [&](int64_t matrix, int64_t, int64_t, uint8_t* scores) {
      const auto at = walk.at(matrix);
      const uint8_t *query = &inputs[0][at[0]], *key = &inputs[1][at[1]];
      if (!in_rows) row_times(query, key, depth, keys, scores);
      for (int64_t i = 0; in_rows && i < keys; ++i)
        store(scores + i * kWord, dot(query, key + i * depth * kWord, depth));
      softmax(
          {{scores}, {has_mask ? &inputs[3][at[3]] : nullptr, 0, spreads_mask}, scores, 0, 1, keys},
          scale, 1);
      row_times(scores, &inputs[2][at[2]], keys, columns, &outputs[0][matrix * columns * kWord]);
    });
  };
}

}  // namespace

Step product_step(const Context& context, const Work& work) {
  if (work.is_narrow) return narrow_matmul_step(context, work);
  if (!context.is_all_float32(work))
    return work.as<ops::MatMul>() ? byte_matmul_step(context, work) : Step();
  if (work.as<ops::MatMul>()) return matmul_step(context, work);
  const auto* attention = work.as<ops::Attention>();
  if (!attention) return {};
  const bool has_one_query = context.out(work).shape.end()[-2] == 1;
  return (has_one_query ? one_query_step : attention_step)(context, work, attention->scale);
}

}  // namespace tg::cpu
