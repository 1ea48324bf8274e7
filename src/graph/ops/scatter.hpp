#pragma once

#include "graph/op.hpp"

namespace tg::ops {

/// A copy of the first input [N, ...] in which row indices[i] is combined with updates[i], in order
/// of i. The other inputs are indices [M], negative ones from the end, and updates [M, ...].
struct Scatter final : OpBase<Scatter> {
  static constexpr std::string_view kName = "Scatter";
  enum class Kind : uint8_t { Replace, Add, Mul, Min, Max };

  Kind kind = Kind::Replace;

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override {
    const bool replaces = kind == Kind::Replace;
    return {.only_moves_data = replaces, .needs_exact_numbers = !replaces};
  }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

}  // namespace tg::ops
