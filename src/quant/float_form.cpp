#include "quant/float_form.hpp"

#include "graph/ops/conv.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/widen_halves.hpp"
#include "passes/arithmetic.hpp"
#include "passes/decompose.hpp"
#include "passes/rewrites.hpp"

namespace tg::quant {
namespace {

using namespace passes;
using ops::Binary;

bool applies_channel_constant(const View& view, const Node& node, Binary::Kind kind) {
  if (!node.as<Binary>() || node.as<Binary>()->kind != kind || !view.is_constant(node.inputs[1]))
    return false;
  const TensorType& x = view.type(node.inputs[0]);
  const TensorType& constant = view.type(node.inputs[1]);
  const int64_t count = constant.elements();
  return x.dtype == DType::F32 && x == view.type(node.outputs[0]) && count > 1 &&
         count == constant.shape.back() && count == x.shape.back();
}

/// A depthwise Conv has a scale for each channel and rounds once, unlike a Mul and an Add.
std::optional<Patch> normalisation_as_depthwise(const View& view, const Node& node) {
  if (!applies_channel_constant(view, node, Binary::Kind::Add)) return std::nullopt;
  const Node* product = made_by(view, node.inputs[0], Binary::Kind::Mul);
  if (!product || !applies_channel_constant(view, *product, Binary::Kind::Mul)) return std::nullopt;
  const Shape& shape = view.type(node.outputs[0]).shape;
  const int64_t channels = shape.back();
  Patch patch(view, node);
  patch.merge_sources(*product);
  const auto constant_of = [&](const Node& owner, Shape own_shape) {
    return patch.add_constant(
        {{DType::F32, std::move(own_shape)}, view.value(owner.inputs[1]).data});
  };
  ops::Conv conv;
  conv.groups = channels;
  conv.bounds = node.as<Binary>()->bounds;
  const bool is_image = shape.size() == 4;
  const ValueId x = is_image ? product->inputs[0]
                             : patch.add_reshape(product->inputs[0],
                                                 {1, 1, element_count(shape) / channels, channels});
  const ValueId result = patch.add_node(
      conv, {x, constant_of(*product, {channels, 1, 1, 1}), constant_of(node, {channels})});
  return patch.yield(is_image ? result : patch.add_reshape(result, shape));
}

/// A Pool must keep its input's scale, though the average of a whole image spans far less.
std::optional<Patch> global_average_as_mean(const View& view, const Node& node) {
  const auto* pool = node.as<ops::Pool>();
  if (!pool || pool->kind != ops::Pool::Kind::Average || !pool->bounds.is_open() ||
      pool->window.is_padded())
    return std::nullopt;
  const TensorType& x = view.type(node.inputs[0]);
  if (x.dtype != DType::F32 || pool->kernel_height != x.shape[1] ||
      pool->kernel_width != x.shape[2])
    return std::nullopt;
  ops::Reduce mean;
  mean.axes = {1, 2};
  mean.keep_axes = true;
  return Patch(view, node).yield(mean, node.inputs);
}

}  // namespace

void to_float_form(Graph& graph, const Compounds& compounds) {
  widen_halves(graph);
  unroll_lstms(graph, compounds.lstm);
  Pass spell{"spell out for quantising",
             {TG_REWRITE(remove_dead_node), TG_REWRITE(attention_from_products),
              TG_REWRITE(global_average_as_mean), TG_REWRITE(squared_length_as_sum)}};
  if (!compounds.layer_norm) spell.rewrites.push_back(TG_REWRITE(layer_norm_from_reductions));
  if (compounds.normalise) spell.rewrites.push_back(TG_REWRITE(recognise_normalisation));
  const Pass passes[] = {spell,
                         {"join for quantising",
                          {TG_REWRITE(remove_dead_node), TG_REWRITE(normalisation_as_depthwise)}}};
  run_passes(graph, passes);
}

}  // namespace tg::quant
