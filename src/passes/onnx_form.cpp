#include "passes/onnx_form.hpp"

#include <algorithm>

#include "formats/onnx/writer.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/compare.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/hybrid.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/trim.hpp"
#include "passes/arithmetic.hpp"
#include "passes/decompose.hpp"
#include "passes/rewrites.hpp"
#include "passes/simplify.hpp"

namespace tg::passes {
namespace {

using namespace ops;

/// A bias need not state its scale, which is the input's times the weights'. ONNX quantises no
/// int64, so such a bias becomes int32 if it fits, and else float.
Tensor bias_with_scale(const View& view, const Node& node) {
  Tensor bias = view.value(node.inputs[2]).constant();
  const Quantisation& weights = *view.type(node.inputs[1]).quant;
  bias.type.quant = Quantisation{weights.scales, std::vector<int32_t>(weights.scales.size())};
  for (float& scale : bias.type.quant->scales) scale *= view.type(node.inputs[0]).quant->scale();
  if (bias.type.dtype != DType::I64) return bias;
  const Tensor narrow =
      Tensor::from_ints({DType::I32, bias.type.shape, bias.type.quant}, bias.ints());
  return narrow.ints() == bias.ints() ? narrow : Tensor::from_floats(bias.type.shape, bias.reals());
}

/// A Gemm adds the bias before it rounds, as a MatMul and an Add would not. It takes only matrices.
std::optional<Patch> flatten_quantised_rows(const View& view, const Node& node) {
  if (!node.as<FullyConnected>()) return std::nullopt;
  const TensorType& x = view.type(node.inputs[0]);
  if (!x.quant || x.rank() == 2) return std::nullopt;
  const TensorType& output = view.type(node.outputs[0]);
  const int64_t rows = x.elements() / x.shape.back();
  Patch patch(view, node);
  std::vector<ValueId> operands = node.inputs;
  operands[0] = patch.add_reshape(operands[0], {rows, x.shape.back()});
  return patch.yield(patch.add_reshape(
      patch.add_node(*node.op, operands, output.with_shape({rows, output.shape.back()})),
      output.shape));
}

std::optional<Patch> compute_in_float(const View& view, const Node& node) {
  if (node.inputs.empty() || node.outputs.size() != 1 || !view.type(node.inputs[0]).quant)
    return std::nullopt;
  const TensorType& output = view.type(node.outputs[0]);
  const bool keeps_encoding = std::all_of(node.inputs.begin(), node.inputs.end(), [&](ValueId id) {
    return !view.type(id).quant || view.type(id).same_encoding(output);
  });
  // ONNX Runtime has no Pad of 16 bits.
  if (node.traits().converts || node.traits().rearranges || node.as<Slice>() || node.as<Gather>() ||
      node.as<Trim>() || (node.as<Pad>() && byte_width(output.dtype) != 2) ||
      (keeps_encoding && node.as<Concat>())) {
    return std::nullopt;
  }
  Patch patch(view, node);
  std::vector<ValueId> operands = node.inputs;
  if (node.traits().has_weights && operands.size() == 3 && view.is_constant(operands[2])) {
    operands[2] = patch.add_constant(bias_with_scale(view, node));
  }
  for (ValueId& id : operands) {
    if (patch.type(id).quant)
      id = patch.add_node(Convert(), {id}, TensorType{DType::F32, patch.type(id).shape});
  }
  if (!output.quant) return patch.yield(*node.op, operands);
  return patch.yield(Convert(), {patch.add_node(*node.op, operands)});
}

/// ONNX has no 8-bit indices, and ONNX Runtime compares no 8-bit integers.
std::optional<Patch> widen_plain_bytes(const View& view, const Node& node) {
  if (!node.as<Compare>() && !node.as<Gather>()) return std::nullopt;
  Patch patch(view, node);
  std::vector<ValueId> operands = node.inputs;
  for (ValueId& id : std::span(operands).subspan(node.as<Gather>() ? 1 : 0)) {
    const TensorType& type = view.type(id);
    if (!type.quant && (type.dtype == DType::I8 || type.dtype == DType::U8))
      id = patch.add_node(Cast(), {id}, TensorType{DType::I32, type.shape});
  }
  if (operands == node.inputs) return std::nullopt;
  return patch.yield(*node.op, operands);
}

std::optional<Patch> put_channels_first(const View& view, const Node& node) {
  if (!node.traits().is_spatial || node.as<Hybrid>()) return std::nullopt;
  Patch patch(view, node);
  std::vector<ValueId> operands = node.inputs;
  operands[0] = patch.add_transpose(operands[0], {0, 3, 1, 2});
  if (operands.size() > 1)
    operands[1] =
        patch.add_transpose(operands[1], node.as<Conv>() ? Shape{0, 3, 1, 2} : Shape{3, 0, 1, 2});
  const TensorType& last = view.type(node.outputs[0]);
  onnx::ChannelsFirst op;
  op.inner = node.op;
  op.output = last.with_shape({last.shape[0], last.shape[3], last.shape[1], last.shape[2]});
  return patch.yield(patch.add_transpose(patch.add_node(op, operands), {0, 2, 3, 1}));
}

/// Gemm takes matrices only.
std::optional<Patch> fully_connected_as_matmul(const View& view, const Node& node) {
  const auto* op = node.as<FullyConnected>();
  if (!op || view.type(node.inputs[0]).rank() == 2) return std::nullopt;
  Patch patch(view, node);
  const Shape& shape = view.type(node.inputs[0]).shape;
  if (shape.size() == 1) {
    std::vector<ValueId> operands = node.inputs;
    operands[0] = patch.add_reshape(operands[0], {1, shape[0]});
    return patch.yield(
        patch.add_reshape(patch.add_node(*op, operands), view.type(node.outputs[0]).shape));
  }
  const ValueId product =
      patch.add_node(MatMul(), {node.inputs[0], patch.add_transpose(node.inputs[1], {1, 0})});
  if (node.inputs.size() < 3 && op->bounds.is_open()) return patch.yield(product);
  const ValueId bias =
      node.inputs.size() == 3 ? node.inputs[2] : add_filled(patch, {patch.type(product).dtype}, 0);
  return patch.yield(add_binary(patch, Binary::Kind::Add, product, bias, op->bounds));
}

}  // namespace

void to_onnx_form(Graph& graph) {
  const Pass passes[] = {
      with_cleanup("spell out for ONNX",
                   {TG_REWRITE(flatten_quantised_rows), TG_REWRITE(compute_in_float),
                    TG_REWRITE(widen_plain_bytes), TG_REWRITE(attention_from_products),
                    TG_REWRITE(fully_connected_as_matmul)}),
      with_cleanup("put channels first",
                   {TG_REWRITE(put_channels_first), TG_REWRITE(sink_transpose),
                    TG_REWRITE(fold_transpose_into_weights)}),
      with_cleanup("tidy for ONNX",
                   {TG_REWRITE(merge_transposes_across_reshape), TG_REWRITE(transpose_as_reshape)}),
  };
  run_passes(graph, passes);
}

}  // namespace tg::passes
