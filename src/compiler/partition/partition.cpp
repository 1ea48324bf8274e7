#include "compiler/partition/partition.hpp"

#include <algorithm>

#include "graph/ops/scratch.hpp"

namespace tg::compiler {

std::vector<Partition> partition(const Graph& graph, const std::vector<DeviceId>& devices) {
  // The devices take phases in turn. Each node takes the first that its operands allow.
  const size_t count = devices.empty() ? 1 : std::ranges::max(devices) + 1;
  std::vector<Partition> phases;
  std::vector<size_t> ready_in(graph.values.size());
  std::vector<bool> is_state(graph.values.size());
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    size_t phase = 0;
    for (const ValueId id : node.inputs) phase = std::max(phase, ready_in[id]);
    phase += (devices[index] + count - phase % count) % count;
    for (const ValueId id : node.outputs) ready_in[id] = phase;
    if (node.as<ops::Scratch>()) is_state[node.outputs[0]] = true;
    // Nodes change state in place, so those that share it keep their order.
    for (const ValueId id : node.inputs) {
      if (is_state[id]) ready_in[id] = phase;
    }
    phases.resize(std::max(phases.size(), phase + 1));
    phases[phase].device = devices[index];
    phases[phase].nodes.push_back(index);
  }
  std::erase_if(phases, [](const Partition& phase) { return phase.nodes.empty(); });
  return phases;
}

std::vector<DeviceId> devices_by(std::span<const Reasons> by_accelerator) {
  std::vector<DeviceId> devices(by_accelerator[0].size(), kHost);
  for (size_t node = 0; node < devices.size(); ++node) {
    const auto taker = std::ranges::find_if(by_accelerator,
                                            [&](const Reasons& reasons) { return !reasons[node]; });
    if (taker != by_accelerator.end())
      devices[node] = 1 + static_cast<DeviceId>(taker - by_accelerator.begin());
  }
  return devices;
}

}  // namespace tg::compiler
