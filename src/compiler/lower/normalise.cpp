#include "graph/ops/normalise.hpp"

#include <algorithm>

#include "compiler/lower/operators.hpp"

// The steps of ops::IntegerNormalisation, from the kinds of kernel that an integer softmax uses.
namespace tg::compiler {
namespace {

using enum Vector::Kind;
using Steps = ops::IntegerNormalisation;

/// Squares that are summed across pixels are made in this many shares, to spare the memory that all
/// of them would take in 32 bits.
constexpr int64_t kShares = 8;

Finish shifted_by(int shift) { return Finish::scaled({1, shift}); }

/// No unit adds int32 across pixels, so one half is added to the other until one is left.
View sum_by_halves(Emitter& e, View terms) {
  std::vector<View> odd_ones;
  while (terms.shape[1] > 1) {
    const int64_t half = terms.shape[1] / 2;
    if (terms.shape[1] % 2 == 1) odd_ones.push_back(terms.slice(1, 2 * half, 1));
    terms = e.wide(Add, terms.slice(1, 0, half), terms.slice(1, half, half));
  }
  for (const View& odd : odd_ones)
    terms = e.wide(Add, terms, odd.type == DType::I32 ? odd : e.wide(Mul, odd, 1));
  return terms;
}

/// The int32 sums of [outer, count, inner] along its second axis. A row of pixels has `width` of
/// the outer ones.
View sum_along(Emitter& e, const View& terms, int64_t width) {
  const int64_t outer = terms.shape[0];
  const int64_t count = terms.shape[1];
  const int64_t inner = terms.shape[2];
  const auto within_extent = [&](const Shape& shape) {
    return std::ranges::max(shape) <= e.limits.extent;
  };
  if (const Shape pixels{outer / width, width, count}; inner == 1 && within_extent(pixels)) {
    const View sums = e.temporary(DType::I32, {pixels[0], width, 1});
    slide(e, {Matrix::Kind::ChannelSum}, terms.reshaped(pixels), sums);
    return sums.reshaped({outer, 1, 1});
  }
  if (terms.type == DType::I32 || !within_extent(terms.shape) || count > most_sum_taps(e.limits))
    return sum_by_halves(e, terms);
  View sums = e.temporary(DType::I32, {outer, 1, inner});
  slide(e, window_sum(1, count, inner, {}), terms, sums);
  return sums;
}

/// Extends the second of three axes to `length`, which is less than twice what it is.
View with_zeros(Emitter& e, const View& terms, int64_t length) {
  const int64_t count = terms.shape[1];
  View longer = e.temporary(terms.type, {terms.shape[0], length, terms.shape[2]});
  e.binary(Mul, terms, e.constant(terms.type, {}, 1), longer.slice(1, 0, count));
  e.binary(Mul, terms.slice(1, 0, length - count), e.constant(terms.type, {}, 0),
           longer.slice(1, count, length - count));
  return longer;
}

/// Makes the terms of a sum, with the first stage's shift, from a part of the tensor.
using MakeTerms = std::function<View(const View&)>;

/// With the axes kept.
View staged_sum(Emitter& e, const ops::Normalise& op, const Steps::Stages& stages, View x,
                const MakeTerms& make_terms = {}) {
  Shape kept = x.shape;
  for (const int64_t axis : op.axes) kept[axis] = 1;
  const auto [outer, count, inner] = op.parts(x.shape);
  const int64_t width = op.axes[0] > 0 ? x.shape[op.axes[0] - 1] : 1;
  const auto& [first, second] = stages;
  if (first.terms * second.terms > count)
    x = with_zeros(e, x.reshaped({outer, count, inner}), first.terms * second.terms);
  const Shape groups{outer * second.terms, first.terms, inner};
  if (const int64_t share = first.terms / kShares;
      make_terms && inner > 1 && first.terms % kShares == 0) {
    const View all = x.reshaped(groups);
    x = make_terms(all.slice(1, 0, share));
    for (int64_t start = share; start < first.terms; start += share)
      x = e.wide(Add, x, make_terms(all.slice(1, start, share)));
  } else {
    x = (make_terms ? make_terms(x) : x).reshaped(groups);
  }
  if (x.shape[1] > 1) x = sum_along(e, x, width * second.terms);
  if (second.shift > 0 || x.type != DType::I32) x = e.wide(Mul, x, 1, shifted_by(second.shift));
  if (second.terms > 1) x = sum_along(e, x.reshaped({outer, second.terms, inner}), width);
  return x.reshaped(kept);
}

View deviations(Emitter& e, const ops::Normalise& op, const Steps& steps) {
  View x = e.input();
  if (steps.lift > 0) {
    x = e.temporary(DType::I16, x.shape);
    e.copy(e.input(), x, Finish::scaled(to_scale(1 << steps.lift)));
  }
  if (!op.centres) return x;
  const View sums = staged_sum(e, op, steps.sum, x);
  const View means = e.temporary(DType::I16, sums.shape);
  e.rescale_wide(sums, steps.mean_scale, means);
  View centred = e.temporary(DType::I16, x.shape);
  e.binary(Sub, x, means, centred, shifted_by(steps.deviation_shift));
  return centred;
}

}  // namespace

void lower_normalise(Emitter& e) {
  const auto& op = *e.node.as<ops::Normalise>();
  const Steps steps(op, e.input_type(), e.output_type());
  e.method = "with 32-bit sums and a table of inverse roots";
  e.load_numbers({steps.mean_scale.multiplier, steps.epsilon, 1, 2, Steps::kIndexShift, INT16_MIN,
                  steps.output_shift});
  const View d = deviations(e, op, steps);
  const auto squares = [&](const View& part) {
    return e.wide(Mul, part, part, shifted_by(steps.sum_of_squares[0].shift));
  };
  const View power =
      e.wide(Add, staged_sum(e, op, steps.sum_of_squares, d, squares), steps.epsilon);

  const View zeros = e.temporary(DType::I32, power.shape);
  e.unary(LeadingZeros, power, zeros);
  const View half_shifts = e.wide(ShiftRight, e.wide(Sub, zeros, 2), 1, kHalfUp);
  const View mantissas = e.wide(ShiftLeft, power, e.wide(Add, half_shifts, half_shifts));
  const View factors = e.temporary(DType::I16, power.shape);
  e.binary(Add, e.wide(ShiftRight, mantissas, Steps::kIndexShift, kHalfUp), e.number(INT16_MIN),
           factors, e.table16(steps.inverse_roots));
  const View shifts = e.wide(Sub, e.number(steps.output_shift), half_shifts);
  e.binary(ShiftRight, e.wide(Mul, d, factors), shifts, e.output(), kHalfUp);
}

}  // namespace tg::compiler
