#pragma once

#include "graph/graph.hpp"

namespace tg {

using ValueOf = std::function<const Value&(ValueId)>;

/// A graph of just `node`. Its inputs are those of the node's operands that are not constants.
Graph node_alone(Node node, const ValueOf& value);

}  // namespace tg
