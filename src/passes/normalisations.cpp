// Finds normalisations by algebra instead of by patterns, since every exporter and every model's
// author spells them in another way.

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "graph/ops/clamp.hpp"
#include "graph/ops/elements.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/normalise.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/reshape.hpp"
#include "passes/arithmetic.hpp"
#include "passes/rewrites.hpp"

namespace tg::passes {
namespace {

using namespace ops;
using enum Binary::Kind;

/// The nodes that are looked at for one normalisation.
constexpr size_t kMostNodes = 40;
/// A larger guard beside the root is part of the function, which integers then could not follow.
constexpr double kNegligibleNorm = 1.01e-5;

/// A product of powers of x, of mean(x), of mean(x * x), of 1 / sqrt(variance + epsilon), and of
/// constant tensors.
struct Monomial {
  int x = 0;
  int mean = 0;
  int mean_square = 0;
  int inverse_root = 0;
  std::multiset<ValueId> constants;

  auto operator<=>(const Monomial&) const = default;
};

/// Coefficients by monomial. None is zero.
using Polynomial = std::map<Monomial, double>;
using Formula = std::optional<Polynomial>;

bool has_constant(const Polynomial::value_type& term) { return !term.first.constants.empty(); }

Polynomial number(double value) { return value == 0 ? Polynomial() : Polynomial{{{}, value}}; }

double coefficient(const Polynomial& polynomial, const Monomial& monomial) {
  const auto found = polynomial.find(monomial);
  return found == polynomial.end() ? 0 : found->second;
}

void add_term(Polynomial& sum, const Monomial& monomial, double factor) {
  // Constants have been rounded to float32, so terms that cancel leave a trace.
  if (std::abs(sum[monomial] += factor) <= 1e-6 * std::abs(factor)) sum.erase(monomial);
}

Formula plus(Formula a, const Formula& b, double sign = 1) {
  if (!a || !b) return std::nullopt;
  for (const auto& [monomial, factor] : *b) add_term(*a, monomial, sign * factor);
  return a;
}

Formula times(const Formula& a, const Formula& b) {
  if (!a || !b || a->size() * b->size() > kMostNodes) return std::nullopt;
  Polynomial product;
  for (const auto& [one, factor] : *a) {
    for (const auto& [other, other_factor] : *b) {
      Monomial both{one.x + other.x, one.mean + other.mean, one.mean_square + other.mean_square,
                    one.inverse_root + other.inverse_root, one.constants};
      both.constants.insert(other.constants.begin(), other.constants.end());
      const int degree = both.x + both.mean + both.mean_square + std::abs(both.inverse_root);
      if (degree > 2 || both.constants.size() > 1) return std::nullopt;
      add_term(product, both, factor * other_factor);
    }
  }
  return product;
}

/// One or more sums and means in a row, as `factor` times a mean.
struct Averaging {
  ValueId operand;
  std::set<int64_t> axes;
  double factor = 1;
};

std::optional<Averaging> as_averaging(const View& view, const Node* node) {
  std::optional<Averaging> all;
  for (; node && node->as<Reduce>(); node = view.producer(all->operand)) {
    const Reduce& op = *node->as<Reduce>();
    if (op.kind != Reduce::Kind::Mean && op.kind != Reduce::Kind::Sum) break;
    const Shape& shape = view.type(node->inputs[0]).shape;
    Averaging more{node->inputs[0], {}, all ? all->factor : 1};
    for (int64_t axis = 0, later_axis = 0; axis < std::ssize(shape); ++axis) {
      const bool is_reduced = std::ranges::count(op.axes, axis) > 0;
      if (is_reduced && op.kind == Reduce::Kind::Sum)
        more.factor *= static_cast<double>(shape[axis]);
      if (shape[axis] > 1 && (is_reduced || (all && all->axes.contains(later_axis))))
        more.axes.insert(axis);
      later_axis += !is_reduced || op.keep_axes;
    }
    all = std::move(more);
  }
  return all;
}

/// Says values as polynomials in x and its statistics over some axes.
class Algebra {
 public:
  Algebra(const View& view, ValueId x, std::set<int64_t> axes)
      : view_(view), x_(x), shape_(view.type(x).shape), axes_(std::move(axes)) {
    for (int64_t axis = 0; axis < std::ssize(shape_); ++axis)
      statistics_ *= axes_.contains(axis) ? 1 : shape_[axis];
  }

