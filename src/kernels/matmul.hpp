#pragma once

#include "kernels/float_methods.hpp"

namespace tg::kernels {

/// Float32 products with a right operand of `depth` x `columns` that is known only at run time.
class MatrixProduct {
 public:
  /// The product is fastest on a multiple of this many rows.
  static constexpr int64_t kRows = 24;

  MatrixProduct(int64_t depth, int64_t columns, const KernelTable& table = active_kernels());

  int64_t packed_bytes() const { return depth_ * zeros_.size(); }
  /// All matrices are dense and row-major.
  void pack(const uint8_t* right, uint8_t* packed) const;
  void multiply(const uint8_t* left, int64_t rows, const uint8_t* packed, uint8_t* output) const;

 private:
  const KernelTable& table_;
  const DenseKernel& kernel_;
  int64_t depth_, columns_;
  std::vector<Panel> panels_;
  std::vector<int64_t> windows_;
  AlignedBytes zeros_;  ///< A padded row of zeros.
};

}  // namespace tg::kernels
