#pragma once

#include "graph/op.hpp"

namespace tg::ops {

/// softmax(q k * scale + mask) v, for q [..., M, D], k [..., D, N], v [..., N, E] and an optional
/// mask that broadcasts to [..., M, N]. Floats only: passes::decompose() spells it out for anything
/// else.
struct Attention final : OpBase<Attention> {
  static constexpr std::string_view kName = "Attention";

  float scale = 1;

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override { return {.multiplies = true}; }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

}  // namespace tg::ops
