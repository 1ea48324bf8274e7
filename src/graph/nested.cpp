#include "graph/nested.hpp"

#include <algorithm>
#include <utility>

#include "graph/ops/delegate.hpp"
#include "graph/ops/if.hpp"

namespace tg {
namespace {

bool has_branch_nodes(const Node& node) {
  const auto* op = node.as<ops::If>();
  return op && !(op->then_graph->nodes.empty() && op->else_graph->nodes.empty());
}

/// `owner` is the index of its If.
void append_branch(Graph branch, size_t owner, Graph& graph) {
  const auto first = static_cast<ValueId>(graph.values.size());
  std::ranges::move(branch.values, std::back_inserter(graph.values));
  for (const ValueId id : branch.inputs) graph.nodes[owner].outputs.push_back(first + id);
  for (Node& node : branch.nodes) {
    for (ValueId& id : node.inputs) id += first;
    for (ValueId& id : node.outputs) id += first;
    graph.nodes.push_back(std::move(node));
  }
}

}  // namespace

void for_each_graph(const Graph& graph, const std::function<void(const Graph&)>& visit) {
  visit(graph);
  for (const Node& node : graph.nodes) {
    for (const Subgraph& inner : subgraphs(*node.op)) for_each_graph(*inner, visit);
  }
}

void change_each_graph(Graph& graph, const std::function<void(Graph&)>& change) {
  change(graph);
  for (Node& node : graph.nodes) {
    if (subgraphs(*node.op).empty()) continue;
    node.op =
        with_changed_subgraphs(*node.op, [&](Graph& inner) { change_each_graph(inner, change); });
  }
}

bool any_node(const Graph& graph, const std::function<bool(const Graph&, const Node&)>& holds) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return holds(graph, node) ||
           std::ranges::any_of(subgraphs(*node.op),
                               [&](const Subgraph& inner) { return any_node(*inner, holds); });
  });
}

Graph with_branches_inline(Graph graph, const std::function<double(const Graph&)>& weight) {
  for (Node& node : std::exchange(graph.nodes, {})) {
    std::vector<Graph> branches;
    if (has_branch_nodes(node)) {
      node.op = with_changed_subgraphs(*node.op, [&](Graph& branch) {
        branches.push_back(with_branches_inline(branch, weight));
        branch.nodes.clear();
      });
      if (weight) branches.erase(branches.begin() + (weight(branches[0]) >= weight(branches[1])));
    }
    const size_t owner = graph.nodes.size();
    graph.nodes.push_back(std::move(node));
    for (Graph& branch : branches) append_branch(std::move(branch), owner, graph);
  }
  return graph;
}

bool has_branches(const Graph& graph) { return std::ranges::any_of(graph.nodes, has_branch_nodes); }

bool has_npu_calls(const Graph& graph) {
  return any_node(graph, [](const Graph&, const Node& node) { return node.as<ops::Delegate>(); });
}

int64_t count_npu_calls(const Graph& graph) {
  int64_t calls = 0;
  for_each_graph(graph, [&](const Graph& own) {
    for (const Node& node : own.nodes) calls += node.as<ops::Delegate>() ? 1 : 0;
  });
  return calls;
}

}  // namespace tg
