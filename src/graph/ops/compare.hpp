#pragma once

#include "graph/op.hpp"

namespace tg::ops {

/// Compares the real numbers of two tensors, with NumPy's broadcasting, and gives Bool.
struct Compare final : OpBase<Compare> {
  static constexpr std::string_view kName = "Compare";
  enum class Kind : uint8_t { Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual };

  Kind kind = Kind::Equal;

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override { return {.needs_exact_numbers = true}; }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

}  // namespace tg::ops
