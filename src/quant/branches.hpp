#pragma once

#include "quant/calibrate/runner.hpp"
#include "quant/recipe.hpp"

// The rest of the quantiser takes an If for one float operator. This quantises what is within.
namespace tg::quant {

/// Whether `holds` for a branch of any If, at any depth.
bool any_branch(const Graph& graph, bool (*holds)(const Graph&));

/// The layers that are only in such branches, as recipes name them.
std::vector<std::string> branch_layers(const Graph& graph);

/// Keeps the entries of `layers` that name one of the graph's own nodes.
Overrides own_layers(const Graph& graph, Overrides layers);

/// Quantises one float graph on samples of its inputs, but not the branches within it.
using QuantiseGraph = std::function<Graph(Graph, const Samples&)>;

/// Quantises each branch on those of the graph's samples that take it. Where the graph has integers
/// around an If, they go in and out as they are. Returns notes for the user.
std::vector<std::string> quantise_branches(Graph& graph, const Samples& samples,
                                           const Machine& machine, const QuantiseGraph& quantise);

/// Applies quantise_as_stated() to the branches that state their encodings.
void quantise_branches_as_stated(Graph& graph);

}  // namespace tg::quant
