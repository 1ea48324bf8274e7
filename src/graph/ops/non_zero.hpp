#pragma once

#include "graph/op.hpp"

namespace tg::ops {

/// For a Bool vector [N]: the int64 indices [N] of its true elements followed by zeros, and the
/// int64 scalar count of them.
struct NonZero final : OpBase<NonZero> {
  static constexpr std::string_view kName = "NonZero";

  Traits traits() const override { return {.ranks = true}; }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

}  // namespace tg::ops
