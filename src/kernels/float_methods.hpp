#pragma once

#include "kernels/conv_method.hpp"
#include "kernels/float_conv.hpp"

namespace tg::kernels {

/// This method takes any convolution.
std::unique_ptr<ConvMethod> make_float_dense(const ConvGeometry& geometry,
                                             const FloatFilter& filter,
                                             const FloatKernels& kernels);

/// Gives null if the channels do not fill a vector.
std::unique_ptr<ConvMethod> make_float_depthwise(const ConvGeometry& geometry,
                                                 const FloatFilter& filter,
                                                 const FloatKernels& kernels);

/// Gives null unless Winograd's algorithm applies and is faster.
std::unique_ptr<ConvMethod> make_winograd(const ConvGeometry& geometry, const FloatFilter& filter,
                                          const FloatKernels& kernels);

/// Gives `kernels`, or those with 256-bit vectors if they waste fewer lanes on this many channels.
const FloatKernels& kernels_for(int64_t channels, const FloatKernels& kernels);

/// Says all that a method's packed weights depend on, so that they can be interned.
std::string packing_key(const ConvMethod& method, const FloatFilter& filter,
                        const FloatKernels& kernels);

/// Output channels whose weights are packed together.
struct Panel {
  int64_t first, channels;
  int64_t padded;  ///< The channels, rounded up to whole vectors.
};

/// Gives the fewest panels that `kernel` can take, of nearly equal size.
std::vector<Panel> panels_of(int64_t channels, const DenseKernel& kernel);

/// This rate serves only for rough estimates.
inline constexpr double kFloatMacsPerNanosecond = 40;

}  // namespace tg::kernels
