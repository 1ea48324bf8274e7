#include "graph/cut.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/state.hpp"

namespace tg {
namespace {

/// A reader may give the steps towards a tensor the same name, so the last one is meant.
std::vector<ValueId> find_all(const Graph& graph, const std::vector<std::string>& names) {
  std::vector<ValueId> candidates = graph.inputs;
  for (const Node& node : graph.nodes)
    candidates.insert(candidates.end(), node.outputs.begin(), node.outputs.end());
  std::vector<ValueId> ids;
  for (const std::string& name : names) {
    const auto found = std::find_if(candidates.rbegin(), candidates.rend(),
                                    [&](ValueId id) { return graph.values[id].name == name; });
    if (found == candidates.rend()) {
      std::vector<std::string> known;
      for (const ValueId id : candidates) known.push_back(graph.values[id].name);
      bad_input("it computes no tensor {}{}", quote(name), suggestion(name, known));
    }
    if (std::count(ids.begin(), ids.end(), *found) == 0) ids.push_back(*found);
  }
  return ids;
}

}  // namespace

void cut(Graph& graph, const std::vector<std::string>& inputs,
         const std::vector<std::string>& outputs) {
  std::vector<ValueId> starts = find_all(graph, inputs);
  if (!outputs.empty()) graph.outputs = find_all(graph, outputs);
  std::vector<bool> is_needed(graph.values.size());
  std::vector<bool> is_start(graph.values.size());
  for (const ValueId id : graph.outputs) is_needed[id] = true;
  for (const ValueId id : starts) is_start[id] = true;
  const std::vector<bool> is_state = state_values(graph);
  // A node that takes state may change it for the next inference, so it stays if the state does.
  const auto stays = [&](const Node& node) {
    return std::any_of(node.outputs.begin(), node.outputs.end(),
                       [&](ValueId id) { return is_needed[id] && !is_start[id]; }) ||
           (!node.as<ops::ReadState>() &&
            std::any_of(node.inputs.begin(), node.inputs.end(),
                        [&](ValueId id) { return is_needed[id] && is_state[id]; }));
  };
  for (bool found_state = true; std::exchange(found_state, false);) {
    for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
      if (!stays(*node)) continue;
      for (const ValueId id : node->inputs) {
        found_state |= is_state[id] && !is_needed[id];
        is_needed[id] = true;
      }
    }
  }
  std::vector<Node> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!stays(*node)) continue;
    // A node that must stay for another output writes this one to nowhere.
    for (ValueId& id : node->outputs) {
      if (is_start[id]) id = graph.add_value(graph.values[id].name + "/unused", graph.type(id));
    }
    kept.push_back(std::move(*node));
  }
  graph.nodes.assign(kept.rbegin(), kept.rend());
  for (const ValueId id : starts) {
    if (!is_needed[id]) bad_input("no output depends on {}", quote(graph.values[id].name));
  }
  for (const ValueId id : graph.inputs) {
    if (is_needed[id] && !is_start[id]) starts.push_back(id);
  }
  graph.inputs = std::move(starts);
  drop_unused_values(graph);
  verify(graph);
}

}  // namespace tg
