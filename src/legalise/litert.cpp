#include "legalise/litert.hpp"

#include <set>

#include "formats/tflite/litert.hpp"
#include "graph/nested.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/ops/select.hpp"
#include "legalise/host/rewrites.hpp"

namespace tg::legalise {
namespace {

// In the order in which they are tried: those that keep integer results come first.
constexpr Result (*kLitertRewrites[])(const View&, const Node&, const Limits&) = {
    non_zero_from_segments,   suppression_line_by_line, scatter_from_segments, in_int32,
    function_from_formula,    reduce_by_halves,         with_fewer_axes,       slice_axis_by_axis,
    stored_numbers_as_floats, real_numbers_as_floats};

/// Rounding can make a divisor 0, at which LiteRT stops.
bool divides_quantised(const Node& node, const ValueOf& value) {
  const auto* binary = node.as<ops::Binary>();
  return binary && binary->kind == ops::Binary::Kind::Div && value(node.inputs[1]).type.quant;
}

bool litert_refuses(const Node& node, const ValueOf& value, bool is_quantised) {
  if (node.outputs.empty() || !subgraphs(*node.op).empty() || node.as<ops::Scratch>()) return false;
  return (is_quantised && divides_quantised(node, value)) ||
         !tflite::litert_obstacles(node_alone(node, value)).empty();
}

bool gathers_by_data(const Node& node, const ValueOf& value) {
  return node.as<ops::Gather>() && !value(node.inputs[1]).is_constant();
}

/// wrap_negative_indices() takes only int32.
Result with_int32_indices(const View& view, const Node& node) {
  const ValueId indices = node.inputs[1];
  if (view.type(indices).dtype != DType::I64 || interval_of(view, indices).min >= 0)
    return std::nullopt;
  Patch patch(view, node);
  return patch.yield(*node.op, {node.inputs[0], add_cast(patch, indices, DType::I32)});
}

}  // namespace

void legalise_for_litert(Graph& graph, bool is_quantised) {
  // Running a pass would drop the memory plan of a graph that needs none.
  if (!any_node(graph, [&](const Graph& part, const Node& node) {
        const ValueOf value = [&](ValueId id) -> const Value& { return part.values[id]; };
        return gathers_by_data(node, value) || (is_quantised && node.as<ops::Select>()) ||
               litert_refuses(node, value, is_quantised);
      }))
    return;
  std::set<std::shared_ptr<const Op>> guarded;
  const auto first_litert_rule = [&](const View& view, const Node& node) -> Result {
    const ValueOf value = [&](ValueId id) -> const Value& { return view.value(id); };
    // GATHER does not count from the end.
    if (gathers_by_data(node, value) && !guarded.contains(node.op)) {
      if (Result patch = with_int32_indices(view, node)) return patch;
      if (Result patch = wrap_negative_indices(view, node, Limits())) {
        guarded.insert(patch->nodes.back().op);
        return patch;
      }
    }
    if (Result patch = mask_within_range(view, node)) return patch;
    if (!litert_refuses(node, value, is_quantised)) return std::nullopt;
    for (const auto rewrite : kLitertRewrites) {
      if (Result patch = rewrite(view, node, Limits())) return patch;
    }
    return std::nullopt;
  };
  const passes::Pass pass{"legalise for LiteRT", {TG_REWRITE(first_litert_rule)}};
  passes::run_passes(graph, {&pass, 1});
  trim_by_where(graph);
}

}  // namespace tg::legalise
