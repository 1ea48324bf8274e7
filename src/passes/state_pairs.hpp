#pragma once

#include <map>

#include "graph/graph.hpp"

// State that a model leaves to its application, as inputs that are fed from outputs.
namespace tg::passes {

/// The name of the output that feeds each input, by the input's name.
using StatePairs = std::map<std::string, std::string>;

/// Makes a variable of each pair. It has the input's type, and starts as real zeros. The outputs go
/// too, unless the model would have none left.
void pair_state(Graph& graph, const StatePairs& pairs);

/// The pairs that the names, the shapes and the flow of data leave no doubt about.
StatePairs evident_state_pairs(const Graph& graph);

}  // namespace tg::passes
