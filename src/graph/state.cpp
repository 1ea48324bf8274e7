#include "graph/state.hpp"

#include <algorithm>

#include "graph/nested.hpp"
#include "graph/ops/cached_attention.hpp"
#include "graph/ops/delegate.hpp"
#include "graph/ops/lstm.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/ops/svdf.hpp"

namespace tg {

bool is_state(const Node& node) {
  return node.as<ops::Scratch>() && node.as<ops::Scratch>()->is_state;
}

bool is_variable(const Node& node) {
  return is_state(node) && !node.as<ops::Scratch>()->variable.empty();
}

bool accesses_variable(const Node& node) {
  return node.as<ops::ReadState>() || node.as<ops::WriteState>();
}

bool takes_state(const Node& node) {
  return accesses_variable(node) || node.as<ops::Lstm>() || node.as<ops::Svdf>() ||
         node.as<ops::CachedAttention>();
}

bool has_state(const Graph& graph) {
  return any_node(graph, [](const Graph&, const Node& node) { return is_state(node); });
}

std::vector<bool> state_values(const Graph& graph) {
  std::vector<bool> found(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (is_state(node)) found[node.outputs[0]] = true;
  }
  return found;
}

std::vector<ValueId> delegated_states(const Graph& graph) {
  std::vector<bool> is_unlisted = state_values(graph);
  std::vector<ValueId> states;
  for (const Node& node : graph.nodes) {
    if (!node.as<ops::Delegate>()) continue;
    for (const ValueId id : node.inputs) {
      if (is_unlisted[id]) states.push_back(id);
      is_unlisted[id] = false;
    }
  }
  return states;
}

bool is_streaming(const Graph& graph) {
  const std::vector<bool> states = state_values(graph);
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    if (const auto* lstm = node.as<ops::Lstm>())
      return graph.type(node.inputs[0]).shape[lstm->is_time_major ? 0 : 1] == 1;
    return std::ranges::any_of(node.inputs, [&](ValueId id) { return states[id]; });
  });
}

bool starts_by_default(const Graph& graph, const Node& scratch) {
  if (scratch.inputs.empty()) return true;
  const Value& first = graph.values[scratch.inputs[0]];
  const Tensor untouched = Tensor::zeros(first.type);
  ops::Scratch().evaluate({}, {&untouched, 1});
  return first.is_constant() && *first.data == *untouched.storage;
}

std::pair<ValueId, ValueId> add_variable(Graph& graph, const std::string& name, TensorType type) {
  auto scratch = std::make_shared<ops::Scratch>();
  scratch->is_state = true;
  scratch->variable = name;
  const auto is_namesake = [&](const Node& node) {
    return is_variable(node) && node.as<ops::Scratch>()->variable == scratch->variable;
  };
  while (std::ranges::any_of(graph.nodes, is_namesake)) scratch->variable += '_';
  // LiteRT reads no variable that has not been assigned, so the zeros are spelled out.
  const Tensor zeros = Tensor::zeros(type);
  if (type.quant) zeros.set_ints(std::vector<int64_t>(type.elements(), type.quant->zero_point()));
  const ValueId first = graph.add_constant(name + "/first", zeros);
  const ValueId variable = graph.add_value(name + "/state", std::move(type));
  graph.nodes.push_back({std::move(scratch), {first}, {variable}, {name}});
  return {variable, graph.add_node(ops::ReadState(), {variable}, name)};
}

void add_write(Graph& graph, ValueId variable, ValueId contents) {
  const auto scratch = std::ranges::find(graph.nodes, std::vector{variable}, &Node::outputs);
  Node write{std::make_shared<ops::WriteState>(), {variable, contents}, {}, scratch->sources};
  graph.nodes.push_back(std::move(write));
}

}  // namespace tg
