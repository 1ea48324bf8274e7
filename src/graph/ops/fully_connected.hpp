#pragma once

#include "base/work_memory.hpp"
#include "graph/op.hpp"
#include "graph/ops/bounds.hpp"

namespace tg::ops {

/// x [..., K] times weights [O, K], plus an optional bias [O], gives [..., O].
struct FullyConnected final : OpBase<FullyConnected> {
  static constexpr std::string_view kName = "FullyConnected";

  Bounds bounds;
  bool rounds_once = false;  ///< See SumScales.

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override { return {.has_weights = true, .multiplies = true}; }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
  /// The sums of products alone.
  static WorkVector<float> sums(std::span<const float> x, std::span<const float> weights,
                                int64_t depth);
};

}  // namespace tg::ops
