#pragma once

#include "graph/op.hpp"

namespace tg::ops {

/// Copies the second input's element where the first, a Bool, is true, and else the third's. All
/// three broadcast.
struct Select final : OpBase<Select> {
  static constexpr std::string_view kName = "Select";

  Traits traits() const override {
    return {.selects_stored_numbers = true, .needs_exact_numbers = true};
  }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

}  // namespace tg::ops
