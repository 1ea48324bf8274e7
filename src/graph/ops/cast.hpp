#pragma once

#include "graph/op.hpp"

namespace tg::ops {

/// Gives the input's stored numbers in the output's declared element type. Floats go towards zero.
struct Cast final : OpBase<Cast> {
  static constexpr std::string_view kName = "Cast";

  Traits traits() const override { return {.is_elementwise = true, .converts = true}; }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

}  // namespace tg::ops
