#pragma once

#include "graph/op.hpp"

namespace tg::ops {

/// Axis i of the output is axis `order[i]` of the input.
struct Transpose final : OpBase<Transpose> {
  static constexpr std::string_view kName = "Transpose";

  std::vector<int64_t> order;

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override {
    return {.rearranges = true, .only_moves_data = true, .selects_stored_numbers = true};
  }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

}  // namespace tg::ops
