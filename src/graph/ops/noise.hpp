#pragma once

#include "graph/op.hpp"

namespace tg::ops {

/// Gives pseudo-random float32 numbers, as offset + spread * x, where x is standard normal or else
/// uniform from 0 to 1. They follow from the seed and from the bytes of any number of inputs, so
/// that equal inputs give equal results, and other inputs give fresh noise.
struct Noise final : OpBase<Noise> {
  static constexpr std::string_view kName = "Noise";

  Shape shape;
  bool is_normal = true;
  float offset = 0;
  float spread = 1;
  int64_t seed = 0;

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override { return {.needs_exact_numbers = true}; }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

}  // namespace tg::ops
