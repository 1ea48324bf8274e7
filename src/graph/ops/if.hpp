#pragma once

#include "graph/graph.hpp"

namespace tg::ops {

/// Runs one of two graphs, by its first input, a single Bool. Both take all the other inputs, and
/// give the outputs, with exactly their types. A sub-graph sees nothing else of the graph around
/// it.
struct If final : OpBase<If> {
  static constexpr std::string_view kName = "If";

  Subgraph then_graph;
  Subgraph else_graph;

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override { return {.needs_exact_numbers = true}; }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void verify(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

}  // namespace tg::ops
