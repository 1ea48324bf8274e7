#pragma once

#include <span>

#include "kernels/convolution.hpp"
#include "kernels/kernel_table.hpp"

namespace tg::kernels {

struct FloatFilter {
  /// [out_channels][kernel_height][kernel_width][in_channels / groups]
  std::span<const float> weights;
  std::span<const float> bias;  ///< The bias may be empty.
  int groups = 1;
  float min = -__builtin_inff(), max = __builtin_inff();
};

/// A float32 convolution with bias and clamp. Each output is summed in one fixed order, which is
/// the same for all instruction sets.
class FloatConv : public Convolution {
 public:
  /// `geometry.depthwise` is ignored: it follows from the groups.
  FloatConv(ConvGeometry geometry, const FloatFilter& filter,
            const KernelTable& table = active_kernels());
};

}  // namespace tg::kernels
