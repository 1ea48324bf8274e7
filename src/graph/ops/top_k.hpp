#pragma once

#include "graph/op.hpp"

namespace tg::ops {

/// The `count` largest or smallest elements along `axis`, the best first and equal ones in their
/// order, and then their indices: int64, or int32 if so declared. NaN counts as infinity.
struct TopK final : OpBase<TopK> {
  static constexpr std::string_view kName = "TopK";

  int64_t axis = 0;
  int64_t count = 1;
  bool largest = true;

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override { return {.needs_exact_numbers = true, .ranks = true}; }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

}  // namespace tg::ops
