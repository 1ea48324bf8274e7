#include "quant/policy/rounding.hpp"

#include <algorithm>
#include "graph/ops/conv.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/fully_connected.hpp"
#include "npu/sim/narrow_sums.hpp"
#include "runtime/npu_call.hpp"
#include "target/constraints.hpp"

namespace tg::quant {
namespace {

/// Calls `visit` with the node's operator, if that can round once.
template <class Visit>
void with_layer(const Node& node, const Visit& visit) {
  if (const auto* op = node.as<ops::Conv>()) visit(*op);
  if (const auto* op = node.as<ops::ConvTranspose>()) visit(*op);
  if (const auto* op = node.as<ops::FullyConnected>()) visit(*op);
  if (const auto* op = node.as<ops::Convert>()) visit(*op);
}

/// Whether it rescales 8-bit numbers, or sums of their products.
bool rescales_bytes(const Graph& graph, const Node& node) {
  if (!node.as<ops::Convert>()) return sim::adds_8_bit_products(graph, node);
  const TensorType& from = graph.type(node.inputs[0]);
  const TensorType& to = graph.type(node.outputs[0]);
  return from.quant && to.quant && byte_width(from.dtype) == 1 && byte_width(to.dtype) == 1 &&
         from.quant->scales != to.quant->scales;
}

/// A compiled file's layers have other names than the model's, but the same scales.
bool has_on_cpu(const Graph& compiled, const Graph& graph, const Node& node) {
  return any_node(compiled, [&](const Graph& own, const Node& other) {
    const auto is_scaled_alike = [&](ValueId a, ValueId b) {
      return graph.type(a).quant->scales == own.type(b).quant->scales;
    };
    return other.op->name() == node.op->name() && rescales_bytes(own, other) &&
           is_scaled_alike(node.inputs[0], other.inputs[0]) &&
           is_scaled_alike(node.outputs[0], other.outputs[0]);
  });
}

void set_rounding(Graph& model, bool once,
                  const std::function<bool(const Graph&, const Node&)>& is_chosen) {
  change_each_graph(model, [&](Graph& graph) {
    for (Node& node : graph.nodes) {
      if (!rescales_bytes(graph, node) || !is_chosen(graph, node)) continue;
      with_layer(node, [&](auto op) {
        op.rounds_once = once;
        node.op = std::make_shared<decltype(op)>(op);
      });
    }
  });
}

}  // namespace

void round_once(Graph& model, const Npu& npu) {
  set_rounding(model, true, [&](const Graph& graph, const Node& node) {
    return !npu_obstacle(graph, node, npu);
  });
}

bool round_twice_on_cpu(Graph& model, const Graph& compiled) {
  bool has_changed = false;
  set_rounding(model, false, [&](const Graph& graph, const Node& node) {
    bool is_once = false;
    with_layer(node, [&](const auto& op) { is_once = op.rounds_once; });
    const bool changes = is_once && has_on_cpu(compiled, graph, node);
    has_changed |= changes;
    return changes;
  });
  return has_changed;
}

void round_as_compiled(Graph& model, const Package& compiled) {
  const auto rounds_sums_once = [](const Instruction& instruction) {
    const auto* matrix = instruction.as<tg::Matrix>();
    return matrix && matrix->kind == tg::Matrix::Kind::Conv &&
           byte_width(matrix->input.type) == 1 && !matrix->channel_scales.empty() &&
           matrix->stage.rounding == Rounding::HalfUp;
  };
  const auto has_one = [&](const Program& program) {
    return std::ranges::any_of(program.instructions, rounds_sums_once);
  };
  if (std::ranges::none_of(decode_calls(compiled, Checks::BoundsOnly), has_one)) return;
  round_once(model, *compiled.target.npu);
  round_twice_on_cpu(model, compiled.graph);
}

}  // namespace tg::quant
