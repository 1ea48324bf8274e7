#pragma once

#include "common/host_graph.hpp"
#include "common/settings.hpp"

namespace tensorglass::hosts {

/// Which of a host's nodes Tensorglass runs.
struct Choice {
  /// The partitions, in topological order. No path leaves a partition and comes back to it.
  std::vector<std::vector<int>> parts;
  /// For each node, why it stays with the host. The reason is empty if it does not.
  std::vector<std::string> reasons;
};

/// Takes every node that `inspect` finds the target to support. If the graph has compiled nodes, it
/// takes only those.
Choice choose(const HostGraph& graph, const Settings& settings);

}  // namespace tensorglass::hosts
