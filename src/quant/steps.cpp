#include "quant/steps.hpp"

#include <map>
#include <tuple>

#include "graph/taps.hpp"
#include "graph/text.hpp"

namespace tg::quant {

std::vector<std::vector<int>> repeated_layers(const Graph& graph) {
  std::map<std::pair<ValueId, std::string>, std::vector<int>> by_weights;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    if (has_weights(node) && graph.values[node.inputs[1]].is_constant() &&
        !graph.values[node.inputs[0]].is_constant())
      by_weights[{node.inputs[1], node.layer()}].push_back(index);
  }
  std::vector<std::vector<int>> layers;
  for (auto& [unused, nodes] : by_weights) {
    if (nodes.size() > 1) layers.push_back(std::move(nodes));
  }
  return layers;
}

// Where values play one part, so do the results of the equal nodes that read them.
void join_steps(const Graph& graph, Sets& groups) {
  std::vector<std::vector<ValueId>> parts;
  for (const std::vector<int>& nodes : repeated_layers(graph)) {
    std::vector<ValueId>& inputs = parts.emplace_back();
    for (const int index : nodes) inputs.push_back(graph.nodes[index].inputs[0]);
  }
  if (parts.empty()) return;
  const Uses uses(graph);
  std::vector<bool> is_followed(graph.values.size());
  while (!parts.empty()) {
    const std::vector<ValueId> part = std::move(parts.back());
    parts.pop_back();
    std::map<std::tuple<std::string, std::string, size_t, ValueId>, std::vector<ValueId>> results;
    for (const ValueId id : part) {
      groups.join(id, part[0]);
      if (is_followed[id]) continue;
      is_followed[id] = true;
      for (const int reader : uses.readers[id]) {
        const Node& node = graph.nodes[reader];
        // A node with more operands, such as the list of all steps' results, is not in a step.
        constexpr size_t kMostOperands = 3;
        if (node.outputs.size() != 1 || node.inputs.size() > kMostOperands) continue;
        const size_t place = std::ranges::find(node.inputs, id) - node.inputs.begin();
        const ValueId weights = has_weights(node) ? node.inputs[1] : 0;
        results[{node.layer(), to_text(*node.op), place, weights}].push_back(node.outputs[0]);
      }
    }
    for (auto& [unused, values] : results) {
      if (values.size() > 1) parts.push_back(std::move(values));
    }
  }
}

}  // namespace tg::quant
