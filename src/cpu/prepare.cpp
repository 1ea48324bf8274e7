// ONNX's QDQ form lets floats pass through operators that only move data. These rewrites move bytes
// instead, which is faster and puts the Converts beside the arithmetic that can absorb them.
#include <algorithm>

#include "cpu/work.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/resize.hpp"
#include "graph/ops/slice.hpp"
#include "graph/widen_halves.hpp"
#include "passes/driver.hpp"
#include "passes/rewrites.hpp"

namespace tg::cpu {
namespace {

using passes::Patch;
using passes::View;

/// How many of its first inputs a node only picks elements from, by their place or as the largest.
size_t moved_inputs(const Node& node) {
  if (node.as<ops::Concat>()) return node.inputs.size();
  const auto* pool = node.as<ops::Pool>();
  const auto* resize = node.as<ops::Resize>();
  return node.traits().rearranges || node.as<ops::Slice>() || node.as<ops::Gather>() ||
         (node.as<ops::Pad>() && node.inputs.size() == 1) ||
         (pool && pool->kind == ops::Pool::Kind::Max && pool->bounds.is_open()) ||
         (resize && resize->mode == ops::Resize::Mode::Nearest);
}

const Node* dequantiser_of(const View& view, ValueId id) {
  const Node* node = view.producer_of_kind<ops::Convert>(id);
  const bool is_one =
      node && view.type(id).dtype == DType::F32 && is_scaled_byte(view.type(node->inputs[0]));
  return is_one ? node : nullptr;
}

/// move(Convert(bytes)) becomes Convert(move(bytes)).
std::optional<Patch> move_before_dequantising(const View& view, const Node& node) {
  const size_t moved = moved_inputs(node);
  if (moved == 0 || view.type(node.outputs[0]).dtype != DType::F32) return std::nullopt;
  std::vector<ValueId> operands = node.inputs;
  for (size_t i = 0; i < moved; ++i) {
    const Node* before = dequantiser_of(view, node.inputs[i]);
    if (!before) return std::nullopt;
    operands[i] = before->inputs[0];
    if (!view.type(operands[i]).same_encoding(view.type(operands[0]))) return std::nullopt;
  }
  Patch patch(view, node);
  const TensorType type = view.type(operands[0]).with_shape(view.type(node.outputs[0]).shape);
  return patch.yield(ops::Convert{}, {patch.add_node(*node.op, operands, type)});
}

/// Whether all that is moved into this value was bytes just before.
bool comes_from_bytes(const View& view, ValueId id, int depth = 0) {
  constexpr int kDeepest = 6;
  if (dequantiser_of(view, id)) return true;
  const Node* node = view.private_producer(id);
  const size_t moved = node && depth < kDeepest ? moved_inputs(*node) : 0;
  return moved > 0 && std::ranges::all_of(std::span(node->inputs).first(moved), [&](ValueId input) {
           return comes_from_bytes(view, input, depth + 1);
         });
}

/// Convert(move(floats)) becomes move(Convert(floats)), for floats of several scales.
std::optional<Patch> quantise_before_moving(const View& view, const Node& node) {
  if (!node.as<ops::Convert>() || !is_scaled_byte(view.type(node.outputs[0]))) return std::nullopt;
  const Node* move = view.private_producer(node.inputs[0]);
  if (!move || moved_inputs(*move) == 0 || !comes_from_bytes(view, node.inputs[0]))
    return std::nullopt;
  Patch patch(view, node);
  std::vector<ValueId> operands = move->inputs;
  for (ValueId& id : std::span(operands).first(moved_inputs(*move)))
    id = patch.add_node(*node.op, {id}, view.type(node.outputs[0]).with_shape(view.type(id).shape));
  patch.merge_sources(*move);
  return patch.yield(*move->op, operands);
}

}  // namespace

void prepare_for_fusion(Graph& graph) {
  widen_halves(graph);
  const auto dequantises = [&](const Node& node) {
    return node.as<ops::Convert>() && is_scaled_byte(graph.type(node.inputs[0])) &&
           graph.type(node.outputs[0]).dtype == DType::F32;
  };
  if (std::ranges::none_of(graph.nodes, dequantises)) return;
  const passes::Pass pass{"move bytes",
                          {{"remove_dead_node", passes::remove_dead_node},
                           TG_REWRITE(move_before_dequantising),
                           TG_REWRITE(quantise_before_moving)}};
  passes::run_passes(graph, {&pass, 1});
}

}  // namespace tg::cpu
