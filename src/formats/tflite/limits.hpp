#pragma once

#include "formats/tflite/file.hpp"
#include "graph/ops/unary.hpp"

namespace tg::tflite {

// The limits of single operators, which expand() works around.

/// The most inputs that TFLite Micro's CONCATENATION takes.
inline constexpr size_t kMostConcatInputs = 10;

/// The built-in clamp that has the effect of `bounds` on `output`.
std::optional<fb::Activation> fused_activation(const ops::Bounds& bounds, const TensorType& output);

/// The mode under which a kernel on `image` takes the same places as under `window`.
std::optional<fb::Padding> padding_mode(const ops::Window& window, const Shape& image,
                                        int64_t height, int64_t width);
/// TFLite's padding mode for a transposed convolution from `image` to `output`, if it has one.
std::optional<fb::Padding> transposed_padding_mode(const ops::Window& window, const Shape& image,
                                                   const Shape& kernel, const Shape& output);

/// RELU or RELU6, the clamps that TFLite Micro has too.
std::optional<Code> clamp_code(const ops::Bounds& bounds, const TensorType& output);
std::optional<Code> unary_code(const ops::Unary& unary, const TensorType& input,
                               const TensorType& output);

}  // namespace tg::tflite
