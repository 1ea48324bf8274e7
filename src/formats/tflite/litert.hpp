#pragma once

#include "graph/graph.hpp"

namespace tg::tflite {

/// A line for each node that no TFLite file can hold, or for which only TFLite Micro has a kernel.
/// The graph need not be expanded. The graphs within its nodes are not held against the kernels.
std::vector<std::string> litert_obstacles(Graph graph);

/// Why LiteRT's kernel does not take a node of an expanded graph, or nothing.
std::optional<std::string> litert_obstacle(const Graph& graph, const Node& node);

}  // namespace tg::tflite
