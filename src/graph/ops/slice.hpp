#pragma once

#include "graph/op.hpp"

namespace tg::ops {

/// Along each axis, `size` elements from `start`, `step` apart. A step may be negative.
struct Slice final : OpBase<Slice> {
  static constexpr std::string_view kName = "Slice";

  Shape start;
  Shape size;
  Shape step;

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override {
    return {.only_moves_data = true, .selects_stored_numbers = true};
  }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

}  // namespace tg::ops
