#pragma once

#include "graph/op.hpp"

namespace tg::ops {

/// The first index of the largest value along `axis`, which vanishes. The output is int64, or int32
/// if so declared.
struct ArgMax final : OpBase<ArgMax> {
  static constexpr std::string_view kName = "ArgMax";

  int64_t axis = 0;

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override { return {.ranks = true}; }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

}  // namespace tg::ops
