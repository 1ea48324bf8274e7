#pragma once

#include <optional>
#include <string>

#include "graph/graph.hpp"

// What TFLite Micro does with a file, whether it is built with its reference kernels or with
// CMSIS-NN's. Nodes are those of an expanded graph.
namespace tg::tflite {

/// An operator that the firmware must register.
struct MicroOperator {
  std::string name;      ///< The builtin's name, such as "CONV_2D".
  std::string add_call;  ///< The resolver's method, such as "AddConv2D"; empty if it has none.
};

/// Each once, in the order of first use, with those of subgraphs and variables.
std::vector<MicroOperator> micro_operators(const Graph& graph);

/// Why TFLite Micro cannot run the node on every input, leaving its subgraphs aside.
std::optional<std::string> micro_obstacle(const Graph& graph, const Node& node);

/// The resource variables that the interpreter needs room for.
int64_t count_variables(const Graph& graph);

}  // namespace tg::tflite
