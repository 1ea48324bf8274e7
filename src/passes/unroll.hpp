#pragma once

#include "graph/graph.hpp"

namespace tg::passes {

/// Replaces the float Lstm at `index` by the operators of each of its steps. Its two states, which
/// no other node may use, become variables. The nodes before `index` keep their places.
void unroll_lstm(Graph& graph, size_t index);

}  // namespace tg::passes
