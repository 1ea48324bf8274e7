#pragma once

#include <vector>

#include "base/thread_pool.hpp"

namespace tg::quant {

/// Dense and row-major.
struct Matrix {
  Matrix(int64_t row_count, int64_t column_count)
      : rows(row_count), columns(column_count), numbers(row_count * column_count) {}

  float* operator[](int64_t row) { return numbers.data() + row * columns; }
  const float* operator[](int64_t row) const { return numbers.data() + row * columns; }
  Matrix transposed() const;
  std::vector<double> column_means() const;

  int64_t rows;
  int64_t columns;
  std::vector<float> numbers;
};

/// sum += a b, by the CPU back end's kernels.
void add_product(const Matrix& a, const Matrix& b, Matrix& sum, ThreadPool& pool);
Matrix product(const Matrix& a, const Matrix& b, ThreadPool& pool);

/// The lower triangle L with L L' = `matrix`, which is symmetric and positive definite.
Matrix cholesky(const Matrix& matrix);

}  // namespace tg::quant
