#pragma once

#include "graph/op.hpp"

namespace tg::ops {

/// Picks from the first input along `axis` by the second; negative indices count from the end.
struct Gather final : OpBase<Gather> {
  static constexpr std::string_view kName = "Gather";

  int64_t axis = 0;

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override {
    return {.only_moves_data = true, .selects_stored_numbers = true};
  }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

/// Counted from the start. One that is out of range is bad input.
int64_t gathered_index(int64_t index, int64_t extent);

}  // namespace tg::ops
