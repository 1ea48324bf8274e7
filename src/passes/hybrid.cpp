#include "passes/hybrid.hpp"

#include <algorithm>

#include "graph/ops/fully_connected.hpp"
#include "graph/ops/hybrid.hpp"
#include "graph/ops/lstm.hpp"
#include "graph/ops/svdf.hpp"

namespace tg::passes {
namespace {

/// Hybrid kernels read the bytes as signed, and ignore the zero points.
Tensor as_hybrid_kernels_read(Tensor stored) {
  stored.type.dtype = DType::I8;
  std::ranges::fill(stored.type.quant->zero_points, 0);
  return stored;
}

}  // namespace

std::optional<Patch> hybrid_as_float(const View& view, const Node& node) {
  const auto* op = node.as<ops::Hybrid>();
  if (!op || !view.is_constant(node.inputs[1])) return std::nullopt;
  const Tensor stored = as_hybrid_kernels_read(view.value(node.inputs[1]).constant());
  Patch patch(view, node);
  std::vector<ValueId> operands = node.inputs;
  operands[1] = patch.add_constant(Tensor::from_floats(stored.type.shape, stored.reals()));
  patch.values.back().origin = stored;
  if (op->kind != ops::Hybrid::Kind::FullyConnected) return patch.yield(op->conv, operands);
  ops::FullyConnected layer;
  layer.bounds = op->conv.bounds;
  return patch.yield(layer, operands);
}

bool dequantise_recurrent_weights(Graph& graph) {
  bool has_changed = false;
  for (Node& node : graph.nodes) {
    if ((!node.as<ops::Lstm>() && !node.as<ops::Svdf>()) ||
        graph.type(node.inputs[0]).dtype != DType::F32)
      continue;
    for (ValueId& id : node.inputs) {
      const Value value = graph.values[id];
      if (!value.is_constant() || !ops::is_hybrid_weight(value.type)) continue;
      const Tensor stored = as_hybrid_kernels_read(value.constant());
      id = graph.add_constant(value.name, Tensor::from_floats(stored.type.shape, stored.reals()));
      graph.values[id].origin = stored;
      has_changed = true;
    }
  }
  return has_changed;
}

}  // namespace tg::passes
