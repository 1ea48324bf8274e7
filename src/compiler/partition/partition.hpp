#pragma once

#include "graph/graph.hpp"

namespace tg::compiler {

/// Devices are numbered from the host on. The compiler gives the target's NPU the next number.
using DeviceId = int;
inline constexpr DeviceId kHost = 0;
inline constexpr DeviceId kNpu = 1;

/// Nodes that run one after another on one device, by index into Graph::nodes.
struct Partition {
  DeviceId device = kHost;
  std::vector<int> nodes;
  std::optional<int> core;  ///< If it is a stage of a pipeline.

  bool is_delegated() const { return device != kHost; }
};

/// By node: why it stays on the CPU, or nothing.
using Reasons = std::vector<std::optional<std::string>>;

/// Orders the nodes into few partitions, given the device of each. With one device beside the host,
/// that gets the fewest possible.
std::vector<Partition> partition(const Graph& graph, const std::vector<DeviceId>& devices);

/// By node: the host where there is a reason, and else the NPU.
std::vector<DeviceId> devices_by(const Reasons& reasons);

}  // namespace tg::compiler
