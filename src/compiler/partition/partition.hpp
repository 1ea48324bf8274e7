#pragma once

#include "graph/graph.hpp"

namespace tg::compiler {

/// Nodes that run one after another on one device, by index into Graph::nodes.
struct Partition {
  bool on_npu = false;
  std::vector<int> nodes;
  std::optional<int> core;  ///< If it is a stage of a pipeline.
};

/// By node: why it stays on the CPU, or nothing.
using Reasons = std::vector<std::optional<std::string>>;

/// Orders the nodes into the fewest NPU partitions, with CPU partitions between them.
std::vector<Partition> partition(const Graph& graph, const std::vector<bool>& on_npu);
std::vector<Partition> partition_by(const Graph& graph, const Reasons& reasons);

}  // namespace tg::compiler
