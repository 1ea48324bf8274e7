// Rules that spell an operator out in those that TFLite Micro has.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "graph/ops/clamp.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/detections.hpp"
#include "graph/ops/elements.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/select.hpp"
#include "graph/ops/slice.hpp"
#include "legalise/host/rewrites.hpp"
#include "passes/arithmetic.hpp"

namespace tg::legalise {
namespace {

using namespace passes;
using ops::Binary;
using ops::Unary;

/// The real number, if operand `index` of a Pow is a constant that broadcasts nothing.
std::optional<double> constant_in_power(const View& view, const Node& node, size_t index) {
  const auto* binary = node.as<Binary>();
  if (!binary || binary->kind != Binary::Kind::Pow) return std::nullopt;
  const Value& value = view.value(node.inputs[index]);
  if (!value.is_constant() || value.type.elements() == 0 ||
      view.type(node.inputs[1 - index]).shape != view.type(node.outputs[0]).shape)
    return std::nullopt;
  const std::vector<float> numbers = value.constant().reals();
  if (std::ranges::count(numbers, numbers[0]) != std::ssize(numbers)) return std::nullopt;
  return numbers[0];
}

/// By squaring, for an exponent of at least 1.
ValueId whole_power(Patch& patch, ValueId x, int64_t exponent) {
  if (exponent == 1) return x;
  const ValueId root = whole_power(patch, x, exponent / 2);
  const ValueId square = add_binary(patch, Binary::Kind::Mul, root, root);
  return exponent % 2 == 0 ? square : add_binary(patch, Binary::Kind::Mul, square, x);
}

ValueId columns(Patch& patch, ValueId x, int64_t first, int64_t count) {
  ops::Slice slice;
  slice.start = {0, first};
  slice.size = {patch.type(x).shape[0], count};
  slice.step = {1, 1};
  return patch.add_node(slice, {x});
}

}  // namespace

Result power_from_products(const View& view, const Node& node, const Limits&) {
  const TensorType& out = view.type(node.outputs[0]);
  const std::optional<double> exponent = constant_in_power(view, node, 1);
  const std::optional<double> base = constant_in_power(view, node, 0);
  if (out.quant || !(exponent || base) || !node.as<Binary>()->bounds.is_open()) return std::nullopt;
  const ValueId x = node.inputs[exponent ? 0 : 1];
  if (view.type(x) != out) return std::nullopt;
  Patch patch(view, node);
  const auto exp_of_multiple = [&](ValueId value, double factor) {
    return add_unary(patch, Unary::Kind::Exp,
                     add_with_scalar(patch, Binary::Kind::Mul, value, factor));
  };
  const bool is_real = is_float(out.dtype);
  if (!exponent)
    return is_real && *base > 0 ? Result(patch.yield(exp_of_multiple(x, std::log(*base))))
                                : Result();
  const double size = std::abs(*exponent);
  if (size == 0) return patch.yield(add_filled(patch, out, 1));
  if (!(size <= INT32_MAX) || (!is_real && *exponent < 0)) return std::nullopt;
  if (size != std::floor(size) && size != 0.5)
    return patch.yield(exp_of_multiple(add_unary(patch, Unary::Kind::Log, x), *exponent));
  const ValueId power = size == 0.5 ? add_unary(patch, Unary::Kind::Sqrt, x)
                                    : whole_power(patch, x, static_cast<int64_t>(size));
  if (*exponent > 0) return patch.yield(power);
  return patch.yield(
      add_binary(patch, Binary::Kind::Div, add_filled(patch, {out.dtype}, 1), power));
}

Result quantised_square(const View& view, const Node& node, const Limits&) {
  const std::optional<double> exponent = constant_in_power(view, node, 1);
  const auto& quant = exponent ? view.type(node.inputs[1]).quant : std::nullopt;
  // Quantising has moved the exponent by up to half a step.
  if (!quant || std::abs(*exponent - 2) > std::min(quant->scale() / 2, 1e-2F)) return std::nullopt;
  Binary product = *node.as<Binary>();
  product.kind = Binary::Kind::Mul;
  return Patch(view, node).yield(product, {node.inputs[0], node.inputs[0]});
}

Result function_from_formula(const View& view, const Node& node, const Limits& limits) {
  using enum Binary::Kind;
  const TensorType& out = view.type(node.outputs[0]);
  if (out.quant || node.inputs.empty()) return std::nullopt;
  const ValueId x = node.inputs[0];
  Patch patch(view, node);
  const auto* binary = node.as<Binary>();
  if (binary && out.dtype == DType::I32 && binary->bounds.is_open()) {
    const ValueId y = node.inputs[1];
    const auto remainder = [&](ValueId of) {
      return add_binary(patch, Sub, of, add_binary(patch, Mul, add_binary(patch, Div, of, y), y));
    };
    if (binary->kind == Remainder) return patch.yield(remainder(x));
    if (binary->kind == Mod && interval_of(view, y).is_within(INT32_MIN / 2.0, INT32_MAX / 2.0))
      return patch.yield(remainder(add_binary(patch, Add, remainder(x), y)));
  }
  const auto* unary = node.as<Unary>();
  if (!unary) return std::nullopt;
  if (out.dtype == DType::I32) {
    const ValueId negated = add_binary(patch, Sub, add_filled(patch, {out.dtype}, 0), x);
    return patch.yield(unary->kind == Unary::Kind::Neg ? negated
                                                       : add_binary(patch, Max, x, negated));
  }
  if (out.dtype != DType::F32) return std::nullopt;
  switch (unary->kind) {
    case Unary::Kind::GeluTanh:
      return gelu_through_tanh(view, node, limits);
    case Unary::Kind::Gelu: {
      const ValueId erf = add_unary(patch, Unary::Kind::Erf,
                                    add_with_scalar(patch, Mul, x, std::numbers::sqrt2 / 2));
      return patch.yield(add_binary(patch, Mul, add_with_scalar(patch, Mul, x, 0.5),
                                    add_with_scalar(patch, Add, erf, 1)));
    }
    case Unary::Kind::Tan:
      return patch.yield(add_binary(patch, Div, add_unary(patch, Unary::Kind::Sin, x),
                                    add_unary(patch, Unary::Kind::Cos, x)));
    case Unary::Kind::Sign: {
      const auto one_if = [&](ops::Compare::Kind kind) {
        return add_cast(patch, add_comparison(patch, kind, x, 0), DType::F32);
      };
      const ValueId positive = one_if(ops::Compare::Kind::Greater);
      return patch.yield(add_binary(patch, Sub, positive, one_if(ops::Compare::Kind::Less)));
    }
    default:
      return trigonometry_from_formula(view, node);
  }
}

Result reduce_by_halves(const View& view, const Node& node, const Limits&) {
  const auto* reduce = node.as<ops::Reduce>();
  if (!reduce) return std::nullopt;
  const TensorType& in = view.type(node.inputs[0]);
  const bool adds = reduce->kind == ops::Reduce::Kind::Sum && in.dtype == DType::I32 && !in.quant;
  if (!adds && reduce->kind != ops::Reduce::Kind::Product) return std::nullopt;
  const TensorType& out = view.type(node.outputs[0]);
  if (in.elements() == 0) return std::nullopt;
  auto order = ops::progression<Shape>(in.rank(), 0, 1);
  std::ranges::stable_partition(
      order, [&](int64_t axis) { return std::ranges::count(reduce->axes, axis) == 0; });
  int64_t count = in.elements() / out.elements();
  Patch patch(view, node);
  ValueId x =
      patch.add_reshape(patch.add_transpose(node.inputs[0], order), {out.elements(), count});
  for (; count > 1; count -= count / 2) {
    const int64_t half = count / 2;
    const ValueId left = columns(patch, x, 0, half);
    const ValueId pairs = add_binary(patch, adds ? Binary::Kind::Add : Binary::Kind::Mul, left,
                                     columns(patch, x, half, half));
    ops::Concat beside;
    beside.axis = 1;
    x = count % 2 == 0 ? pairs : patch.add_node(beside, {pairs, columns(patch, x, count - 1, 1)});
  }
  return patch.yield(patch.add_reshape(x, out.shape));
}

Result fully_connected_on_rows(const View& view, const Node& node, const Limits&) {
  if (!node.as<ops::FullyConnected>() || view.type(node.inputs[0]).rank() == 2) return std::nullopt;
  const Shape& weights = view.type(node.inputs[1]).shape;
  const TensorType& out = view.type(node.outputs[0]);
  const int64_t rows = out.elements() / weights[0];
  Patch patch(view, node);
  std::vector<ValueId> operands = node.inputs;
  operands[0] = patch.add_reshape(operands[0], {rows, weights[1]});
  return patch.yield(patch.add_reshape(
      patch.add_node(*node.op, operands, out.with_shape({rows, weights[0]})), out.shape));
}

Result row_as_column(const View& view, const Node& node, const Limits&) {
  const auto* conv = node.as<ops::Conv>();
  if (!conv || !view.is_constant(node.inputs[1])) return std::nullopt;
  const TensorType& x = view.type(node.inputs[0]);
  const Value& weights = view.value(node.inputs[1]);
  if (x.dtype != DType::I8 || x.shape[1] != 1 || x.shape[2] == 1) return std::nullopt;
  const auto turned = [](const Shape& shape) {
    return Shape{shape[0], shape[2], shape[1], shape[3]};
  };
  const TensorType& out = view.type(node.outputs[0]);
  if (out.shape[1] != 1) return std::nullopt;
  ops::Conv column = *conv;
  std::swap(column.window.y, column.window.x);
  Tensor kernel = ops::permute(weights.constant(), {0, 2, 1, 3});
  kernel.type.quant = weights.type.quant;
  Patch patch(view, node);
  std::vector<ValueId> operands = node.inputs;
  operands[0] = patch.add_reshape(operands[0], turned(x.shape));
  operands[1] = patch.add_constant(kernel);
  return patch.yield(patch.add_reshape(
      patch.add_node(column, operands, out.with_shape(turned(out.shape))), out.shape));
}

Result activation_apart(const View& view, const Node& node, const Limits&) {
  const auto* transposed = node.as<ops::ConvTranspose>();
  if (!transposed || transposed->bounds.is_open()) return std::nullopt;
  ops::ConvTranspose plain = *transposed;
  ops::Clamp activation;
  std::swap(plain.bounds, activation.bounds);
  Patch patch(view, node);
  return patch.yield(activation, {patch.add_node(plain, node.inputs, view.type(node.outputs[0]))});
}

Result with_fewer_axes(const View& view, const Node& node, const Limits&) {
  constexpr int kMostAxes = 4;
  const TensorType& out = view.type(node.outputs[0]);
  if (!(node.as<Binary>() || node.as<ops::Compare>() || node.as<ops::Select>()) ||
      out.rank() <= kMostAxes)
    return std::nullopt;
  // Neighbours merge if the same operands are broadcast along both.
  std::vector<Shape> shapes(node.inputs.size());
  Shape merged;
  std::vector<bool> last;
  for (int axis = 0; axis < out.rank(); ++axis) {
    if (out.shape[axis] == 1) continue;
    std::vector<bool> spans;
    for (const ValueId id : node.inputs) {
      const int own = axis - out.rank() + view.type(id).rank();
      spans.push_back(own >= 0 && view.type(id).shape[own] != 1);
    }
    if (spans != last) {
      merged.push_back(1);
      for (Shape& shape : shapes) shape.push_back(1);
    }
    merged.back() *= out.shape[axis];
    for (size_t i = 0; i < shapes.size(); ++i) shapes[i].back() *= spans[i] ? out.shape[axis] : 1;
    last = spans;
  }
  if (std::ssize(merged) > kMostAxes) return std::nullopt;
  Patch patch(view, node);
  std::vector<ValueId> operands;
  for (const ValueId id : node.inputs) {
    const Shape& shape = shapes[operands.size()];
    const Value& value = view.value(id);
    operands.push_back(value.is_constant()
                           ? patch.add_constant({value.type.with_shape(shape), value.data})
                           : patch.add_reshape(id, shape));
  }
  return patch.yield(
      patch.add_reshape(patch.add_node(*node.op, operands, out.with_shape(merged)), out.shape));
}

Result slice_axis_by_axis(const View& view, const Node& node, const Limits&) {
  const auto* slice = node.as<ops::Slice>();
  if (!slice || slice->size.size() <= 4) return std::nullopt;
  Patch patch(view, node);
  ValueId x = node.inputs[0];
  Shape shape = view.type(x).shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (slice->size[axis] == shape[axis] && slice->step[axis] == 1) continue;
    const int64_t outer = element_count(std::span(shape).first(axis));
    const int64_t inner = element_count(std::span(shape).subspan(axis + 1));
    ops::Slice one;
    one.start = {0, slice->start[axis], 0};
    one.size = {outer, slice->size[axis], inner};
    one.step = {1, slice->step[axis], 1};
    x = patch.add_node(one, {patch.add_reshape(x, {outer, shape[axis], inner})});
    shape[axis] = slice->size[axis];
  }
  ops::Reshape whole;
  whole.shape = shape;
  return patch.yield(whole, {x});
}

Result zero_unused_detections(const View& view, const Node& node, const Limits&) {
  const auto* detections = node.as<ops::Detections>();
  if (!detections || detections->is_per_class || detections->most == 0) return std::nullopt;
  Patch patch(view, node);
  std::vector<TensorType> types;
  for (const ValueId id : node.outputs) types.push_back(view.type(id));
  const std::vector<ValueId> found = patch.add_node_with_outputs(*detections, node.inputs, types);
  const int64_t rows = types[1].elements();
  std::vector<float> boxes(rows);
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t box = row / detections->classes_per_box;
    boxes[row] = static_cast<float>(box);
  }
  ops::Compare less;
  less.kind = ops::Compare::Kind::Less;
  const ValueId is_used =
      patch.add_node(less, {patch.add_constant(Tensor::from_floats({1, rows}, boxes)), found[3]});
  for (size_t i = 0; i < 3; ++i) {
    const ValueId mask = i == 0 ? patch.add_reshape(is_used, {1, rows, 1}) : is_used;
    patch.yield(ops::Select{}, {mask, found[i], add_filled(patch, types[i], 0)});
  }
  return patch.yield(found[3]);
}

}  // namespace tg::legalise
