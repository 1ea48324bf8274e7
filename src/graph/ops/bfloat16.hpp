#pragma once

#include "graph/op.hpp"

namespace tg::ops {

/// Rounds float32 numbers to the nearest that bfloat16 has, ties to even. They stay float32.
struct Bfloat16 final : OpBase<Bfloat16> {
  static constexpr std::string_view kName = "Bfloat16";

  Traits traits() const override { return {.needs_exact_numbers = true}; }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

/// What the operator gives for a float32 tensor.
Tensor rounded_to_bfloat16(const Tensor& tensor);

}  // namespace tg::ops