  /// Without any bounds that a Binary has.
  Formula unbounded(const Node& node) {
    if (std::ranges::count(members, &node) == 0) members.push_back(&node);
    if (members.size() > kMostNodes || node.outputs.size() != 1) return std::nullopt;
    const bool gives_statistics = view_.type(node.outputs[0]).elements() == statistics_;
    if (node.as<Reduce>()) return mean(as_averaging(view_, &node));
    if (node.as<Reshape>()) {
      const Formula formula = gives_statistics ? of(node.inputs[0]) : std::nullopt;
      return formula && std::ranges::none_of(*formula, has_constant) ? formula : std::nullopt;
    }
    // Among themselves, statistics may have any shape.
    const auto is_tensor = [&](ValueId id) {
      return view_.is_constant(id) && !scalar_of(view_, id);
    };
    if ((!gives_statistics || std::ranges::any_of(node.inputs, is_tensor)) &&
        !std::ranges::all_of(node.inputs,
                             [&](ValueId id) { return view_.is_constant(id) || lines_up(id); }))
      return std::nullopt;
    if (const auto* op = node.as<Binary>()) return binary(op->kind, node);
    if (const auto* op = node.as<Clamp>()) return at_least(of(node.inputs[0]), op->bounds);
    // This is how a tensor is broadcast.
    if (const auto* op = node.as<Gather>(); op && view_.type(node.inputs[0]).shape[op->axis] == 1)
      return view_.type(node.inputs[1]).rank() == 1 ? of(node.inputs[0]) : std::nullopt;
    const auto* op = node.as<Unary>();
    if (op && op->kind == Unary::Kind::Neg) return times(of(node.inputs[0]), number(-1));
    if (op && op->kind == Unary::Kind::Sqrt) return root(of(node.inputs[0]));
    if (op && op->kind == Unary::Kind::Rsqrt) return inverse(root(of(node.inputs[0])));
    return std::nullopt;
  }

  /// What the root has shown.
  Normalise found;
  std::vector<const Node*> members;

 private:
  Formula of(ValueId id) {
    if (id == x_) return Polynomial{{{.x = 1}, 1}};
    if (const std::optional<double> value = scalar_of(view_, id)) return number(*value);
    if (view_.is_constant(id)) return Polynomial{{{.constants = {id}}, 1}};
    if (const auto known = known_.find(id); known != known_.end()) return known->second;
    const Node* node = view_.producer(id);
    const Formula formula = node ? unbounded(*node) : std::nullopt;
    const auto* op = node ? node->as<Binary>() : nullptr;
    return known_[id] = op && !op->bounds.is_open() ? at_least(formula, op->bounds) : formula;
  }

  /// Whether broadcasting brings each statistic to the elements that it was taken from.
  bool lines_up(ValueId id) const {
    Shape shape = view_.type(id).shape;
    if (shape.size() > shape_.size()) return false;
    shape.insert(shape.begin(), shape_.size() - shape.size(), 1);
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if (shape[axis] != shape_[axis] && (shape[axis] != 1 || !axes_.contains(axis))) return false;
    }
    return true;
  }

  Formula square(ValueId id) {
    const Node* magnitude = made_by(view_, id, Unary::Kind::Abs);
    if (magnitude && id != x_) id = members.emplace_back(magnitude)->inputs[0];
    return times(of(id), of(id));
  }

  Formula binary(Binary::Kind kind, const Node& node) {
    const ValueId a = node.inputs[0];
    const ValueId b = node.inputs[1];
    const std::optional<double> scalar = scalar_of(view_, b);
    if (kind == Add || kind == Sub) return plus(of(a), of(b), kind == Add ? 1 : -1);
    if ((kind == Mul && a == b) || (kind == Pow && scalar == 2)) return square(a);
    if (kind == Mul) return times(of(a), of(b));
    if (kind == Div) return times(of(a), inverse(of(b)));
    if (kind == Pow && scalar == 0.5) return root(of(a));
    if (kind == Pow && scalar == -0.5) return inverse(root(of(a)));
    if (kind == Pow && scalar == -1) return inverse(of(a));
    if (kind == Max && scalar) return at_least(of(a), {static_cast<float>(*scalar)});
    if (const std::optional<double> first = scalar_of(view_, a); kind == Max && first)
      return at_least(of(b), {static_cast<float>(*first)});
    if (kind == Min && scalar > 0)
      return inverse(at_least(inverse(of(a)), {static_cast<float>(1 / *scalar)}));
    if (kind != SquaredDifference) return std::nullopt;
    const Formula difference = plus(of(a), of(b), -1);
    return times(difference, difference);
  }

  Formula mean(const std::optional<Averaging>& averaging) {
    if (!averaging || averaging->axes != axes_ || view_.type(averaging->operand).shape != shape_)
      return std::nullopt;
    const Formula terms = of(averaging->operand);
    if (!terms || std::ranges::any_of(*terms, has_constant)) return std::nullopt;
    Polynomial result;
    for (const auto& [term, factor] : *terms) {
      add_term(result,
               {0, term.mean + (term.x == 1), term.mean_square + (term.x == 2), term.inverse_root},
               factor * averaging->factor);
    }
    return result;
  }

