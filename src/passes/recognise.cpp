// Rewrites that find functions which an exporter has spelled out.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "graph/ops/attention.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/layer_norm.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/select.hpp"
#include "graph/ops/softmax.hpp"
#include "passes/arithmetic.hpp"
#include "passes/rewrites.hpp"

namespace tg::passes {
namespace {

using namespace ops;
using enum Binary::Kind;
using Function = Unary::Kind;

/// Exporters write constants to between five digits and all of them.
bool is_about(double value, double wanted) {
  return std::abs(value - wanted) <= 2e-5 * std::abs(wanted);
}

/// A value as coefficient * factors, however the multiplications are grouped.
struct Product {
  double coefficient = 1;
  std::vector<ValueId> factors;

  bool is(double wanted, const std::vector<ValueId>& others) const {
    return is_about(coefficient, wanted) && factors == others;
  }
};

/// Takes products apart, down to `atom` or to what is no product.
class Factoriser {
 public:
  Factoriser(const View& view, std::optional<ValueId> atom) : view_(view), atom_(atom) {}

  Product of(ValueId id) && {
    add(id);
    return std::move(product_);
  }
  /// Empty unless the node multiplies.
  Product of(const Node& node) && {
    take_apart(node);
    return std::move(product_);
  }

 private:
  void add(ValueId id) {
    // Without an atom to stop at, a value that others read too is one.
    const Node* node = id == atom_ ? nullptr
                       : atom_     ? view_.producer(id)
                                   : view_.private_producer(id);
    if (const auto number = scalar_of(view_, id)) {
      product_.coefficient *= *number;
    } else if (!node || --budget_ < 0 || !take_apart(*node)) {
      product_.factors.push_back(id);
    }
  }

  bool take_apart(const Node& node) {
    const auto* op = node.as<Binary>();
    if (!op || !op->bounds.is_open()) return false;
    const std::optional<double> number = scalar_of(view_, node.inputs[1]);
    if (op->kind == Mul) {
      for (const ValueId id : node.inputs) add(id);
    } else if (op->kind == Div && number) {
      add(node.inputs[0]);
      product_.coefficient /= *number;
    } else if (op->kind == Pow && (number == 2 || number == 3)) {
      for (int i = 0; i < *number; ++i) add(node.inputs[0]);
    } else {
      return false;
    }
    return true;
  }

