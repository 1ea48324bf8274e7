// The inverse trigonometric and the hyperbolic functions, from operators that TFLite Micro has.

#include <numbers>

#include "graph/ops/select.hpp"
#include "legalise/host/rewrites.hpp"
#include "passes/arithmetic.hpp"

namespace tg::legalise {
namespace {

using enum ops::Binary::Kind;
using enum ops::Unary::Kind;

/// Each function adds the nodes for its float32 argument. The nodes are added one statement at a
/// time, so that their order is the same with every compiler.
class Formulas {
 public:
  explicit Formulas(Patch& patch) : patch_(patch) {}

  /// Formula 4.4.49 of Abramowitz and Stegun, which is within 2e-8 from -1 to 1.
  ValueId atan(ValueId x) {
    const ValueId is_small = is_within(x, 1);
    const ValueId near = odd_series(select(is_small, x, reciprocal(x)),
                                    {0.0028662257, -0.0161657367, 0.0429096138, -0.0752896400,
                                     0.1065626393, -0.1420889944, 0.1999355085, -0.3333314528});
    const ValueId right_angle = with(Mul, unit(x), std::numbers::pi / 2);
    return select(is_small, near, two(Sub, right_angle, near));
  }

  ValueId asin(ValueId x) {
    const auto [below, above] = from_one(x);
    return atan(two(Div, x, one(Sqrt, two(Mul, below, above))));
  }

  ValueId acos(ValueId x) {
    const auto [below, above] = from_one(x);
    return with(Mul, atan(one(Sqrt, two(Div, below, above))), 2);
  }

  /// Halving within the exponent keeps the results that only just fit.
  ValueId cosh(ValueId x) {
    const ValueId half = one(Exp, with(Sub, one(Abs, x), std::numbers::ln2));
    return two(Add, half, with(Mul, reciprocal(half), 0.25));
  }

  /// A difference of exponentials would lose the small results.
  ValueId sinh(ValueId x) {
    const ValueId ratio = one(Tanh, x);
    return two(Mul, ratio, cosh(x));
  }

  ValueId asinh(ValueId x) {
    const ValueId size = one(Abs, x);
    const ValueId inverse = reciprocal(size);
    const ValueId magnitude = log_of_sum(size, with(Add, two(Mul, inverse, inverse), 1));
    const ValueId far = two(Mul, magnitude, unit(with(Mul, x, 1 / kSeriesEnd)));
    return series_or(far, x, {-15.0 / 336, 3.0 / 40, -1.0 / 6});
  }

  ValueId acosh(ValueId x) {
    const ValueId inverse = reciprocal(x);
    const ValueId below = quotient_below_one(x);
    return log_of_sum(x, two(Mul, with(Add, inverse, 1), below));
  }

  ValueId atanh(ValueId x) {
    const auto [below, above] = from_one(x);
    const ValueId first = one(Log, one(Sqrt, above));
    return series_or(two(Sub, first, one(Log, one(Sqrt, below))), x, {1.0 / 7, 1.0 / 5, 1.0 / 3});
  }

 private:
  /// Below this a logarithm loses digits, and four terms of Taylor's series are enough.
  static constexpr double kSeriesEnd = 0.125;

  ValueId one(ops::Unary::Kind kind, ValueId x) { return passes::add_unary(patch_, kind, x); }
  ValueId two(ops::Binary::Kind kind, ValueId a, ValueId b) {
    return passes::add_binary(patch_, kind, a, b);
  }
  ValueId with(ops::Binary::Kind kind, ValueId x, double number) {
    return passes::add_with_scalar(patch_, kind, x, number);
  }
  ValueId reciprocal(ValueId x) { return two(Div, passes::add_filled(patch_, {DType::F32}, 1), x); }
  ValueId select(ValueId condition, ValueId a, ValueId b) {
    return patch_.add_node(ops::Select{}, {condition, a, b});
  }
  ValueId is_within(ValueId x, double size) {
    return add_comparison(patch_, ops::Compare::Kind::LessEqual, one(Abs, x), size);
  }
  /// The sign of a number outside -1 to 1.
  ValueId unit(ValueId x) { return with(Min, with(Max, x, -1), 1); }
  /// 1 - x and 1 + x.
  std::pair<ValueId, ValueId> from_one(ValueId x) {
    return {with(Add, one(Neg, x), 1), with(Add, x, 1)};
  }
  /// 1 - 1 / x, with all its digits near 1.
  ValueId quotient_below_one(ValueId x) {
    const ValueId finite = with(Min, x, 1e30);
    return two(Div, with(Sub, finite, 1), finite);
  }
  /// log(x + x * sqrt(share)), which does not overflow.
  ValueId log_of_sum(ValueId x, ValueId share) {
    const ValueId rest = one(Log, with(Add, one(Sqrt, share), 1));
    return two(Add, one(Log, x), rest);
  }
  /// x + ... + factors[1] x^(n - 2) + factors[0] x^n, by Horner's rule.
  ValueId odd_series(ValueId x, const std::vector<double>& factors) {
    const ValueId square = two(Mul, x, x);
    ValueId sum = with(Mul, square, factors[0]);
    for (const double factor : std::span(factors).subspan(1))
      sum = two(Mul, with(Add, sum, factor), square);
    return two(Mul, with(Add, sum, 1), x);
  }
  ValueId series_or(ValueId far, ValueId x, const std::vector<double>& factors) {
    const ValueId near = odd_series(x, factors);
    return select(is_within(x, kSeriesEnd), near, far);
  }

  Patch& patch_;
};

constexpr std::pair<ops::Unary::Kind, ValueId (Formulas::*)(ValueId)> kFormulas[] = {
    {Asin, &Formulas::asin},   {Acos, &Formulas::acos},   {Atan, &Formulas::atan},
    {Sinh, &Formulas::sinh},   {Cosh, &Formulas::cosh},   {Asinh, &Formulas::asinh},
    {Acosh, &Formulas::acosh}, {Atanh, &Formulas::atanh},
};

}  // namespace

Result trigonometry_from_formula(const View& view, const Node& node) {
  for (const auto& [kind, formula] : kFormulas) {
    if (node.as<ops::Unary>()->kind != kind) continue;
    Patch patch(view, node);
    Formulas formulas(patch);
    return patch.yield((formulas.*formula)(node.inputs[0]));
  }
  return std::nullopt;
}

}  // namespace tg::legalise
