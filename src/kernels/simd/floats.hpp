#pragma once

#include "kernels/simd/float_filters.hpp"
#include "kernels/simd/float_images.hpp"
#include "kernels/simd/float_lines.hpp"
#include "kernels/simd/float_panels.hpp"

namespace tg::kernels::simd {

/// `Isa` must have internal linkage, and so will the kernels.
template <class Isa>
constexpr FloatKernels float_kernels(const FloatKernels* narrower = nullptr) {
  using Filters = FloatFilters<Isa>;
  using Along = FloatLines<Isa>;
  using Images = FloatImages<Isa>;
  return {.narrower = narrower,
          .dense = Dense<Isa, typename Filters::Products>::kernel(),
          .depthwise = Filters::depthwise,
          .to_winograd = Filters::to_winograd,
          .from_winograd = Filters::from_winograd,
          .expand_nibbles = Filters::expand_nibbles,
          .elementwise = Along::elementwise,
          .quantise = Along::quantise,
          .dequantise = Along::dequantise,
          .from_halves = Along::from_halves,
          .to_halves = Along::to_halves,
          .softmax = Along::softmax,
          .layer_norm = Along::layer_norm,
          .pool = Images::pool,
          .blend_floats = Images::template blend<4>,
          .blend_unsigned_bytes = Images::template blend<1>,
          .panel_product = FloatPanels<Isa>::multiply,
          .rms_norm = Along::rms_norm};
}

}  // namespace tg::kernels::simd
