#pragma once

#include "graph/graph.hpp"

namespace tg::compiler {

/// Removes the channels that only zero weights read, with all that computes them. Channels that no
/// one else sees are put in the order of their weights' sizes, in which those compress better.
/// Nodes and values keep their indices.
void drop_unread_channels(Graph& graph);

}  // namespace tg::compiler
