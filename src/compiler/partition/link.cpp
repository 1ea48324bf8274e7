#include "compiler/partition/link.hpp"

#include <algorithm>
#include <set>

#include "compiler/deployment.hpp"
#include "compiler/lower/lower.hpp"
#include "compiler/schedule/batches.hpp"
#include "graph/ops/delegate.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/state.hpp"

namespace tg::compiler {
namespace {

using ops::Delegate;

/// Adds the delegate node for a partition. Its program is a placeholder until it is encoded.
void add_call(const Graph& board, const Uses& uses, const Partition& part, const DelegateKind& kind,
              const std::vector<ValueId>& own_operands, Graph& linked) {
  auto call = std::make_shared<Delegate>();
  call->backend = kind.backend;
  call->is_isolated = kind.is_isolated;
  call->own_operands = std::ssize(own_operands);
  Node node{call, own_operands, {}, {board.nodes[part.nodes.back()].layer()}};
  node.inputs.insert(
      node.inputs.begin(),
      linked.add_constant("command_stream", Tensor::zeros({DType::U8, {kAlignment}})));
  const std::set<int> members(part.nodes.begin(), part.nodes.end());
  const auto is_inside = [&](int index) { return members.contains(index); };
  for (const int index : part.nodes) {
    for (const ValueId id : board.nodes[index].inputs) {
      const bool is_listed =
          std::find(node.inputs.begin(), node.inputs.end(), id) != node.inputs.end();
      if (!board.values[id].is_constant() && !is_inside(uses.producer[id]) && !is_listed)
        node.inputs.push_back(id);
    }
    for (const ValueId id : board.nodes[index].outputs) {
      if (uses.is_output[id] ||
          !std::all_of(uses.readers[id].begin(), uses.readers[id].end(), is_inside))
        node.outputs.push_back(id);
    }
  }
  // A call may only write state, but as a node it needs an output.
  if (node.outputs.empty()) node.outputs = {linked.add_value("done", {DType::U8, {1}})};
  linked.nodes.push_back(std::move(node));
}

/// Adds placeholders for the memory regions that an NPU's programs address.
std::vector<ValueId> add_regions(Graph& linked) {
  std::vector regions{linked.add_constant("constants", Tensor::zeros({DType::U8, {kAlignment}}))};
  for (const char* name : {"arena", "fast_scratch"}) {
    regions.push_back(linked.add_value(name, {DType::U8, {kAlignment}}));
    linked.nodes.push_back({std::make_shared<ops::Scratch>(), {}, {regions.back()}, {name}});
  }
  return regions;
}

}  // namespace

Graph link(const Graph& board, const std::vector<Partition>& partitions,
           std::span<const DelegateKind> by_accelerator) {
  const Uses uses(board);
  Graph linked = board;
  linked.nodes.clear();
  std::map<DeviceId, std::vector<ValueId>> operands;
  for (const Partition& part : partitions) {
    if (!part.is_delegated()) {
      for (const int index : part.nodes) linked.nodes.push_back(board.nodes[index]);
      continue;
    }
    const DelegateKind& kind = by_accelerator[part.device - 1];
    const auto [own, is_new] = operands.try_emplace(part.device);
    if (is_new && kind.add_operands) own->second = kind.add_operands(linked);
    add_call(board, uses, part, kind, own->second, linked);
  }
  // A compiled part changes its variables in place, and only takes those that start by default.
  const std::vector<ValueId> states = delegated_states(linked);
  for (Node& node : linked.nodes) {
    if (!is_variable(node) || std::ranges::count(states, node.outputs[0]) == 0) continue;
    auto scratch = std::make_shared<ops::Scratch>();
    scratch->is_state = true;
    node = {scratch, {}, node.outputs, node.sources};
  }
  return linked;
}

Lowered link_and_lower(const Graph& board, const std::vector<Partition>& partitions, Costs& costs,
                       Style style) {
  const DelegateKind npu{costs.target().npu->backend->delegate(), add_regions,
                         costs.target().deployment->traits.isolates_calls};
  Lowered lowered{{link(board, partitions, {&npu, 1})},
                  std::vector<std::string>(board.nodes.size())};
  costs.target().deployment->expand(lowered.workload.graph);
  auto& [graph, buffers, steps] = lowered.workload;
  const Uses uses(board);
  auto part = partitions.begin();
  std::optional<ValueId> fast_constants;
  if (costs.target().fast_constants)
    fast_constants = graph.add_constant("fast_constants", Tensor::zeros({DType::U8, {kAlignment}}));
  for (Node& node : graph.nodes) {
    Step& step = steps.emplace_back();
    if (!node.as<Delegate>()) continue;
    if (fast_constants)
      node.inputs.insert(node.inputs.begin() + ops::npu_operand::kFirstData, *fast_constants);
    while (!part->is_delegated()) ++part;
    step.core = part->core;
    const std::vector<int>& nodes = part++->nodes;
    const Lowering lowering{board, uses, costs, style, buffers, step};
    std::vector<std::string> methods = lower(lowering, nodes);
    if (step.tasks.empty() && !costs.abilities().runs_empty_streams)
      add_token_kernel(lowering, nodes.back());
    for (size_t i = 0; i < nodes.size(); ++i) lowered.methods[nodes[i]] = std::move(methods[i]);
  }
  const std::vector<bool> planned = arena_values(graph);
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (planned[id]) buffers[buffers.of(graph, id)].role = Buffer::Role::Shared;
  }
  for (const ValueId id : delegated_states(graph)) {
    Buffer& state = buffers[buffers.of(graph, id)];
    state.role = Buffer::Role::State;
    // See Emitter::restate().
    if (state.bytes != graph.type(id).bytes())
      graph.values[id].type = {state.type, {state.frame.elements()}};
  }
  count_repetitions(lowered.workload);
  if (style.by_image) run_image_by_image(lowered.workload);
  verify(lowered.workload);
  return lowered;
}

}  // namespace tg::compiler
