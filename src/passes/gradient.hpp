#pragma once

#include <map>

#include "graph/graph.hpp"

// Reverse-mode differentiation, as a pass that adds ordinary nodes to a float32 graph.
namespace tg::passes {

/// Whether add_gradients() can go back through the node, to those of its operands that are not
/// constants.
bool has_gradient(const Graph& graph, const Node& node);

/// Each of these is a value of the graph, or nothing where the gradient is zero.
struct Gradients {
  /// By ValueId, for the values that the graph had.
  std::vector<std::optional<ValueId>> of_values;
  /// By node: the gradient of its result before its bounds are applied.
  std::vector<std::optional<ValueId>> of_unbounded;
};

/// `seeds` gives, for some values, the value that holds the gradient that they start with. Nothing
/// passes a node without has_gradient(). At a kink the gradient is that of the flat side, and equal
/// maxima each get the whole of it.
Gradients add_gradients(Graph& graph, const std::map<ValueId, ValueId>& seeds);

}  // namespace tg::passes
