#pragma once

#include "kernels/conv_method.hpp"
#include "kernels/finisher.hpp"

namespace tg::kernels {

/// How a convolution's inputs become the elements that `dots` multiply.
struct InputCoding {
  InputCoding(const ConvArithmetic& arithmetic, const DotKernels& dots);

  /// Sets `count` elements to the zero point.
  void fill(uint8_t* to, int64_t count) const;

  int input_bytes;
  int element_bytes;
  uint8_t flip;
  int32_t zero_point;  ///< The zero point, coded as an element.
};

/// Puts `weight` into a word of `elements`, at `index`.
void set_weight(uint8_t* word, int elements, int64_t index, int weight);

/// Kernels may touch this much past the end of scratch data.
inline constexpr int64_t kSlack = 4 * kCacheLine;

// The next two methods have 32-bit sums, and an input whose zero point is within its type.

std::unique_ptr<ConvMethod> make_integer_dense(const ConvGeometry& geometry,
                                               const ConvArithmetic& arithmetic,
                                               std::span<const int16_t> weights, Finisher finisher,
                                               const IntegerKernels& kernels);

std::unique_ptr<ConvMethod> make_integer_depthwise(const ConvGeometry& geometry,
                                                   const ConvArithmetic& arithmetic,
                                                   std::span<const int16_t> weights,
                                                   Finisher finisher,
                                                   const IntegerKernels& kernels);

/// Scalar code with 64-bit sums, for any convolution.
std::unique_ptr<ConvMethod> make_wide_conv(const ConvGeometry& geometry, ConvArithmetic arithmetic,
                                           std::span<const int16_t> weights);

}  // namespace tg::kernels
