#pragma once

#include "graph/graph.hpp"

// A graph together with all graphs within it, at any depth.
namespace tg {

/// Visits `graph` first, and then each sub-graph likewise, in the order of the nodes.
void for_each_graph(const Graph& graph, const std::function<void(const Graph&)>& visit);

/// Changes the graphs in the order of for_each_graph(). The inputs and outputs of sub-graphs must
/// stay.
void change_each_graph(Graph& graph, const std::function<void(Graph&)>& change);

bool any_node(const Graph& graph, const std::function<bool(const Graph&, const Node&)>& holds);

/// Gives a graph for reports, which is not to be run: after each If come the nodes of its branches,
/// at any depth. The If keeps only its branches' inputs and outputs, and also gives their inputs.
/// `weight` leaves only the heavier branch.
Graph with_branches_inline(Graph graph, const std::function<double(const Graph&)>& weight = {});

/// Whether that would change it.
bool has_branches(const Graph& graph);

bool has_npu_calls(const Graph& graph);
int64_t count_npu_calls(const Graph& graph);

}  // namespace tg