  /// Takes a negligible lower bound on the root or on the variance.
  Formula at_least(const Formula& formula, const Bounds& bounds) {
    if (!formula || bounds != Bounds{bounds.min} || bounds.min < 0) return std::nullopt;
    const double of_root = formula->size() == 1 ? coefficient(*formula, {.inverse_root = -1}) : 0;
    const double of_variance = variance_in(*formula).value_or(0);
    const double least = of_root > 0 ? bounds.min : std::sqrt(bounds.min);
    if ((of_root <= 0 && of_variance == 0) || least > kNegligibleNorm) return std::nullopt;
    found.least_root = static_cast<float>(least / (of_root > 0 ? of_root : std::sqrt(of_variance)));
    return formula;
  }

  /// The c of c * variance + e, where c > 0 and e >= 0. The variance may be about zero.
  static std::optional<double> variance_in(Polynomial polynomial) {
    const double factor = coefficient(polynomial, {.mean_square = 1});
    if (factor <= 0 || coefficient(polynomial, {}) < 0) return std::nullopt;
    if (polynomial.contains({.mean = 2})) add_term(polynomial, {.mean = 2}, factor);
    polynomial.erase(Monomial{});
    return polynomial.size() == 1 ? std::optional(factor) : std::nullopt;
  }

  Formula root(const Formula& formula) {
    const std::optional<double> factor = formula ? variance_in(*formula) : std::nullopt;
    if (!factor || std::exchange(has_root_, true)) return std::nullopt;
    found.centres = formula->contains({.mean = 2});
    found.epsilon = static_cast<float>(coefficient(*formula, {}) / *factor);
    return Polynomial{{{.inverse_root = -1}, std::sqrt(*factor)}};
  }

  /// Inverts a number, the inverse root, or the root with any negligible term beside it.
  Formula inverse(const Formula& formula) {
    if (!formula) return std::nullopt;
    const double guard = coefficient(*formula, {});
    const double factor = coefficient(*formula, {.inverse_root = -1});
    if (formula->size() == 1 && guard != 0) return number(1 / guard);
    if (const double of_inverse = coefficient(*formula, {.inverse_root = 1});
        of_inverse > 0 && formula->size() == 1)
      return Polynomial{{{.inverse_root = -1}, 1 / of_inverse}};
    if (factor <= 0 || formula->size() != (guard == 0 ? 1 : 2) || guard < 0 ||
        guard > kNegligibleNorm)
      return std::nullopt;
    found.root_offset += static_cast<float>(guard / factor);
    return Polynomial{{{.inverse_root = 1}, 1 / factor}};
  }

