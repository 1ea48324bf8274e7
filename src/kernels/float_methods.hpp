#pragma once

#include "kernels/conv_method.hpp"
#include "kernels/float_conv.hpp"

namespace tg::kernels {

/// For any convolution.
std::unique_ptr<ConvMethod> make_float_dense(const ConvGeometry& geometry,
                                             const FloatFilter& filter,
                                             const FloatKernels& kernels);

/// Null for channels that fill no vector.
std::unique_ptr<ConvMethod> make_float_depthwise(const ConvGeometry& geometry,
                                                 const FloatFilter& filter,
                                                 const FloatKernels& kernels);

/// Null unless it applies and is faster.
std::unique_ptr<ConvMethod> make_winograd(const ConvGeometry& geometry, const FloatFilter& filter,
                                          const FloatKernels& kernels);

/// `kernels`, or those with 256-bit vectors if they waste fewer lanes on this many channels.
const FloatKernels& kernels_for(int64_t channels, const FloatKernels& kernels);

/// Output channels whose weights are packed together.
struct Panel {
  int64_t first, channels;
  int64_t padded;  ///< To whole vectors.
};

/// As few as `kernel` can take, and of nearly even size.
std::vector<Panel> panels_of(int64_t channels, const DenseKernel& kernel);

/// For a time that only has to be roughly right.
inline constexpr double kFloatMacsPerNanosecond = 40;

}  // namespace tg::kernels
