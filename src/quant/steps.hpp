#pragma once

#include "base/sets.hpp"
#include "graph/graph.hpp"

// The steps of an unrolled recurrent layer. They get one set of scales, as a loop would have, and
// so share their weights, biases and lookup tables on a board.
namespace tg::quant {

/// The nodes that apply one layer's weights in each of its steps, by index and layer by layer.
std::vector<std::vector<int>> repeated_layers(const Graph& graph);

/// Joins the values that play the same part in each step.
void join_steps(const Graph& graph, Sets& groups);

}  // namespace tg::quant