  const View& view_;
  ValueId x_;
  Shape shape_;
  std::set<int64_t> axes_;
  int64_t statistics_ = 1;
  std::map<ValueId, Formula> known_;
  bool has_root_ = false;
};

/// The sums and means that elementwise nodes lead from to `node`.
std::vector<Averaging> averagings_before(const View& view, const Node& node) {
  std::vector<Averaging> all;
  std::vector<const Node*> reached{&node};
  for (size_t i = 0; i < std::min(reached.size(), kMostNodes); ++i) {
    for (const ValueId id : reached[i]->inputs) {
      const Node* maker = view.producer(id);
      if (!maker || std::ranges::count(reached, maker) > 0) continue;
      if (std::optional<Averaging> averaging = as_averaging(view, maker))
        all.push_back(std::move(*averaging));
      if (maker->as<Binary>() || maker->as<Unary>() || maker->as<Clamp>() || maker->as<Reshape>() ||
          maker->as<Gather>())
        reached.push_back(maker);
    }
  }
  return all;
}

/// What may be normalised, if `id` holds its squares or those of its deviations.
std::vector<ValueId> candidates_under(const View& view, ValueId id) {
  const Node* square = view.producer_of_kind<Binary>(id);
  if (!square) return {};
  ValueId base = square->inputs[0];
  if (const Node* magnitude = made_by(view, base, Unary::Kind::Abs)) base = magnitude->inputs[0];
  const Node* difference = made_by(view, base, Sub);
  return {difference ? difference->inputs[0] : base, base, square->inputs[1]};
}

ValueId add_normalise(Patch& patch, Normalise op, ValueId x, const std::set<int64_t>& axes) {
  const Shape shape = patch.type(x).shape;
  // Other axes that lie between them move to the front of them.
  Shape order = progression<Shape>(std::ssize(shape), 0, 1);
  const auto end = order.begin() + *axes.rbegin() + 1;
  const auto first = std::stable_partition(order.begin() + *axes.begin(), end, [&](int64_t axis) {
    return !axes.contains(axis) && shape[axis] > 1;
  });
  op.axes = progression<Shape>(end - first, first - order.begin(), 1);
  if (std::ranges::is_sorted(order)) return patch.add_node(op, {x});
  Shape back(order.size());
  for (int64_t axis = 0; axis < std::ssize(order); ++axis) back[order[axis]] = axis;
  return patch.add_transpose(patch.add_node(op, {patch.add_transpose(x, order)}), back);
}

/// If the node gives scale * Normalise(x) + shift, with constants for those two.
std::optional<Patch> as_normalisation_of(const View& view, const Node& node, ValueId x,
                                         const std::set<int64_t>& axes) {
  Algebra algebra(view, x, axes);
  // An activation may have been folded into the node.
  const Bounds& activation = node.as<Binary>()->bounds;
  Formula rest = algebra.unbounded(node);
  // The term with x sorts last.
  if (!rest || rest->empty()) return std::nullopt;
  const auto [main, gain] = *rest->rbegin();
  Normalise op = algebra.found;
  op.gain = static_cast<float>(gain);
  if (main != Monomial{1, 0, 0, 1, main.constants} || !std::isnormal(op.gain) || gain < 0 ||
      !std::isfinite(op.epsilon + op.root_offset + op.least_root))
    return std::nullopt;
  rest->erase(main);
  if (op.centres) add_term(*rest, {0, 1, 0, 1, main.constants}, gain);
  const auto is_shift = [](const auto& term) {
    return term.first == Monomial{.constants = term.first.constants};
  };
  if (!std::ranges::all_of(*rest, is_shift)) return std::nullopt;

  Patch patch(view, node);
  for (const Node* member : algebra.members) {
    for (const std::string& layer : member->sources) {
      if (std::ranges::count(patch.sources, layer) == 0) patch.sources.push_back(layer);
    }
  }
  ValueId result = add_normalise(patch, op, x, axes);
  for (const ValueId scale : main.constants) result = add_binary(patch, Mul, result, scale);
  for (const auto& [term, factor] : *rest) {
    if (!term.constants.empty() && factor != 1) return std::nullopt;
    result = term.constants.empty() ? add_with_scalar(patch, Add, result, factor)
                                    : add_binary(patch, Add, result, *term.constants.begin());
  }
  if (activation.is_open()) return patch.yield(result);
  if (const auto* last = patch.nodes.back().as<Binary>()) {
    auto bounded = std::make_shared<Binary>(*last);
    bounded->bounds = activation;
    patch.nodes.back().op = std::move(bounded);
    return patch.yield(result);
  }
  Clamp clamp;
  clamp.bounds = activation;
  return patch.yield(clamp, {result});
}

}  // namespace

std::optional<Patch> squared_length_as_sum(const View& view, const Node& node) {
  if (!node.as<MatMul>()) return std::nullopt;
  const Node* row = view.producer_of_kind<Reshape>(node.inputs[0]);
  const Node* column = view.producer_of_kind<Reshape>(node.inputs[1]);
  if (!row || !column || row->inputs != column->inputs) return std::nullopt;
  const ValueId x = row->inputs[0];
  const TensorType& type = view.type(x);
  const Shape& result = view.type(node.outputs[0]).shape;
  if (type.dtype != DType::F32 || type.rank() == 0 || result.back() * result.end()[-2] != 1 ||
      view.type(node.inputs[0]).shape.back() != type.shape.back() ||
      element_count(result) * type.shape.back() != type.elements())
    return std::nullopt;
  Reduce sum;
  sum.kind = Reduce::Kind::Sum;
  sum.axes = {type.rank() - 1};
  Patch patch(view, node);
  return patch.yield(
      patch.add_reshape(patch.add_node(sum, {add_binary(patch, Mul, x, x)}), result));
}

std::optional<Patch> recognise_normalisation(const View& view, const Node& node) {
  if (!node.as<Binary>() || view.type(node.outputs[0]).dtype != DType::F32) return std::nullopt;
  for (const Averaging& averaging : averagings_before(view, node)) {
    for (const ValueId x : candidates_under(view, averaging.operand)) {
      if (averaging.axes.empty() || view.type(x) != view.type(node.outputs[0]) ||
          view.type(x).shape != view.type(averaging.operand).shape)
        continue;
      if (std::optional<Patch> patch = as_normalisation_of(view, node, x, averaging.axes))
        return patch;
    }
  }
  return std::nullopt;
}

}  // namespace tg::passes
