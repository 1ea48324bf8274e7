// Rules that compute a node in another element type.

#include <algorithm>

#include "graph/ops/arg_max.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/hybrid.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/select.hpp"
#include "graph/other_sign.hpp"
#include "legalise/host/rewrites.hpp"
#include "passes/arithmetic.hpp"
#include "passes/hybrid.hpp"

namespace tg::legalise {
namespace {

using passes::add_binary;
using passes::add_with_scalar;
using BinaryKind = ops::Binary::Kind;

TensorType as_floats(const TensorType& type) { return {DType::F32, type.shape}; }

bool is_scaled_uint8(const TensorType& type) { return type.dtype == DType::U8 && type.quant; }

bool flips_sign(const View& view, const Node* node) {
  if (!node || !node->as<ops::Convert>()) return false;
  const TensorType& in = view.type(node->inputs[0]);
  return in.quant && byte_width(in.dtype) == 1 &&
         view.type(node->outputs[0]) == with_other_sign(in);
}

/// Gives the stored numbers of x under another quantisation, or under none.
ValueId relabelled(Patch& patch, ValueId x, std::optional<Quantisation> quant) {
  TensorType type = patch.type(x);
  if (type.quant == quant) return x;
  ops::Reshape copy;
  copy.shape = type.shape;
  type.quant = std::move(quant);
  return patch.add_node(copy, {x}, type);
}

/// Whether operand `index` holds numbers that the node works on, and not indices or conditions.
bool is_data(const Node& node, size_t index) {
  return !(node.as<ops::Gather>() && index == 1) && !(node.as<ops::Select>() && index == 0);
}

Result through_int8(const View& view, const Node& node) {
  const auto is_unsigned = [&](ValueId id) { return is_scaled_uint8(view.type(id)); };
  if (node.as<ops::Cast>() || flips_sign(view, &node) || node.outputs.size() != 1 ||
      (std::ranges::none_of(node.inputs, is_unsigned) && !is_unsigned(node.outputs[0])))
    return std::nullopt;
  Patch patch(view, node);
  std::vector<ValueId> operands = node.inputs;
  for (ValueId& id : operands) {
    if (!is_unsigned(id)) continue;
    if (view.is_constant(id)) {
      id = patch.add_constant(with_other_sign(view.value(id).constant()));
    } else if (flips_sign(view, view.producer(id))) {
      id = view.producer(id)->inputs[0];
    } else {
      id = patch.add_node(ops::Convert{}, {id}, with_other_sign(view.type(id)));
    }
  }
  const TensorType& out = view.type(node.outputs[0]);
  if (!is_scaled_uint8(out)) return patch.yield(*node.op, operands);
  return patch.yield(ops::Convert{}, {patch.add_node(*node.op, operands, with_other_sign(out))});
}

/// Whether the result is the same in any type that holds the stored numbers.
bool copies_stored_numbers(const View& view, const Node& node) {
  const auto* binary = node.as<ops::Binary>();
  if (node.as<ops::ArgMax>() ||
      (binary && binary->bounds.is_open() &&
       (binary->kind == BinaryKind::Min || binary->kind == BinaryKind::Max)))
    return true;
  const TensorType& out = view.type(node.outputs[0]);
  // The next two operators look at the quantisation.
  if (out.quant && node.as<ops::Pad>() && node.as<ops::Pad>()->mode == ops::Pad::Mode::Constant)
    return node.inputs.size() > 1;
  if (node.as<ops::Concat>())
    return std::ranges::all_of(node.inputs,
                               [&](ValueId id) { return view.type(id).same_encoding(out); });
  return node.traits().selects_stored_numbers;
}

/// Whether a node on plain integers gives the same in floats, as far as they hold its numbers.
bool is_exact_in_floats(const View& view, const Node& node) {
  if (view.type(node.inputs[0]).quant) return false;
  if (node.as<ops::Compare>()) return !view.type(node.inputs[1]).quant;
  const auto* binary = node.as<ops::Binary>();
  if (binary && binary->kind == BinaryKind::Div) return false;
  const Interval result = unwrapped_interval(view, node);
  return !node.as<ops::Cast>() && result.fits_float() &&
         result.fits(view.type(node.outputs[0]).dtype);
}

bool has_bias(const Node& node) { return node.inputs.size() == 3 && node.traits().has_weights; }

/// Operand `index` as float32. A bias has the product of the other two scales, whatever it states.
ValueId real_operand(const View& view, Patch& patch, const Node& node, size_t index) {
  const ValueId id = node.inputs[index];
  TensorType type = view.type(id);
  if (index == 2 && has_bias(node) && !is_float(type.dtype)) {
    type.quant = view.type(node.inputs[1]).quant;
    for (float& scale : type.quant->scales) scale *= view.type(node.inputs[0]).quant->scale();
    std::ranges::fill(type.quant->zero_points, 0);
    type.quant->axis = 0;
  }
  if (!type.quant) return id;
  if (!view.is_constant(id)) return patch.add_node(ops::Convert{}, {id}, as_floats(type));
  return patch.add_constant(
      Tensor::from_floats(type.shape, Tensor{type, view.value(id).data}.reals()));
}

/// Integers have no NaN, so arguments stay within the function's domain.
void keep_within_domain(Patch& patch, const Node& node, std::vector<ValueId>& operands) {
  using enum ops::Unary::Kind;
  const auto* unary = node.as<ops::Unary>();
  if (unary && (unary->kind == Log || unary->kind == Sqrt || unary->kind == Rsqrt))
    operands[0] = add_with_scalar(patch, BinaryKind::Max, operands[0], 0);
  const auto* binary = node.as<ops::Binary>();
  // This vanishes in any divisor but 0.
  if (binary && binary->kind == BinaryKind::Div)
    operands[1] = add_with_scalar(patch, BinaryKind::Add, operands[1], 1e-30);
}

}  // namespace

ValueId add_cast(Patch& patch, ValueId x, DType dtype) {
  const TensorType type{dtype, patch.type(x).shape};
  return patch.type(x) == type ? x : patch.add_node(ops::Cast{}, {x}, type);
}

ValueId add_comparison(Patch& patch, ops::Compare::Kind kind, ValueId x, double scalar) {
  ops::Compare op;
  op.kind = kind;
  return patch.add_node(op, {x, passes::add_filled(patch, {patch.type(x).dtype}, scalar)});
}

Result cast_in_steps(const View& view, const Node& node, const Limits&) {
  if (!node.as<ops::Cast>()) return std::nullopt;
  const ValueId x = node.inputs[0];
  const TensorType& in = view.type(x);
  const TensorType& out = view.type(node.outputs[0]);
  const Quantisation whole_steps = Quantisation::per_tensor(1, 0);
  Patch patch(view, node);
  if (in.dtype == out.dtype) return patch.yield(relabelled(patch, x, out.quant));
  if (in.dtype == DType::U8) {
    const ValueId real =
        patch.add_node(ops::Convert{}, {relabelled(patch, x, whole_steps)}, as_floats(in));
    if (out.dtype == DType::F32) return patch.yield(real);
    // From an integer it wraps around, and from a float it would saturate.
    return patch.yield(ops::Cast{}, {add_cast(patch, real, DType::I32)});
  }
  if (out.dtype == DType::Bool) {
    const bool is_narrow = !is_float(in.dtype) && byte_width(in.dtype) < 4;
    return patch.yield(add_comparison(patch, ops::Compare::Kind::NotEqual,
                                      is_narrow ? add_cast(patch, x, DType::I32) : x, 0));
  }
  if (out.dtype != DType::U8 || !(is_float(in.dtype) || interval_of(view, x).fits(DType::U8)))
    return std::nullopt;
  ops::Clamp in_range;
  in_range.bounds = {0, UINT8_MAX};
  const ValueId whole = passes::add_unary(
      patch, ops::Unary::Kind::Floor, patch.add_node(in_range, {add_cast(patch, x, DType::F32)}));
  const ValueId bytes =
      patch.add_node(ops::Convert{}, {whole}, TensorType{DType::U8, out.shape, whole_steps});
  return patch.yield(relabelled(patch, bytes, out.quant));
}

Result dequantise_by_channel(const View& view, const Node& node, const Limits&) {
  if (!node.as<ops::Convert>() || view.type(node.outputs[0]).dtype != DType::F32)
    return std::nullopt;
  const TensorType& in = view.type(node.inputs[0]);
  if (!in.quant || !in.quant->is_per_axis()) return std::nullopt;
  Shape shape(in.rank() - in.quant->axis, 1);
  shape[0] = std::ssize(in.quant->scales);
  const std::vector<float> zeros(in.quant->zero_points.begin(), in.quant->zero_points.end());
  Patch patch(view, node);
  const ValueId steps =
      add_binary(patch, BinaryKind::Sub, add_cast(patch, node.inputs[0], DType::F32),
                 patch.add_constant(Tensor::from_floats(shape, zeros)));
  return patch.yield(add_binary(patch, BinaryKind::Mul, steps,
                                patch.add_constant(Tensor::from_floats(shape, in.quant->scales))));
}

Result copy_through_int8(const View& view, const Node& node, const Limits&) {
  const bool is_exact =
      node.as<ops::Convert>() || node.as<ops::Pad>() || copies_stored_numbers(view, node);
  return is_exact ? through_int8(view, node) : std::nullopt;
}

/// TFLite rounds these halves up in uint8, and away from zero in int8.
Result average_stored_bytes(const View& view, const Node& node, const Limits&) {
  const TensorType& out = view.type(node.outputs[0]);
  if (out.dtype != DType::U8 || !node.as<ops::Pool>()) return std::nullopt;
  const Quantisation whole_steps = Quantisation::per_tensor(1, 0);
  ops::Pool pool = *node.as<ops::Pool>();
  ops::Clamp activation;
  std::swap(pool.bounds, activation.bounds);
  Patch patch(view, node);
  // The nudge makes a half go up however the sum is divided. Other averages are twice as far from
  // one.
  const double nudge = 0.25 / static_cast<double>(pool.kernel_height * pool.kernel_width);
  const ValueId averages =
      add_with_scalar(patch, BinaryKind::Add,
                      patch.add_node(pool, {add_cast(patch, node.inputs[0], DType::F32)}), nudge);
  const ValueId bytes = relabelled(
      patch,
      patch.add_node(ops::Convert{}, {averages}, TensorType{DType::U8, out.shape, whole_steps}),
      out.quant);
  return activation.bounds.is_open() ? patch.yield(bytes) : patch.yield(activation, {bytes});
}

Result compute_through_int8(const View& view, const Node& node, const Limits&) {
  return through_int8(view, node);
}

Result stored_numbers_as_floats(const View& view, const Node& node, const Limits&) {
  if (node.inputs.empty() || node.outputs.size() != 1 ||
      !(copies_stored_numbers(view, node) || is_exact_in_floats(view, node)))
    return std::nullopt;
  // Casting to and from uint8 takes such a copy.
  if (node.as<ops::Reshape>() && view.type(node.inputs[0]).dtype == DType::U8) return std::nullopt;
  Patch patch(view, node);
  std::vector<ValueId> operands = node.inputs;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!is_data(node, i)) continue;
    const Value& value = view.value(operands[i]);
    if (is_float(value.type.dtype) || !interval_of(view, operands[i]).fits_float())
      return std::nullopt;
    if (value.is_constant()) {
      const Tensor floats = Tensor::zeros(as_floats(value.type));
      floats.set_doubles(value.constant().doubles());
      operands[i] = patch.add_constant(floats);
    } else {
      operands[i] = add_cast(patch, operands[i], DType::F32);
    }
  }
  if (node.as<ops::Compare>() || node.as<ops::ArgMax>()) return patch.yield(*node.op, operands);
  return patch.yield(ops::Cast{}, {patch.add_node(*node.op, operands)});
}

