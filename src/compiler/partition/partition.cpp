#include "compiler/partition/partition.hpp"

#include <algorithm>

#include "graph/ops/scratch.hpp"

namespace tg::compiler {

std::vector<Partition> partition(const Graph& graph, const std::vector<bool>& on_npu) {
  // Phases alternate, the CPU's being even. Each node takes the first that its operands allow.
  std::vector<Partition> phases;
  std::vector<size_t> ready_in(graph.values.size());
  std::vector<bool> is_state(graph.values.size());
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    size_t phase = 0;
    for (const ValueId id : node.inputs) phase = std::max(phase, ready_in[id]);
    if ((phase % 2 == 1) != on_npu[index]) ++phase;
    for (const ValueId id : node.outputs) ready_in[id] = phase;
    if (node.as<ops::Scratch>()) is_state[node.outputs[0]] = true;
    // Nodes change state in place, so those that share it keep their order.
    for (const ValueId id : node.inputs) {
      if (is_state[id]) ready_in[id] = phase;
    }
    phases.resize(std::max(phases.size(), phase + 1));
    phases[phase].on_npu = on_npu[index];
    phases[phase].nodes.push_back(index);
  }
  std::erase_if(phases, [](const Partition& phase) { return phase.nodes.empty(); });
  return phases;
}

std::vector<Partition> partition_by(const Graph& graph, const Reasons& reasons) {
  std::vector<bool> on_npu;
  for (const auto& reason : reasons) on_npu.push_back(!reason);
  return partition(graph, on_npu);
}

}  // namespace tg::compiler
