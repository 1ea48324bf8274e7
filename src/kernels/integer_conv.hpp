#pragma once

#include <span>
#include <vector>

#include "base/fixed_point.hpp"
#include "kernels/convolution.hpp"
#include "kernels/kernel_table.hpp"

namespace tg::kernels {

/// With sum = the sum of (x - input_zero_point) * w:
///
///     output = clamp(rescale(sum + bias, scale) + output_zero_point)
struct ConvArithmetic {
  /// ONNX's arithmetic, which replaces bias, scale and rounding: float(sum) * scale + shift,
  /// clamped. An 8-bit output is that rounded to even, plus the zero point. For such an output all
  /// numbers must be finite, and the clamp must keep it in range.
  struct Real {
    std::vector<float> scales, shifts;
    float min, max;
  };

  DType input_type;   ///< I8, U8 or I16.
  DType output_type;  ///< I8, U8, I16 or I32; with `real`, I8, U8 or F32.
  int32_t input_zero_point, output_zero_point;
  int32_t min, max;  ///< The clamp. The output keeps the low bytes of the clamped value.
  Rounding rounding;
  std::vector<int64_t> bias;  ///< One per output channel, of up to 40 bits.
  std::vector<Scale> scale;   ///< One per output channel.
  std::optional<Real> real;
  /// A bound on |x - input_zero_point|, where that is known to be less than the type allows.
  int32_t largest_input = INT32_MAX;
};

/// An exact integer convolution, with the same result on every instruction set.
class IntegerConv : public Convolution {
 public:
  /// `weights` are [out_channels][kernel_height][kernel_width][in_channels, or 1 if depthwise],
  /// each from -255 to 255.
  IntegerConv(const ConvGeometry& geometry, ConvArithmetic arithmetic,
              std::span<const int16_t> weights, const KernelTable& table = active_kernels());
};

}  // namespace tg::kernels
