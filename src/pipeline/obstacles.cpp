#include "pipeline/obstacles.hpp"

#include <algorithm>

#include "backends/vendor/file_form.hpp"
#include "base/error.hpp"
#include "compiler/deployment.hpp"
#include "compiler/partition/boundary.hpp"
#include "graph/nested.hpp"
#include "graph/ops/if.hpp"
#include "passes/decompose.hpp"
#include "pipeline/host.hpp"
#include "pipeline/standard_file.hpp"
#include "quant/plan.hpp"
#include "target/constraints.hpp"

namespace tg::pipeline {
namespace {

bool stays_unquantised(const Graph& graph, const Node& node) {
  return quant::treatment_of(graph, node) == quant::Treatment::Keep;
}

using NodeTest = std::function<bool(const Graph&, const Node&)>;

/// Whether the node is an If or has one within. The layers of a branch may still be quantised,
/// while those of a loop never are.
bool branches(const Node& node) {
  return node.as<ops::If>() || std::ranges::any_of(subgraphs(*node.op), [](const auto& inner) {
           return any_node(*inner, [](const Graph&, const Node& one) { return one.as<ops::If>(); });
         });
}

/// Adds the nodes for which `keeps` holds, with those in branches. What they read from the others
/// becomes an input, and what they give is an output.
void add_nodes(const Graph& graph, const NodeTest& keeps, Graph& part) {
  const auto first = static_cast<ValueId>(part.values.size());
  part.values.insert(part.values.end(), graph.values.begin(), graph.values.end());
  for (const ValueId id : graph.inputs) part.inputs.push_back(first + id);
  const Uses uses(graph);
  for (const Node& node : graph.nodes) {
    const bool has_branches = branches(node);
    if (has_branches) {
      for (const auto& inner : subgraphs(*node.op)) add_nodes(*inner, keeps, part);
    }
    const bool is_kept = !has_branches && keeps(graph, node);
    if (is_kept) {
      Node& copy = part.nodes.emplace_back(node);
      for (ValueId& id : copy.inputs) id += first;
      for (ValueId& id : copy.outputs) id += first;
    }
    // State is no input or output.
    if (node.op->name() == "Scratch") continue;
    for (const ValueId id : node.outputs) {
      // A loop whose count is an output needs operators that it otherwise does without.
      const bool is_used = uses.is_output[id] || !uses.readers[id].empty();
      if (!is_kept || is_used) (is_kept ? part.outputs : part.inputs).push_back(first + id);
    }
  }
}

Graph only_nodes(const Graph& graph, const NodeTest& keeps) {
  Graph part;
  add_nodes(graph, keeps, part);
  return part;
}

}  // namespace

void refuse_unwritable(const Graph& graph, quant::Dialect dialect) {
  if (!any_node(graph, stays_unquantised)) return;
  Graph whole = graph;
  // Rewrites look at what leads to a node, so they get the whole graph.
  dialect == quant::Dialect::Integer ? to_litert_form(whole, true) : passes::decompose(whole);
  const Graph part = only_nodes(whole, stays_unquantised);
  if (!part.outputs.empty()) standard_file(part, dialect, {}, true);
}

void refuse_beyond_vendor(const Graph& graph, const Vendor& vendor) {
  if (!any_node(graph, stays_unquantised)) return;
  const Graph part = only_nodes(vendors::file_form(graph, vendor), stays_unquantised);
  if (!part.outputs.empty()) vendor_file(part, vendor, {});
}

void refuse_beyond_board(const Graph& graph, const Target& target, const HostOptions& options) {
  if (!has_board(target) || !target.npu || !any_node(graph, stays_unquantised)) return;
  Graph whole = graph;
  HostOptions early = options;
  // A rewrite of a layer that is still in floats says nothing of its integer form.
  any_node(whole, [&](const Graph& within, const Node& node) {
    if (!stays_unquantised(within, node)) early.off_board.insert(node.op);
    return false;
  });
  fit_to_host(whole, target, early);
  const auto stays_on_cpu = [&](const Graph& within, const Node& node) {
    // A conversion's types may change.
    return node.op->name() != "Convert" && node.op->name() != "Cast" &&
           stays_unquantised(within, node) && npu_obstacle(within, node, *target.npu);
  };
  const Graph part = only_nodes(compiler::cut_at_boundary(whole).board, stays_on_cpu);
  if (part.outputs.empty()) return;
  refuse_if_any("the board cannot run these layers, which stay on its CPU",
                board_obstacles(part, target, options.own_kernels));
}

}  // namespace tg::pipeline
