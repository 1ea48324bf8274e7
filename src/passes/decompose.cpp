#include "passes/decompose.hpp"

#include "graph/ops/attention.hpp"
#include "graph/ops/layer_norm.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/normalise.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/softmax.hpp"
#include "passes/arithmetic.hpp"

namespace tg::passes {

using namespace ops;
using enum Binary::Kind;

namespace {

ValueId add_spelt_out(Patch& patch, const Normalise& op, ValueId x) {
  Reduce mean;
  mean.axes = op.axes;
  mean.keep_axes = true;
  if (op.centres) x = add_binary(patch, Sub, x, patch.add_node(mean, {x}));
  const ValueId variance = patch.add_node(mean, {add_binary(patch, Mul, x, x)});
  const ValueId power = add_with_scalar(patch, Add, variance, op.epsilon);
  ValueId factor = 0;
  if (op.root_offset > 0 || op.least_root > 0) {
    const ValueId root =
        add_with_scalar(patch, Add, add_unary(patch, Unary::Kind::Sqrt, power), op.root_offset);
    factor = add_binary(patch, Div, add_filled(patch, patch.type(x).with_shape({}), 1),
                        add_with_scalar(patch, Max, root, op.least_root));
  } else {
    factor = add_unary(patch, Unary::Kind::Rsqrt, power);
  }
  if (op.gain != 1) factor = add_with_scalar(patch, Mul, factor, op.gain);
  return add_binary(patch, Mul, x, factor);
}

}  // namespace

std::optional<Patch> layer_norm_from_reductions(const View& view, const Node& node) {
  const auto* op = node.as<LayerNorm>();
  if (!op) return std::nullopt;
  Normalise core;
  core.axes = {view.type(node.inputs[0]).rank() - 1};
  core.centres = true;
  core.epsilon = op->epsilon;
  Patch patch(view, node);
  const ValueId scaled =
      add_binary(patch, Mul, add_spelt_out(patch, core, node.inputs[0]), node.inputs[1]);
  return patch.yield(add_binary(patch, Add, scaled, node.inputs[2]));
}

std::optional<Patch> normalise_from_reductions(const View& view, const Node& node) {
  if (!node.as<Normalise>() || !is_float(view.type(node.inputs[0]).dtype)) return std::nullopt;
  Normalise op = *node.as<Normalise>();
  // Zeros stay zeros.
  op.epsilon = std::max(op.epsilon, std::numeric_limits<float>::min());
  Patch patch(view, node);
  return patch.yield(add_spelt_out(patch, op, node.inputs[0]));
}

std::optional<Patch> attention_from_products(const View& view, const Node& node) {
  const auto* op = node.as<Attention>();
  if (!op) return std::nullopt;
  Patch patch(view, node);
  ValueId scores = patch.add_node(MatMul(), {node.inputs[0], node.inputs[1]});
  if (op->scale != 1) scores = add_with_scalar(patch, Mul, scores, op->scale);
  if (node.inputs.size() == 4) scores = add_binary(patch, Add, scores, node.inputs[3]);
  return patch.yield(MatMul(), {patch.add_node(Softmax(), {scores}), node.inputs[2]});
}

void decompose(Graph& graph, const DriverOptions& options) {
  const Pass pass{"decompose",
                  {TG_REWRITE(layer_norm_from_reductions), TG_REWRITE(normalise_from_reductions),
                   TG_REWRITE(attention_from_products)}};
  run_passes(graph, {&pass, 1}, options);
}

}  // namespace tg::passes
