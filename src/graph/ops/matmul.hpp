#pragma once

#include "base/fixed_point.hpp"
#include "graph/op.hpp"
#include "graph/ops/elements.hpp"
#include "graph/ops/products.hpp"

namespace tg::ops {

/// a [..., M, K] times b [..., K, N]; the leading axes broadcast.
struct MatMul final : OpBase<MatMul> {
  static constexpr std::string_view kName = "MatMul";

  Traits traits() const override { return {.multiplies = true}; }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

/// For each matrix of the output, the element at which that of an operand starts.
WorkVector<int64_t> matrix_starts(Extents operand, Extents output);

/// A MatMul on numbers with these shapes.
template <class T>
WorkVector<T> matrix_product(const WorkVector<T>& a, Extents a_shape, const WorkVector<T>& b,
                             Extents b_shape, Extents output) {
  WorkVector<T> sums(element_count(output));
  if (sums.empty()) return sums;
  const WorkVector<int64_t> a_starts = matrix_starts(a_shape, output);
  const WorkVector<int64_t> b_starts = matrix_starts(b_shape, output);
  const int64_t rows = output.end()[-2];
  const int64_t columns = output.back();
  const int64_t depth = a_shape.back();
  for (int64_t row = 0; row * columns < std::ssize(sums); ++row) {
    add_products(a.data() + a_starts[row / rows] + row % rows * depth,
                 b.data() + b_starts[row / rows], depth, columns, columns, &sums[row * columns]);
  }
  return sums;
}

/// What a quantised MatMul rescales its sums by, and how.
Scale matmul_scale(const TensorType& left, const TensorType& right, const TensorType& output);
Rounding matmul_rounding(const TensorType& left, const TensorType& right);

}  // namespace tg::ops
