#pragma once

#include <map>

#include "graph/op.hpp"
#include "graph/ops/bounds.hpp"
#include "graph/ops/window.hpp"

namespace tg::ops {

/// Transposed convolution of x [N, H, W, C] with weights [O, KH, KW, C] and an optional bias [O].
/// Input position i and tap k add to output position i * stride + k * dilation - pad_before. The
/// pads crop the full result; a negative pad_after extends it.
struct ConvTranspose final : OpBase<ConvTranspose> {
  static constexpr std::string_view kName = "ConvTranspose";

  Window window;
  Bounds bounds;
  bool rounds_once = false;  ///< See SumScales.

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override {
    return {.has_weights = true, .multiplies = true, .is_spatial = true};
  }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

/// The outputs from `phase` on, a stride apart, are a plain convolution with some of the taps.
/// These are those, by the offset of their input from the output's index. The offsets are evenly
/// spaced.
std::map<int64_t, int64_t> phase_taps(const WindowAxis& axis, int64_t kernel, int64_t phase);

}  // namespace tg::ops
