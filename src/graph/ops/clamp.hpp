#pragma once

#include "base/fixed_point.hpp"
#include "graph/op.hpp"
#include "graph/ops/bounds.hpp"

namespace tg::ops {

/// Limits values to `bounds`, and requantises if the output's quantisation differs.
struct Clamp final : OpBase<Clamp> {
  static constexpr std::string_view kName = "Clamp";

  Bounds bounds;

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override { return {.is_elementwise = true}; }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

/// Used as requantise_scale(), from which it differs by dividing in single precision.
Scale clamp_scale(const TensorType& input, const TensorType& output);

}  // namespace tg::ops
