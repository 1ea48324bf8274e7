#include "quant/policy/qdq16.hpp"

#include <algorithm>
#include <ranges>

#include "graph/ops/clamp.hpp"
#include "graph/ops/convert.hpp"
#include "passes/simplify.hpp"
#include "quant/diagnose/twin.hpp"
#include "quant/plan.hpp"
#include "quant/quantise.hpp"

namespace tg::quant {
namespace {

/// The bytes of the integers to which the node quantises floats as ONNX does, or else 0.
int64_t quantised_width(const Graph& graph, const Node& node) {
  const auto* convert = node.as<ops::Convert>();
  if (!convert || convert->ties != ops::Convert::Ties::ToEven) return 0;
  const TensorType& to = graph.type(node.outputs[0]);
  const bool quantises =
      is_float(graph.type(node.inputs[0]).dtype) && to.quant && !to.quant->is_per_axis();
  return quantises && byte_width(to.dtype) <= 2 ? static_cast<int64_t>(byte_width(to.dtype)) : 0;
}

std::vector<ValueId> activations_of(const Graph& graph, const Node& node) {
  std::vector<ValueId> ids = node.inputs;
  ids.insert(ids.end(), node.outputs.begin(), node.outputs.end());
  std::erase_if(ids, [&](ValueId id) {
    return graph.values[id].is_constant() || !is_float(graph.type(id).dtype);
  });
  return ids;
}

/// Gives the values without a range that of their neighbours, across nodes that share an encoding.
void spread_ranges(const Graph& graph, Ranges& ranges) {
  const auto spread = [&](const Node& node) {
    if (!shares_encoding(treatment_of(graph, node))) return;
    const std::vector<ValueId> ids = activations_of(graph, node);
    Range known;
    for (const ValueId id : ids) known.include(ranges[id]);
    for (const ValueId id : ids) {
      if (ranges[id].is_empty()) ranges[id] = known;
    }
  };
  std::ranges::for_each(graph.nodes | std::views::reverse, spread);
  std::ranges::for_each(graph.nodes, spread);
}

}  // namespace

bool is_qdq16(const Graph& graph) {
  return std::ranges::any_of(graph.nodes,
                             [&](const Node& node) { return quantised_width(graph, node) == 2; });
}

Graph qdq16_in_integers(const Graph& graph) {
  Graph twin = float_twin(graph);
  Ranges ranges(twin.values.size());
  // Each value's width in bytes is held as a range, so that it spreads as the ranges do.
  Ranges widths = ranges;
  const Uses uses(twin);
  for (const Node& node : graph.nodes) {
    const auto width = static_cast<float>(quantised_width(graph, node));
    if (width == 0) continue;
    const ValueId stored = node.outputs[0];
    const TensorType& type = graph.type(stored);
    const Range held = Range::held_by(type);
    ranges[node.inputs[0]].include(ranges[stored] = held);
    widths[node.inputs[0]].include(widths[stored] = {width, width});
    const bool is_symmetric = std::abs(held.min + held.max) < 2 * type.quant->scale();
    if (width == 1 || is_symmetric || uses.producer[node.inputs[0]] == Uses::kNoProducer) continue;
    // Quantisers drop a ReLU or a clip where saturation does the same, which a symmetric range
    // would undo.
    auto clamp = std::make_shared<ops::Clamp>();
    clamp->bounds = {held.min, held.max};
    twin.nodes[uses.producer[stored]].op = std::move(clamp);
  }
  twin = with_signature_of(std::move(twin), graph);
  for (Ranges* known : {&ranges, &widths}) {
    known->resize(twin.values.size());
    spread_ranges(twin, *known);
  }
  Choices choices;
  for (const Node& node : twin.nodes) {
    const std::vector<ValueId> ids = activations_of(twin, node);
    const bool is_stated =
        std::ranges::none_of(ids, [&](ValueId id) { return ranges[id].is_empty(); });
    const bool is_narrow =
        !ids.empty() && std::ranges::all_of(ids, [&](ValueId id) { return widths[id].max == 1; });
    choices.formats.push_back({!is_stated  ? Precision::Float32
                               : is_narrow ? Precision::Int8
                                           : Precision::Int16});
  }
  Graph integers = draft(twin, {ranges, ranges}, choices).finish();
  passes::simplify(integers);
  return integers;
}

}  // namespace tg::quant
