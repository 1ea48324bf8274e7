#include "compiler/compile.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "compiler/deployment.hpp"
#include "compiler/memory/constant_pool.hpp"
#include "compiler/memory/least_cap.hpp"
#include "compiler/partition/boundary.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/trim.hpp"
#include "npu/sim/narrow_sums.hpp"
#include "runtime/cpu_setup.hpp"
#include "runtime/npu_call.hpp"

namespace tg::compiler {
namespace {

/// Says why the application computes a node, whose side towards the board has the type `port`.
std::string reason_for(const Node& node, const TensorType& port, std::string_view verb) {
  if (node.as<ops::Trim>()) return "the board's file gives a fixed size, and a count";
  const bool converts = node.as<ops::Convert>() || node.as<ops::Cast>();
  return fmt::format("the board's file {} {}", verb,
                     converts ? dtype_name(port.dtype) : "channels last");
}

std::vector<Assignment> assignments(const Boundary& boundary, std::vector<Assignment> on_board) {
  using enum Assignment::Location;
  std::vector<Assignment> all;
  for (const Node& node : boundary.before)
    all.push_back(
        {node, Application, reason_for(node, boundary.board.type(node.outputs[0]), "takes")});
  std::ranges::move(on_board, std::back_inserter(all));
  for (const Node& node : boundary.after)
    all.push_back(
        {node, Application, reason_for(node, boundary.board.type(node.inputs[0]), "gives")});
  return all;
}

bool equals_cpu(const Compiled& compiled) {
  const Target& target = compiled.package.target;
  const Graph& source = compiled.board_source;
  if (compiled.has_npu_floats()) return false;
  const auto is_of_halves = [](const Value& value) { return is_half(value.type.dtype); };
  if (target.deployment->traits.widens_halves && std::ranges::any_of(source.values, is_of_halves))
    return false;
  // Layers that stay on the CPU have the reference arithmetic.
  return target.numbers.arithmetic == Arithmetic{} ||
         !any_node(compiled.package.graph, sim::adds_8_bit_products);
}

}  // namespace

void for_each_assignment(const Graph& source, const std::vector<Assignment>& assignments,
                         const std::function<void(const Graph&, const Assignment&)>& visit) {
  for (const Assignment& one : assignments) {
    visit(source, one);
    for (const Branch& branch : one.branches)
      for_each_assignment(branch.source, branch.assignments, visit);
  }
}

bool Compiled::has_npu_floats() const {
  bool found = false;
  for_each_assignment(board_source, assignments, [&](const Graph& graph, const Assignment& one) {
    found |= one.device == Assignment::Location::Npu && computes_in_floats(graph, one.node);
  });
  return found;
}

Compiled compile(const Graph& model, const Target& target, const Options& options) {
  ConstantPool constants;
  return compile(model, target, options, constants);
}

Compiled compile(const Graph& model, const Target& target, const Options& options,
                 ConstantPool& constants) {
  const Boundary boundary = cut_at_boundary(model, !target.deployment->traits.converts_ports);
  Built built = build_or_name_least_cap(boundary.board, target, options, constants);
  Graph whole = join_at_boundary(model, boundary, built.graph);
  drop_unused_values(built.graph);
  in_context(
      [] { return "internal error, please report it: the compiled program fails its checks"; },
      [&] { check_calls(built.graph, target, Checks::Strict); });
  Compiled compiled{{std::move(whole), target},
                    std::move(built.graph),
                    boundary.board,
                    {model.values, boundary.before, model.inputs, boundary.board.inputs},
                    assignments(boundary, std::move(built.assignments)),
                    built.figures,
                    std::move(built.gains),
                    std::move(built.curve)};
  compiled.equals_cpu = equals_cpu(compiled);
  compiled.texts = std::move(built.texts);
  return compiled;
}

}  // namespace tg::compiler
