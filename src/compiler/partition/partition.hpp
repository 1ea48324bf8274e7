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
  std::optional<int> core;  ///< The core is set if the partition is a stage of a pipeline.

  bool is_delegated() const { return device != kHost; }
};

/// For each node, why one accelerator does not take it, or nothing if that accelerator does.
using Reasons = std::vector<std::optional<std::string>>;

/// Orders the nodes into few partitions, given the device of each. With one device beside the host,
/// that gets the fewest possible.
std::vector<Partition> partition(const Graph& graph, const std::vector<DeviceId>& devices);

/// Gives each node to the first accelerator that has no reason against it, and else to the host.
/// `by_accelerator` starts with device 1, and must not be empty.
std::vector<DeviceId> devices_by(std::span<const Reasons> by_accelerator);

}  // namespace tg::compiler
