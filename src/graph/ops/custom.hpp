#pragma once

#include <functional>

#include "graph/op.hpp"

namespace tg::ops {

/// An operator that the user's program computes on the CPU. Its outputs are as declared. No file
/// can hold it.
struct Custom final : OpBase<Custom> {
  static constexpr std::string_view kName = "Custom";

  std::string type;  ///< The model's name for the operator.
  std::function<void(Tensors inputs, Tensors outputs)> compute;

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override { return {.needs_exact_numbers = true}; }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void verify(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

}  // namespace tg::ops
