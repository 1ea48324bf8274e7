#include "passes/hybrid.hpp"

#include <algorithm>

#include "graph/ops/fully_connected.hpp"
#include "graph/ops/hybrid.hpp"

namespace tg::passes {

std::optional<Patch> hybrid_as_float(const View& view, const Node& node) {
  const auto* op = node.as<ops::Hybrid>();
  if (!op || !view.is_constant(node.inputs[1])) return std::nullopt;
  Tensor stored = view.value(node.inputs[1]).constant();
  stored.type.dtype = DType::I8;
  std::ranges::fill(stored.type.quant->zero_points, 0);
  Patch patch(view, node);
  std::vector<ValueId> operands = node.inputs;
  operands[1] = patch.add_constant(Tensor::from_floats(stored.type.shape, stored.reals()));
  patch.values.back().origin = stored;
  if (op->kind != ops::Hybrid::Kind::FullyConnected) return patch.yield(op->conv, operands);
  ops::FullyConnected layer;
  layer.bounds = op->conv.bounds;
  return patch.yield(layer, operands);
}

}  // namespace tg::passes
