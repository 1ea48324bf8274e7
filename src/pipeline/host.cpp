#include "pipeline/host.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "compiler/partition/boundary.hpp"
#include "graph/nested.hpp"

namespace tg::pipeline {

std::vector<legalise::Applied> fit_to_host(Graph& model, const Target& target,
                                           const HostOptions& options) {
  if (!has_board(target)) return {};
  HostOptions host{options.on_cpu, options.own_kernels, options.approximates_lstms};
  // Nodes on both sides of the boundary may share an operator, so each gets an owner of its own.
  for (Node& node : model.nodes) {
    const auto owner = std::make_shared<std::shared_ptr<const Op>>(node.op);
    node.op = {owner, owner->get()};
    if (options.off_board.contains(*owner)) host.off_board.insert(node.op);
  }
  const compiler::Boundary boundary =
      compiler::cut_at_boundary(model, !target.deployment->traits.converts_ports);
  for (const auto* side : {&boundary.before, &boundary.after}) {
    for (const Node& node : *side) host.off_board.insert(node.op);
  }
  return target.deployment->legalise(model, target, host);
}

std::vector<std::string> board_obstacles(const Graph& board, const Target& target,
                                         std::span<const std::string> own_kernels) {
  if (!target.deployment) return {};
  return target.deployment->obstacles(board, own_kernels);
}

void check_own_kernels(const Graph& board, const Target& target,
                       std::span<const std::string> own_kernels) {
  if (own_kernels.empty()) return;
  Graph expanded = board;
  target.deployment->expand(expanded);
  const std::vector<std::string> known = target.deployment->kernels(expanded);
  for (const std::string& name : own_kernels) {
    if (std::ranges::count(known, name) == 0) {
      bad_input("--own-kernel {}: the board's file has no such operator; it has {}", quote(name),
                join(known, ", "));
    }
  }
}

}  // namespace tg::pipeline
