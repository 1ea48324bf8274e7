#pragma once

#include "graph/graph.hpp"

namespace tg::timing {

/// The body of a Loop node, in which the captured values that are constants outside are so too.
Graph body_with_constants(const Graph& graph, const Node& loop);

/// How often a Loop node runs its body. Counters are followed from their constant first values.
/// If the data can end it earlier, this is the most; if only the data ends it, nothing.
std::optional<int64_t> loop_iterations(const Graph& graph, const Node& loop);

}  // namespace tg::timing
