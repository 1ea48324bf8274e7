#pragma once

#include "graph/op.hpp"

namespace tg::ops {

/// Gives the input's elements, in their order, in another shape.
struct Reshape final : OpBase<Reshape> {
  static constexpr std::string_view kName = "Reshape";

  Shape shape;

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override {
    return {.rearranges = true, .only_moves_data = true, .selects_stored_numbers = true};
  }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

}  // namespace tg::ops
