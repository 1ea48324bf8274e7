#include "quant/methods/matrix.hpp"

#include <algorithm>
#include <cmath>

#include "base/math.hpp"
#include "graph/ops/products.hpp"
#include "kernels/matmul.hpp"

namespace tg::quant {

Matrix Matrix::transposed() const {
  constexpr int64_t kTile = 16;
  Matrix result(columns, rows);
  for (int64_t first = 0; first < rows; first += kTile) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = first; row < std::min(first + kTile, rows); ++row)
        result[column][row] = (*this)[row][column];
    }
  }
  return result;
}

std::vector<double> Matrix::column_means() const {
  std::vector<double> means(columns);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) means[column] += (*this)[row][column];
  }
  for (double& mean : means) mean /= static_cast<double>(rows);
  return means;
}

void add_product(const Matrix& a, const Matrix& b, Matrix& sum, ThreadPool& pool) {
  // At this depth a panel of `b` and a tile of `a` stay in the cache.
  constexpr int64_t kDepth = 384;
  constexpr int64_t kRows = 4 * kernels::MatrixProduct::kRows;
  const auto bytes = [](auto* numbers) { return reinterpret_cast<const uint8_t*>(numbers); };
  std::vector<Matrix> tiles(pool.size(),
                            Matrix(std::min(kRows, a.rows), std::min(kDepth, a.columns)));
  std::vector<Matrix> parts(pool.size(), Matrix(std::min(kRows, a.rows), b.columns));
  for (int64_t first = 0; first < a.columns; first += kDepth) {
    const int64_t depth = std::min(kDepth, a.columns - first);
    const kernels::MatrixProduct kernel(depth, b.columns);
    AlignedBytes packed(kernel.packed_bytes());
    kernel.pack(bytes(b[first]), packed.data());
    pool.parallel_for(ceil_div(a.rows, kRows), [&](int64_t index, int worker) {
      const int64_t top = index * kRows;
      const int64_t rows = std::min(kRows, a.rows - top);
      float* tile = tiles[worker][0];
      float* part = parts[worker][0];
      for (int64_t row = 0; row < rows; ++row)
        std::copy_n(a[top + row] + first, depth, tile + row * depth);
      kernel.multiply(bytes(tile), rows, packed.data(), reinterpret_cast<uint8_t*>(part));
      std::transform(part, part + rows * b.columns, sum[top], sum[top], std::plus<>());
    });
  }
}

Matrix product(const Matrix& a, const Matrix& b, ThreadPool& pool) {
  Matrix result(a.rows, b.columns);
  add_product(a, b, result, pool);
  return result;
}

Matrix cholesky(const Matrix& matrix) {
  // Rounding errors must not take a pivot to zero.
  constexpr float kLeastPivot = 1e-4F;
  Matrix lower(matrix.rows, matrix.rows);
  for (int64_t i = 0; i < matrix.rows; ++i) {
    for (int64_t j = 0; j <= i; ++j) {
      const float rest = matrix[i][j] - ops::dot<float>(lower[i], lower[j], j);
      lower[i][j] =
          j < i ? rest / lower[j][j] : std::sqrt(std::max(rest, kLeastPivot * matrix[i][i]));
    }
  }
  return lower;
}

}  // namespace tg::quant
