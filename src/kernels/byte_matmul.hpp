#pragma once

#include "kernels/finisher.hpp"

namespace tg::kernels {

/// Exact products of 8-bit matrices, whose right one of `depth` x `columns` is known only at run
/// time. Both are widened to int16, less their zero points.
class ByteMatrixProduct {
 public:
  /// `arithmetic` describes the left operand and the 8-bit output, with one scale and no bias. The
  /// result is empty unless 32 bits hold all sums.
  static std::optional<ByteMatrixProduct> of(int64_t depth, int64_t columns,
                                             ConvArithmetic arithmetic, DType right_type,
                                             int32_t right_zero_point,
                                             const KernelTable& table = active_kernels());

  int64_t scratch_bytes() const;
  /// All matrices are dense and row-major. `scratch` is aligned.
  void multiply(const uint8_t* left, int64_t rows, const uint8_t* right, uint8_t* output,
                uint8_t* scratch) const;

 private:
  struct Coding {
    Coding(DType type, int32_t zero_point);
    int16_t operator()(uint8_t byte) const { return static_cast<int16_t>((byte ^ flip) - zero); }

    uint8_t flip;
    int16_t zero;
  };

  ByteMatrixProduct(int64_t depth, int64_t columns, Coding left, Coding right, Finisher finisher,
                    const DenseKernel& kernel);

  int64_t padded(int64_t first_column) const;
  int64_t packed_bytes() const;
  void pack(const uint8_t* right, int16_t* packed) const;

  int64_t depth_, words_, columns_;
  Coding left_, right_;
  Finisher finisher_;
  DenseKernel kernel_;
  int64_t panel_columns_;
  std::vector<int64_t> windows_;
  std::vector<int32_t> starts_;
};

}  // namespace tg::kernels
