#include "target/constraints.hpp"

#include <algorithm>

#include "graph/ops/arg_max.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/foreign.hpp"
#include "graph/ops/if.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/text.hpp"
#include "target/backend.hpp"

namespace tg {
namespace {

using Scope = Constraint::Scope;

/// Each remedy that samples would be starts so, and ends a reason.
constexpr std::string_view kCalibrate = "quantise it with --calib";

bool applies_to(const Constraint& constraint, std::string_view name) {
  return constraint.operators.empty() || std::ranges::count(constraint.operators, name) > 0;
}

std::string filled_in(const char* sentence, const Limits& limits) {
  return fmt::format(
      fmt::runtime(sentence), fmt::arg("extent", limits.extent), fmt::arg("stride", limits.stride),
      fmt::arg("dilation", limits.dilation), fmt::arg("kernel_height", limits.kernel_height),
      fmt::arg("kernel_area", limits.kernel_area), fmt::arg("padding", limits.padding),
      fmt::arg("padded_average", limits.padded_average), fmt::arg("weight_sum", limits.weight_sum));
}

}  // namespace

std::vector<TensorType> NodeOnNpu::activations() const {
  const bool are_all = node.as<ops::Binary>() || node.as<ops::Concat>() || node.as<ops::MatMul>();
  std::vector<TensorType> types =
      graph.types(std::span(node.inputs).first(are_all ? node.inputs.size() : 1));
  if (!node.as<ops::ArgMax>()) types.push_back(out());
  return types;
}

bool has_operator(const Npu& npu, std::string_view name) {
  return std::ranges::count(npu.backend->constraints().operators, name) > 0 &&
         std::ranges::count(npu.without, name) == 0;
}

std::optional<std::string> npu_obstacle(const Graph& graph, const Node& node, const Npu& npu) {
  if (const auto* foreign = node.as<ops::Foreign>()) return foreign->reason;
  if (node.as<ops::If>()) return "the CPU chooses the branch, whose layers are listed apart";
  const std::string kind = short_name(*node.op);
  if (!has_operator(npu, node.op->name()) || std::ranges::count(npu.without, kind) > 0) {
    return fmt::format(
        "the NPU has no {}; replace it, or cut it off with --outputs if it comes last", kind);
  }
  if (auto why = node.op->obstacle(graph.types(node.inputs), graph.types(node.outputs))) return why;
  const NodeOnNpu subject{graph, node, npu};
  const bool has_floats = is_float(subject.in().dtype) || is_float(subject.out().dtype);
  for (const Constraint& constraint : npu.backend->constraints().rules) {
    if (constraint.scope == (has_floats ? Scope::Integers : Scope::Floats) ||
        !applies_to(constraint, node.op->name()))
      continue;
    if (const Violation found = constraint.check(subject)) {
      // Samples do nothing for indices, counts and flags.
      const bool is_in_vain =
          !has_floats && std::string_view(constraint.remedy).starts_with(kCalibrate);
      return fmt::format("{}; found {}; {}", filled_in(constraint.sentence, npu.limits), *found,
                         is_in_vain ? "cut the model before it with --outputs"
                                    : filled_in(constraint.remedy, npu.limits));
    }
  }
  return std::nullopt;
}

std::string after_calibration(std::string reason) {
  const size_t remedy = reason.find(kCalibrate);
  if (remedy == std::string::npos) return reason;
  return reason.substr(0, remedy) +
         "give it an integer format if the recipe names it; else replace the layer that needs "
         "floats, or cut the model before it with --outputs";
}

std::vector<std::string> npu_operators(const Npu& npu) {
  const OperatorNames& names = npu.backend->constraints().operators;
  return {names.begin(), names.end()};
}

std::vector<ConstraintText> constraint_texts(const Npu& npu) {
  const auto& [operators, rules] = npu.backend->constraints();
  const bool has_floats = std::ranges::count(rules, Scope::Floats, &Constraint::scope) > 0;
  std::vector<ConstraintText> texts;
  for (const Constraint& constraint : rules) {
    ConstraintText& text = texts.emplace_back(ConstraintText{
        {}, filled_in(constraint.sentence, npu.limits), filled_in(constraint.remedy, npu.limits)});
    if (has_floats && constraint.scope != Scope::Always)
      text.sentence.insert(0, constraint.scope == Scope::Floats ? "in floats: " : "in integers: ");
    for (const std::string_view name : operators) {
      if (applies_to(constraint, name)) text.operators.emplace_back(name);
    }
  }
  return texts;
}

std::optional<std::string> cause_on_cpu(const Graph& graph, const Uses& uses, const Node& node,
                                        const Npu& npu) {
  const auto converts = [&](int index) {
    return index != Uses::kNoProducer && graph.nodes[index].as<ops::Convert>();
  };
  if (node.as<ops::Convert>() && graph.type(node.inputs[0]).quant.has_value() !=
                                     graph.type(node.outputs[0]).quant.has_value()) {
    const ValueId x = node.inputs[0];
    const bool is_at_port = graph.type(x).quant ? uses.is_output[node.outputs[0]]
                                                : std::ranges::count(graph.inputs, x) > 0;
    if (is_at_port && npu_obstacle(graph, node, npu))
      return "the model takes or gives floats here, and the NPU computes in integers";
  }
  Node quantised = node;
  for (ValueId& id : quantised.inputs) {
    if (is_float(graph.type(id).dtype) && converts(uses.producer[id]))
      id = graph.nodes[uses.producer[id]].inputs[0];
  }
  for (ValueId& id : quantised.outputs) {
    if (is_float(graph.type(id).dtype) && uses.readers[id].size() == 1 &&
        converts(uses.readers[id][0]))
      id = graph.nodes[uses.readers[id][0]].outputs[0];
  }
  const auto is_quantised = [&](ValueId id) { return graph.type(id).quant.has_value(); };
  if (std::ranges::all_of(quantised.inputs, is_quantised) &&
      std::ranges::all_of(quantised.outputs, is_quantised)) {
    if (auto why = npu_obstacle(graph, quantised, npu)) return why;
  }
  return npu_obstacle(graph, node, npu);
}

}  // namespace tg
