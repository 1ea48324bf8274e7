#pragma once

#include "graph/op.hpp"

namespace tg::ops {

/// Joins the inputs along `axis`. Those of another quantisation are requantised to the output's:
/// as by Convert, except that uint8 goes through floats as in TFLite.
struct Concat final : OpBase<Concat> {
  static constexpr std::string_view kName = "Concat";

  int64_t axis = 0;

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override {
    return {.only_moves_data = true, .selects_stored_numbers = true};
  }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

}  // namespace tg::ops
