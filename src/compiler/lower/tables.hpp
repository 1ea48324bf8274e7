#pragma once

#include <map>

#include "graph/graph.hpp"

namespace tg::compiler {

/// A node whose result is an elementwise function of one 8-bit value, however many nodes lie
/// between the two.
struct TableNode {
  ValueId source;
  Tensor entries;          ///< The node's results for every_value() of the source.
  bool is_needed = false;  ///< Something other than such a node reads it.
};

/// The 256 numbers of an 8-bit type, from the lowest.
Tensor every_value(const TensorType& type);

/// Finds, by index, the nodes that are best computed by a table. `nodes` run in their order.
std::map<int, TableNode> find_tables(const Graph& graph, const Uses& uses,
                                     std::span<const int> nodes);

}  // namespace tg::compiler
