#include "pipeline/host.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "compiler/partition/boundary.hpp"
#include "deploy/tflite_micro/host_obstacles.hpp"
#include "deploy/tflite_micro/micro.hpp"
#include "formats/tflite/writer.hpp"
#include "graph/nested.hpp"

namespace tg::pipeline {

std::vector<legalise::Applied> fit_to_host(Graph& model, const Target& target,
                                           const HostOptions& options) {
  if (!target.has_board_file()) return {};
  legalise::HostOptions host{options.on_cpu, options.own_kernels};
  // Nodes on both sides of the boundary may share an operator, so each gets an owner of its own.
  for (Node& node : model.nodes) {
    const auto owner = std::make_shared<std::shared_ptr<const Op>>(node.op);
    node.op = {owner, owner->get()};
  }
  const compiler::Boundary boundary = compiler::cut_at_boundary(model);
  for (const auto* side : {&boundary.before, &boundary.after}) {
    for (const Node& node : *side) host.off_board.insert(node.op);
  }
  return legalise::legalise_for_host(model, target, host);
}

std::vector<std::string> board_obstacles(const Graph& board, const Target& target,
                                         std::span<const std::string> own_kernels) {
  if (!target.has_board_file()) return {};
  const bool calls_npu = has_npu_calls(board);
  std::vector<std::string> lines;
  for (const auto& [layer, kernel, reason, is_delegates] :
       tflite::beyond(tflite::host_obstacles(board, target.host.runtime), own_kernels)) {
    // A file without NPU calls needs no delegate.
    if (is_delegates && !calls_npu) continue;
    std::string line = fmt::format(
        "layer {}: {}. Replace the layer, or cut it off with --outputs if it comes last",
        quote(layer), reason);
    if (!kernel.empty())
      line += "; if the firmware has a kernel for it, give --own-kernel " + kernel;
    if (std::ranges::count(lines, line) == 0) lines.push_back(std::move(line));
  }
  return lines;
}

void check_own_kernels(const Graph& board, std::span<const std::string> own_kernels) {
  if (own_kernels.empty()) return;
  Graph expanded = board;
  tflite::expand(expanded);
  std::vector<std::string> known;
  for (const tflite::MicroOperator& needed : tflite::micro_operators(expanded))
    known.push_back(needed.name);
  for (const std::string& name : own_kernels) {
    if (std::ranges::count(known, name) == 0) {
      bad_input("--own-kernel {}: the board's file has no such operator; it has {}", quote(name),
                join(known, ", "));
    }
  }
}

}  // namespace tg::pipeline
