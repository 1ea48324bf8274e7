// Rewrites that make a node part of its neighbour.
#include <algorithm>
#include <cmath>

#include "graph/ops/binary.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/layer_norm.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/rescale.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/table.hpp"
#include "passes/bounds_of.hpp"
#include "passes/rewrites.hpp"

namespace tg::passes {
namespace {

using namespace ops;
using Kind = Binary::Kind;

bool is_arithmetic(const Binary& op) {
  return op.kind == Kind::Add || op.kind == Kind::Sub || op.kind == Kind::Mul ||
         op.kind == Kind::Div;
}

/// A float node that computes x * scale + shift, with a pair for each index of the last axis.
struct ChannelAffine {
  size_t operand;  ///< Which input is x.
  std::vector<double> scale;
  std::vector<double> shift;
};

std::optional<ChannelAffine> as_channel_affine(const View& view, const Node& node) {
  const auto* op = node.as<Binary>();
  if (!op || !is_arithmetic(*op)) return std::nullopt;
  const size_t operand = view.is_constant(node.inputs[1]) ? 0 : 1;
  const Value& constant = view.value(node.inputs[1 - operand]);
  const TensorType& x = view.type(node.inputs[operand]);
  if (!constant.is_constant() || !is_float(constant.type.dtype) || !is_float(x.dtype) ||
      x != view.type(node.outputs[0]) || x.rank() == 0 || (op->kind == Kind::Div && operand == 1)) {
    return std::nullopt;
  }
  const int64_t count = constant.type.elements();
  if (count != 1 && count != constant.type.shape.back()) return std::nullopt;
  const std::vector<double> numbers = constant.constant().doubles();
  const int64_t channels = x.shape.back();
  ChannelAffine affine{operand, std::vector(channels, 1.0), std::vector(channels, 0.0)};
  for (int64_t channel = 0; channel < channels; ++channel) {
    const double number = numbers[count == 1 ? 0 : channel];
    if (op->kind == Kind::Mul) affine.scale[channel] = number;
    if (op->kind == Kind::Div) affine.scale[channel] = 1 / number;
    if (op->kind == Kind::Add) affine.shift[channel] = number;
    if (op->kind == Kind::Sub) affine.shift[channel] = operand == 0 ? -number : number;
    if (op->kind == Kind::Sub && operand == 1) affine.scale[channel] = -1;
  }
  return affine;
}

/// `tensor` * scale + shift along its first axis.
Tensor scale_and_shift(const Tensor& tensor, std::span<const double> scale,
                       std::span<const double> shift) {
  std::vector<double> numbers = tensor.doubles();
  const size_t run = numbers.size() / scale.size();
  for (size_t channel = 0; channel < scale.size(); ++channel) {
    for (double& number : std::span(numbers).subspan(channel * run, run))
      number = number * scale[channel] + (shift.empty() ? 0 : shift[channel]);
  }
  const Tensor result = Tensor::zeros(tensor.type);
  result.set_doubles(numbers);
  return result;
}

/// The same, or nothing if the tensor's type cannot hold the result.
std::optional<Tensor> transformed(const Tensor& tensor, std::span<const double> scale,
                                  std::span<const double> shift) {
  Tensor result = scale_and_shift(tensor, scale, shift);
  const bool fits = std::ranges::all_of(result.reals(), [](float x) { return std::isfinite(x); });
  return fits ? std::optional(std::move(result)) : std::nullopt;
}

/// `weights` * scale along their first axis. Where that cannot overflow, deferred weights stay so.
std::optional<Tensor> scaled_weights(const Tensor& weights, const std::vector<double>& scale) {
  const auto shrinks = [](double factor) { return factor != 0 && std::abs(factor) <= 1; };
  if (!weights.storage->is_deferred() || !std::ranges::all_of(scale, shrinks))
    return transformed(weights, scale, {});
  const std::string recipe =
      "scaled " + describe(weights.type) + weights.storage->identity() +
      std::string(reinterpret_cast<const char*>(scale.data()), scale.size() * sizeof(double));
  return Tensor{weights.type, TensorBytes::deferred(recipe, weights.type.bytes(), [=] {
                  return Bytes(*scale_and_shift(weights, scale, {}).storage);
                })};
}

bool pads_with_zero(const View& view, const Node& pad) {
  const TensorType& type = view.type(pad.outputs[0]);
  if (pad.as<Pad>()->mode != Pad::Mode::Constant || !type.same_encoding(view.type(pad.inputs[0]))) {
    return false;
  }
  if (pad.inputs.size() == 1) return true;
  const Value& fill = view.value(pad.inputs[1]);
  return fill.is_constant() &&
         fill.constant().doubles()[0] == (type.quant ? type.quant->zero_point() : 0);
}

/// Whether every window that has a real element has its maximum among those.
bool padding_never_wins(const View& view, const Node& pad) {
  const TensorType& type = view.type(pad.outputs[0]);
  const Pad::Mode mode = pad.as<Pad>()->mode;
  if (!type.same_encoding(view.type(pad.inputs[0])) || mode != Pad::Mode::Constant)
    return mode == Pad::Mode::Edge && !type.quant;
  if (pads_with_zero(view, pad)) {
    const Node* layer = view.producer(pad.inputs[0]);
    const std::unique_ptr<Op> op = layer ? layer->op->clone() : nullptr;
    return op && bounds_of(*op) && bounds_of(*op)->min >= 0;
  }
  const double least = is_float(type.dtype) ? std::numeric_limits<float>::lowest()
                                            : static_cast<double>(lowest(type.dtype));
  return view.is_constant(pad.inputs[1]) &&
         view.value(pad.inputs[1]).constant().doubles()[0] <= least;
}

/// Adds the padding of an image to a window, unless a window would then lie wholly in it, which
/// NPUs do not take.
bool take_padding(Window& window, const Pad& pad, int64_t kernel_height, int64_t kernel_width) {
  if (pad.before[0] || pad.after[0] || pad.before[3] || pad.after[3]) return false;
  for (const int axis : {1, 2}) {
    WindowAxis& along = axis == 1 ? window.y : window.x;
    along.pad_before += pad.before[axis];
    along.pad_after += pad.after[axis];
    if (std::max(along.pad_before, along.pad_after) >=
        along.reach(axis == 1 ? kernel_height : kernel_width))
      return false;
  }
  return true;
}

bool has_float_weights(const View& view, const Node& layer) {
  return std::all_of(layer.inputs.begin() + 1, layer.inputs.end(), [&](ValueId id) {
    return view.is_constant(id) && is_float(view.type(id).dtype);
  });
}

/// Zeros if the layer has none.
Tensor bias_of(const View& view, const Node& layer) {
  const TensorType& weights = view.type(layer.inputs[1]);
  return layer.inputs.size() > 2 ? view.value(layer.inputs[2]).constant()
                                 : Tensor::zeros(weights.with_shape({weights.shape[0]}));
}

}  // namespace

Bounds* bounds_of(Op& op) {
  if (auto* conv = dynamic_cast<Conv*>(&op)) return &conv->bounds;
  if (auto* transposed = dynamic_cast<ConvTranspose*>(&op)) return &transposed->bounds;
  if (auto* dense = dynamic_cast<FullyConnected*>(&op)) return &dense->bounds;
  if (auto* pool = dynamic_cast<Pool*>(&op)) return &pool->bounds;
  if (auto* clamp = dynamic_cast<Clamp*>(&op)) return &clamp->bounds;
  if (auto* rescaled = dynamic_cast<RescaledBinary*>(&op)) return &rescaled->bounds;
  auto* binary = dynamic_cast<Binary*>(&op);
  return binary && is_arithmetic(*binary) ? &binary->bounds : nullptr;
}

std::optional<Patch> fold_scale_and_shift(const View& view, const Node& node) {
  const std::optional<ChannelAffine> affine = as_channel_affine(view, node);
  const Node* layer = affine ? view.private_producer(node.inputs[affine->operand]) : nullptr;
  if (!layer || !layer->traits().has_weights) return std::nullopt;
  const std::unique_ptr<Op> op = layer->op->clone();
  if (!bounds_of(*op)->is_open() || !has_float_weights(view, *layer)) return std::nullopt;
  *bounds_of(*op) = node.as<Binary>()->bounds;

  Patch patch(view, node);
  patch.merge_sources(*layer);
  ValueId weights = layer->inputs[1];
  if (std::count(affine->scale.begin(), affine->scale.end(), 1.0) != std::ssize(affine->scale)) {
    const std::optional<Tensor> scaled =
        scaled_weights(view.value(weights).constant(), affine->scale);
    if (!scaled) return std::nullopt;
    weights = patch.add_constant(*scaled);
  }
  const std::optional<Tensor> bias =
      transformed(bias_of(view, *layer), affine->scale, affine->shift);
  if (!bias) return std::nullopt;
  return patch.yield(*op, {layer->inputs[0], weights, patch.add_constant(*bias)});
}

std::optional<Patch> fold_clamp(const View& view, const Node& node) {
  const auto* clamp = node.as<Clamp>();
  const Node* before = clamp ? view.private_producer(node.inputs[0]) : nullptr;
  const TensorType& type = view.type(node.outputs[0]);
  // Plain integers wrap before a Clamp, but not before bounds.
  if (!before || type != view.type(node.inputs[0]) ||
      !(is_float(type.dtype) || is_quantised(type))) {
    return std::nullopt;
  }
  const std::unique_ptr<Op> op = before->op->clone();
  Bounds* bounds = bounds_of(*op);
  const auto [low, high] = clamp->bounds;
  if (!bounds || low > high || bounds->min > bounds->max) return std::nullopt;
  *bounds = {std::clamp(bounds->min, low, high), std::clamp(bounds->max, low, high)};
  Patch patch(view, node);
  patch.merge_sources(*before);
  return patch.yield(*op, before->inputs);
}

std::optional<Patch> hoist_table(const View& view, const Node& node) {
  const Node* reshape = node.as<Table>() ? view.private_producer(node.inputs[0]) : nullptr;
  if (!reshape || !reshape->as<Reshape>()) return std::nullopt;
  const TensorType& early = view.type(reshape->inputs[0]);
  const TensorType& late = view.type(node.outputs[0]);
  if (!early.same_encoding(view.type(node.inputs[0]))) return std::nullopt;
  Patch patch(view, node);
  const ValueId found = patch.add_node(*node.op, reshape->inputs, late.with_shape(early.shape));
  patch.sources = reshape->sources;
  return patch.yield(*reshape->op, {found});
}

std::optional<Patch> move_towards_layer(const View& view, const Node& node) {
  const std::optional<ChannelAffine> affine = as_channel_affine(view, node);
  if (!affine && !node.as<Clamp>()) return std::nullopt;
  const size_t operand = affine ? affine->operand : 0;
  const Node* between = view.private_producer(node.inputs[operand]);
  const Node* layer = between ? view.private_producer(between->inputs[0]) : nullptr;
  if (!layer || !layer->traits().has_weights) return std::nullopt;
  const TensorType& early = view.type(layer->outputs[0]);
  const TensorType& late = view.type(node.outputs[0]);
  const auto* pool = between->as<Pool>();
  const bool is_plain_max = pool && pool->kind == Pool::Kind::Max && pool->bounds.is_open();
  const bool commutes = affine ? between->as<Reshape>() && early.shape.back() == late.shape.back()
                               : between->as<Reshape>() || is_plain_max;
  if (!commutes || !early.same_encoding(late) ||
      !late.same_encoding(view.type(between->outputs[0]))) {
    return std::nullopt;
  }
  Patch patch(view, node);
  std::vector<ValueId> operands = node.inputs;
  operands[operand] = layer->outputs[0];
  if (affine) {
    ValueId& constant = operands[1 - operand];
    constant = patch.add_reshape(constant, {view.type(constant).elements()});
  }
  const ValueId moved = patch.add_node(*node.op, operands, early);
  patch.sources = between->sources;
  return patch.yield(*between->op, {moved});
}

std::optional<Patch> fold_pad_into_conv(const View& view, const Node& node) {
  const Node* before = node.as<Conv>() ? view.producer_of_kind<Pad>(node.inputs[0]) : nullptr;
  if (!before || !pads_with_zero(view, *before)) return std::nullopt;
  Conv conv = *node.as<Conv>();
  const Shape& kernel = view.type(node.inputs[1]).shape;
  if (!take_padding(conv.window, *before->as<Pad>(), kernel[1], kernel[2])) return std::nullopt;
  std::vector<ValueId> operands = node.inputs;
  operands[0] = before->inputs[0];
  Patch patch(view, node);
  patch.sources.insert(patch.sources.end(), before->sources.begin(), before->sources.end());
  return patch.yield(conv, operands);
}

std::optional<Patch> fold_pad_into_pool(const View& view, const Node& node) {
  const bool is_max = node.as<Pool>() && node.as<Pool>()->kind == Pool::Kind::Max;
  const Node* before = is_max ? view.producer_of_kind<Pad>(node.inputs[0]) : nullptr;
  if (!before || !padding_never_wins(view, *before)) return std::nullopt;
  Pool pool = *node.as<Pool>();
  if (pool.window.y.dilation != 1 || pool.window.x.dilation != 1 ||
      !take_padding(pool.window, *before->as<Pad>(), pool.kernel_height, pool.kernel_width)) {
    return std::nullopt;
  }
  Patch patch(view, node);
  patch.sources.insert(patch.sources.end(), before->sources.begin(), before->sources.end());
  return patch.yield(pool, {before->inputs[0]});
}

std::optional<Patch> fold_scale_and_shift_forwards(const View& view, const Node& node) {
  const auto* conv = node.as<Conv>();
  const Node* before =
      conv || node.as<FullyConnected>() ? view.private_producer(node.inputs[0]) : nullptr;
  const std::optional<ChannelAffine> affine =
      before ? as_channel_affine(view, *before) : std::nullopt;
  if (!affine || !before->as<Binary>()->bounds.is_open() || !has_float_weights(view, node) ||
      view.value(node.inputs[1]).origin)
    return std::nullopt;
  // Padding is added after the shift, so it would have to be shifted too.
  const bool shifts =
      std::count(affine->shift.begin(), affine->shift.end(), 0.0) != std::ssize(affine->shift);
  if (shifts && conv && conv->window.is_padded()) return std::nullopt;

  const Tensor weights = view.value(node.inputs[1]).constant();
  const int64_t outputs = weights.type.shape[0];
  const int64_t per_output = weights.type.elements() / outputs;
  const int64_t inputs = weights.type.shape.back();
  std::vector<double> factors(weights.type.elements());
  std::vector<double> sums(outputs);
  const std::vector<double> numbers = weights.doubles();
  for (int64_t i = 0; i < std::ssize(numbers); ++i) {
    const int64_t group = conv ? i / per_output / (outputs / conv->groups) : 0;
    const int64_t channel = group * inputs + i % inputs;
    factors[i] = affine->scale[channel];
    sums[i / per_output] += numbers[i] * affine->shift[channel];
  }
  const std::optional<Tensor> scaled = transformed(weights, factors, {});
  const std::optional<Tensor> bias =
      transformed(bias_of(view, node), std::vector(outputs, 1.0), sums);
  if (!scaled || !bias) return std::nullopt;
  Patch patch(view, node);
  patch.sources.insert(patch.sources.end(), before->sources.begin(),
                       before->sources.begin() + !before->sources.empty());
  return patch.yield(*node.op, {before->inputs[affine->operand], patch.add_constant(*scaled),
                                patch.add_constant(*bias)});
}

std::optional<Patch> fold_into_layer_norm(const View& view, const Node& node) {
  const std::optional<ChannelAffine> affine = as_channel_affine(view, node);
  const Node* norm = affine ? view.private_producer(node.inputs[affine->operand]) : nullptr;
  if (!norm || !norm->as<LayerNorm>() || !node.as<Binary>()->bounds.is_open() ||
      !has_float_weights(view, *norm) || affine->scale.empty())
    return std::nullopt;
  const std::optional<Tensor> scale =
      transformed(view.value(norm->inputs[1]).constant(), affine->scale, {});
  const std::optional<Tensor> shift =
      transformed(bias_of(view, *norm), affine->scale, affine->shift);
  if (!scale || !shift) return std::nullopt;
  Patch patch(view, node);
  patch.merge_sources(*norm);
  return patch.yield(*norm->op,
                     {norm->inputs[0], patch.add_constant(*scale), patch.add_constant(*shift)});
}

}  // namespace tg::passes
