#pragma once

#include "graph/graph.hpp"
#include "target/target.hpp"

// What the host processor's part costs. These are estimates from a few rates, not a simulation.
// Cycles are those of Target::clock_hz().
namespace tg::timing {

struct HostCost {
  double macs = 0;
  double bytes = 0;  ///< The bytes of its inputs and outputs.
  double cycles = 0;
};

/// A Loop costs all its iterations, or one if their number is unknown. An If costs the copies into
/// its branch and out of it, and not what the branch does, since that may run on the NPU.
HostCost host_cost(const Graph& graph, const Node& node, const Target& target);

/// All of a graph on the host, with the slower branch of each If.
HostCost host_cost(const Graph& graph, const Target& target);

/// Starting one NPU call, and learning that it has finished. `tensor_bytes` are those of the call's
/// inputs and outputs.
double call_overhead_cycles(int64_t arena_bytes, int64_t tensor_bytes, const Target& target);

/// The bytes of the inputs and outputs of a Delegate node.
int64_t tensor_bytes(const Graph& graph, const Node& call);

}  // namespace tg::timing
