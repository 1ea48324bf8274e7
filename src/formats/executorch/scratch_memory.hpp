#pragma once

#include <map>

#include "graph/graph.hpp"

namespace tg::executorch {

/// By the first output of a Delegate node: the offsets of its data inputs, and then of its outputs.
using PortOffsets = std::map<ValueId, std::vector<int64_t>>;

/// Makes the arena the scratch memory of each delegate in turn, and puts the delegates' operands
/// there. The runtime copies them all; the graph gets a node for a copy only where the tensor could
/// not lie there for all of its life.
void place_in_scratch(Graph& graph, const PortOffsets& offsets);

}  // namespace tg::executorch
