#include "base/math.hpp"
#include "cpu/steps.hpp"
#include "cpu/strided.hpp"
#include "graph/ops/attention.hpp"
#include "graph/ops/matmul.hpp"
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
    strides[i] =
        broadcast_strides(context.in(work, std::min(i, work.inputs.size() - 1)).shape, out);
    for (int64_t& stride : strides[i]) stride *= kWord;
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

/// A few queries at a time, so that the scores never exist whole.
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

}  // namespace

Step product_step(const Context& context, const Work& work) {
  if (!context.is_all_float32(work)) return {};
  if (work.as<ops::MatMul>()) return matmul_step(context, work);
  const auto* attention = work.as<ops::Attention>();
  return attention ? attention_step(context, work, attention->scale) : Step();
}

}  // namespace tg::cpu
