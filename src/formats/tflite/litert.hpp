#pragma once

#include "graph/graph.hpp"
#include "graph/ops/foreign.hpp"

namespace tg::tflite {

/// A line for each node that no TFLite file can hold, or for which only TFLite Micro has a kernel.
/// The graph need not be expanded. The graphs within its nodes are not held against the kernels.
std::vector<std::string> litert_obstacles(Graph graph);

/// Why LiteRT's kernel does not take a node of an expanded graph, or nothing.
std::optional<std::string> litert_obstacle(const Graph& graph, const Node& node);

/// The builtins that only legalisation for LiteRT writes, since none of our operators is quite one.
enum class Builtin : uint8_t { Where, Reshape, NonMaxSuppression };

/// A node's operator that is written as that builtin, without options, and cannot be evaluated.
ops::Foreign as_foreign(Builtin builtin, size_t input_count);

}  // namespace tg::tflite
