#pragma once

#include "graph/graph.hpp"
#include "graph/ops/rescale.hpp"
#include "graph/ops/table.hpp"

namespace tg {

/// Whether a node's results follow from integers that its model states, and from no real scales.
/// Neither floats nor another runtime's kernels can stand in for it.
inline bool has_exact_scales(const Graph& graph, const Node& node) {
  return node.as<ops::Rescale>() || node.as<ops::RescaledBinary>() || node.as<ops::Table>() ||
         (node.traits().multiplies && node.inputs.size() > 1 &&
          graph.type(node.inputs[1]).has_exact_scales());
}

}  // namespace tg
