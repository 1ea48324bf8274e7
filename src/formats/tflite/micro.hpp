#pragma once

#include <optional>
#include <string>

#include "graph/graph.hpp"

namespace tg::tflite {

/// What TFLite Micro needs for one operator.
struct MicroOperator {
  std::string name;      ///< Such as "CONV_2D".
  std::string add_call;  ///< The resolver's method, such as "AddConv2D"; empty if it has none.
  std::optional<std::string> obstacle;  ///< Why TFLite Micro cannot run it.
  /// Why its result on a board may not be the simulated one, which is LiteRT's.
  std::optional<std::string> deviation;
};

/// For a node of an expanded graph. Nothing for Scratch, which is no operator.
std::optional<MicroOperator> micro_operator(const Graph& graph, const Node& node);

/// That, and what the node's subgraphs or its variable need.
std::vector<MicroOperator> micro_operators(const Graph& graph, const Node& node);

}  // namespace tg::tflite
