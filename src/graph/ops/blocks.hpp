#pragma once

#include "graph/op.hpp"

// The operators on weights that are stored in blocks. They are for the host's CPU: a model that is
// read for anything else has ordinary layers in their place.
namespace tg::ops {

/// x [..., K] times weights [O, K], plus an optional bias [O], gives [..., O]. All are float32.
struct BlockProduct final : OpBase<BlockProduct> {
  static constexpr std::string_view kName = "BlockProduct";

  /// Before it meets integer weights, each step of 32 inputs is rounded to whole multiples of a
  /// 127th of its largest magnitude, ties to even, so that the products are those of bytes.
  bool rounds_input = false;

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override { return {.takes_blocks = true}; }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

/// Integer indices [...] pick rows of weights [O, K], as Gather's do. It gives float32 [..., K].
struct BlockGather final : OpBase<BlockGather> {
  static constexpr std::string_view kName = "BlockGather";

  Traits traits() const override { return {.takes_blocks = true}; }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

}  // namespace tg::ops
