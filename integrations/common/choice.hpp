#pragma once

#include "common/host_graph.hpp"
#include "common/settings.hpp"

namespace tensorglass::hosts {

/// Which of a host's nodes are ours.
struct Choice {
  /// In an order in which they can run. No path leaves one of them and comes back to it.
  std::vector<std::vector<int>> parts;
  std::vector<std::string> reasons;  ///< By node: why it stays with the host, or empty.
};

/// Takes all that the settings' target supports, by what `inspect` says of the graph. Of a graph
/// that has compiled nodes, it takes those alone.
Choice choose(const HostGraph& graph, const Settings& settings);

}  // namespace tensorglass::hosts