  const View& view_;
  std::optional<ValueId> atom_;
  Product product_;
  int budget_ = 8;
};

/// The other operand of an Add of which `matches` takes one.
template <class Matches>
std::optional<ValueId> other_term(const Node* sum, const Matches& matches) {
  for (size_t i = 0; sum && i < 2; ++i) {
    if (matches(sum->inputs[i])) return sum->inputs[1 - i];
  }
  return std::nullopt;
}

/// The argument of f, if `id` is 1 + f(argument).
std::optional<ValueId> inside_one_plus(const View& view, ValueId id, Function f) {
  const auto term = other_term(made_by(view, id, Add),
                               [&](ValueId other) { return scalar_of(view, other) == 1; });
  const Node* function = term ? made_by(view, *term, f) : nullptr;
  return function ? std::optional(function->inputs[0]) : std::nullopt;
}

bool is_gelu_polynomial(const View& view, ValueId id, ValueId x) {
  const Product outer = Factoriser(view, x).of(id);
  if (!is_about(outer.coefficient, std::sqrt(2 / std::numbers::pi)) || outer.factors.size() != 1)
    return false;
  const auto cubic =
      other_term(made_by(view, outer.factors[0], Add), [&](ValueId other) { return other == x; });
  return cubic && Factoriser(view, x).of(*cubic).is(0.044715, {x, x, x});
}

/// Whether `id` is clamp(x + 3, 0, 6), in one node or two.
bool is_shifted_relu6(const View& view, ValueId id, ValueId x) {
  const Node* node = view.producer(id);
  if (!node) return false;
  const auto* clamp = node->as<Clamp>();
  const Node* sum = clamp ? made_by(view, node->inputs[0], Add) : node;
  if (!sum || !sum->as<Binary>() || sum->as<Binary>()->kind != Add) return false;
  return (clamp ? clamp->bounds : sum->as<Binary>()->bounds) == Bounds{0, 6} &&
         other_term(sum, [&](ValueId other) { return scalar_of(view, other) == 3; }) == x;
}

/// The function that coefficient * x * gate is.
std::optional<Function> gated_function(const View& view, double coefficient, ValueId x,
                                       ValueId gate) {
  if (is_about(coefficient, 0.5)) {
    const auto erf = inside_one_plus(view, gate, Function::Erf);
    if (erf && Factoriser(view, x).of(*erf).is(1 / std::numbers::sqrt2, {x})) return Function::Gelu;
    const auto tanh = inside_one_plus(view, gate, Function::Tanh);
    if (tanh && is_gelu_polynomial(view, *tanh, x)) return Function::GeluTanh;
  }
  if (is_about(coefficient, 1.0 / 6) && is_shifted_relu6(view, gate, x)) return Function::HardSwish;
  const Node* node = view.producer_of_kind<Unary>(gate);
  if (coefficient != 1 || !node || node->inputs[0] != x) return std::nullopt;
  const Unary& op = *node->as<Unary>();
  if (op.kind == Function::Sigmoid) return Function::Silu;
  if (op.kind == Function::HardSigmoid && is_about(op.alpha, 1.0 / 6) && op.beta == 0.5F)
    return Function::HardSwish;
  return std::nullopt;
}

/// The operand of `id`, if that is a mean over the last axis which keeps the axis.
std::optional<ValueId> inside_row_mean(const View& view, ValueId id) {
  const Node* node = view.producer_of_kind<Reduce>(id);
  const auto* op = node ? node->as<Reduce>() : nullptr;
  const bool matches = op && op->kind == Reduce::Kind::Mean && op->keep_axes &&
                       op->axes == Shape{view.type(id).rank() - 1};
  return matches ? std::optional(node->inputs[0]) : std::nullopt;
}

/// For a / sqrt(b), a * rsqrt(b) or a * (1 / sqrt(b)): a and b.
std::optional<std::pair<ValueId, ValueId>> over_root(const View& view, const Node& node) {
  const Binary::Kind kind = node.as<Binary>()->kind;
  for (size_t i = 0; i < (kind == Mul ? 2 : kind == Div ? 1 : 0); ++i) {
    const ValueId other = node.inputs[1 - i];
    const Node* root = made_by(view, other, kind == Div ? Function::Sqrt : Function::Rsqrt);
    const Node* inverse = kind == Mul ? made_by(view, other, Div) : nullptr;
    if (inverse && scalar_of(view, inverse->inputs[0]) == 1)
      root = made_by(view, inverse->inputs[1], Function::Sqrt);
    if (root) return std::pair(node.inputs[i], root->inputs[0]);
  }
  return std::nullopt;
}

bool is_plain_float_binary(const View& view, const Node& node) {
  return node.as<Binary>() && node.as<Binary>()->bounds.is_open() &&
         is_float(view.type(node.outputs[0]).dtype);
}

}  // namespace

std::optional<Patch> recognise_activation(const View& view, const Node& node) {
  if (!is_plain_float_binary(view, node)) return std::nullopt;
  const auto [coefficient, factors] = Factoriser(view, std::nullopt).of(node);
  for (size_t i = 0; factors.size() == 2 && i < 2; ++i) {
    const std::optional<Function> function =
        gated_function(view, coefficient, factors[i], factors[1 - i]);
    if (!function || view.type(factors[i]) != view.type(node.outputs[0])) continue;
    Patch patch(view, node);
    return patch.yield(add_unary(patch, *function, factors[i]));
  }
  return std::nullopt;
}

std::optional<Patch> recognise_layer_norm(const View& view, const Node& node) {
  const auto quotient = is_plain_float_binary(view, node) ? over_root(view, node) : std::nullopt;
  const Node* centred = quotient ? made_by(view, quotient->first, Sub) : nullptr;
  if (!centred || inside_row_mean(view, centred->inputs[1]) != centred->inputs[0])
    return std::nullopt;
  const auto is_variance = [&](ValueId id) {
    const std::optional<ValueId> squares = inside_row_mean(view, id);
    if (!squares) return false;
    const Node* difference = made_by(view, *squares, SquaredDifference);
    return difference ? difference->inputs == centred->inputs
                      : Factoriser(view, quotient->first)
                            .of(*squares)
                            .is(1, {quotient->first, quotient->first});
  };
  const auto term = other_term(made_by(view, quotient->second, Add), is_variance);
  const std::optional<double> epsilon = term ? scalar_of(view, *term) : std::nullopt;
  const TensorType& type = view.type(centred->inputs[0]);
  if (!epsilon || type != view.type(node.outputs[0])) return std::nullopt;
  LayerNorm op;
  op.epsilon = static_cast<float>(*epsilon);
  Patch patch(view, node);
  const TensorType row = type.with_shape({type.shape.back()});
  return patch.yield(op,
                     {centred->inputs[0], add_filled(patch, row, 1), add_filled(patch, row, 0)});
}

std::optional<Patch> constant_mask_as_sum(const View& view, const Node& node) {
  // The softmax gives such a logit nothing, with or without a score added to it.
  constexpr double kHidden = -1e9;
  const auto* softmax = node.as<Softmax>();
  const Node* choice =
      softmax && softmax->beta >= 1 ? view.private_producer(node.inputs[0]) : nullptr;
  if (!choice || !choice->as<Select>() || !view.is_constant(choice->inputs[0])) return std::nullopt;
  for (const bool hides_where_true : {true, false}) {
    const std::optional<double> fill = scalar_of(view, choice->inputs[hides_where_true ? 1 : 2]);
    const ValueId scores = choice->inputs[hides_where_true ? 2 : 1];
    const Tensor condition = view.value(choice->inputs[0]).constant();
    const Shape& shape = condition.type.shape;
    if (!fill || !(*fill <= kHidden) || shape.empty() || view.type(scores).dtype != DType::F32 ||
        view.type(scores) != view.type(node.inputs[0]))
      continue;
    std::vector<float> terms;
    for (const int64_t holds : condition.ints())
      terms.push_back((holds != 0) == hides_where_true ? static_cast<float>(*fill) : 0);
    // In a row that is all hidden, the scores would count again.
    for (auto row = terms.begin(); row != terms.end(); row += shape.back()) {
      if (std::count(row, row + shape.back(), 0.0F) == 0) return std::nullopt;
    }
    Patch patch(view, node);
    patch.merge_sources(*choice);
    const ValueId mask = patch.add_constant(Tensor::from_floats(shape, terms));
    return patch.yield(*softmax, {add_binary(patch, Add, scores, mask)});
  }
  return std::nullopt;
}

std::optional<Patch> recognise_attention(const View& view, const Node& node) {
  const Node* softmax = node.as<MatMul>() ? view.private_producer(node.inputs[0]) : nullptr;
  if (!softmax || !softmax->as<Softmax>() || softmax->as<Softmax>()->beta != 1) return std::nullopt;
  const ValueId logits = softmax->inputs[0];
  const Node* masking = view.use_count(logits) == 1 ? made_by(view, logits, Add) : nullptr;
  for (size_t i = 0; i < (masking ? 2 : 1); ++i) {
    const auto [scale, factors] =
        Factoriser(view, std::nullopt).of(masking ? masking->inputs[i] : logits);
    const Node* scores = factors.size() == 1 ? view.private_producer(factors[0]) : nullptr;
    if (!scores || !scores->as<MatMul>() || view.type(factors[0]) != view.type(logits)) continue;
    std::vector<ValueId> operands{scores->inputs[0], scores->inputs[1], node.inputs[1]};
    if (masking) operands.push_back(masking->inputs[1 - i]);
    std::vector<TensorType> types;
    for (const ValueId id : operands) types.push_back(view.type(id));
    Attention op;
    op.scale = static_cast<float>(scale);
    if (op.obstacle(types, {&view.type(node.outputs[0]), 1})) continue;
    Patch patch(view, node);
    patch.merge_sources(*softmax);
    return patch.yield(op, operands);
  }
  return std::nullopt;
}

}  // namespace tg::passes