Result real_numbers_as_floats(const View& view, const Node& node, const Limits&) {
  const auto is_scaled = [&](ValueId id) { return view.type(id).quant.has_value(); };
  if (node.as<ops::Cast>() || node.as<ops::Hybrid>() || node.as<ops::Reshape>() ||
      std::ranges::none_of(node.inputs, is_scaled) ||
      (node.as<ops::Convert>() && !is_scaled(node.outputs[0])) ||
      (has_bias(node) && (!view.is_constant(node.inputs[2]) || !is_scaled(node.inputs[0]) ||
                          !is_scaled(node.inputs[1]))))
    return std::nullopt;
  Patch patch(view, node);
  std::vector<ValueId> operands;
  for (size_t i = 0; i < node.inputs.size(); ++i)
    operands.push_back(real_operand(view, patch, node, i));
  keep_within_domain(patch, node, operands);
  std::vector<TensorType> types;
  for (const ValueId id : node.outputs)
    types.push_back(is_scaled(id) ? as_floats(view.type(id)) : view.type(id));
  const std::vector<ValueId> results =
      node.as<ops::Convert>() ? operands : patch.add_node_with_outputs(*node.op, operands, types);
  for (size_t i = 0; i < results.size(); ++i) {
    const TensorType& out = view.type(node.outputs[i]);
    if (!out.quant) {
      patch.yield(results[i]);
    } else if (node.as<ops::Unary>() || node.as<ops::Binary>()) {
      // QUANTIZE overflows on infinities.
      const Tensor ends =
          Tensor::from_ints(out.with_shape({2}), std::array{lowest(out.dtype), highest(out.dtype)});
      ops::Clamp in_range;
      in_range.bounds = {ends.reals()[0], ends.reals()[1]};
      patch.yield(ops::Convert{}, {patch.add_node(in_range, {results[i]})});
    } else {
      patch.yield(ops::Convert{}, {results[i]});
    }
  }
  return patch;
}

Result dequantise_weights(const View& view, const Node& node, const Limits&) {
  return passes::hybrid_as_float(view, node);
}

}  // namespace tg::legalise
