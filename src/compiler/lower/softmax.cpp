#include "graph/ops/softmax.hpp"

#include <algorithm>

#include "compiler/lower/operators.hpp"

// The integer softmax of ops::Softmax, step by step. Tensors are [1, rows, classes], or [1, rows,
// 1] for what a row has one of.
namespace tg::compiler {
namespace {

using enum Vector::Kind;

/// The product of two fractions of 31 bits.
const Finish kHighHalf = Finish::scaled({1, 31});

/// These three constants are in Q2.29.
constexpr int64_t kOne = int64_t{1} << 29;
/// The line 48/17 - 32/17 * x is the best first guess at 1 / x.
const int64_t kGuessSlope = divide_half_away(-32 * kOne, 17);
const int64_t kGuessOffset = divide_half_away(48 * kOne, 17);

View leading_zeros(Emitter& e, const View& in) {
  View zeros = e.temporary(DType::I32, in.shape);
  e.unary(LeadingZeros, in, zeros);
  return zeros;
}

/// 1 / (2 * half) in Q1.30, for `half` from 0.5 to 1 in Q0.31, by Newton's method in Q2.29.
View reciprocal_of_double(Emitter& e, const View& half) {
  constexpr int kIterations = 3;
  View estimate = e.wide(Add, e.wide(Mul, half, kGuessSlope, kHighHalf), kGuessOffset);
  for (int i = 0; i < kIterations; ++i) {
    const View error = e.wide(Sub, e.number(kOne), e.wide(Mul, half, estimate, kHighHalf));
    estimate = e.wide(Add, estimate, e.wide(Mul, e.wide(Mul, estimate, error, kHighHalf), 4));
  }
  return estimate;
}

/// The operator doubles a reciprocal into Q0.31, where 1 saturates. Each exponential above a half
/// then gives a product that is less by one, which shows only if `least_shift` rounds it at a tie.
bool shows_saturation(const ops::ExpTable& table, int64_t least_shift) {
  return std::ranges::any_of(table, [&](int64_t entry) {
    return entry > 2 * kOne && entry % (int64_t{1} << (least_shift - 1)) == 0;
  });
}

/// The products in Q0.31, as the operator has them wherever that can show.
View times_reciprocals(Emitter& e, const View& exps, const View& reciprocals, bool saturates) {
  if (!saturates) return e.wide(Mul, exps, reciprocals, Finish::scaled({1, 30}));
  // What an overflow does is unknown.
  const View is_one = e.wide(ShiftRight, reciprocals, 31, kHalfUp);
  return e.wide(Mul, exps, e.wide(Add, e.wide(Sub, reciprocals, is_one), reciprocals), kHighHalf);
}

void softmax8(Emitter& e, float beta, const View& in, const View& out) {
  constexpr int kSumIntegerBits = 12;
  const int64_t most_shift = kSumIntegerBits + 31 - 8 * byte_width(out.type);
  e.load_numbers({kSumIntegerBits, 1, kGuessSlope, kGuessOffset, kOne, 4, most_shift});
  const ops::ExpTable table = ops::softmax_exp_table(beta, e.input_type());
  const Tensor entries =
      Tensor::from_ints({DType::I32, {std::ssize(table)}}, Shape(table.begin(), table.end()));
  // The zero point puts the differences, -255 to 0, onto the int8 index.
  const View exps = e.temporary(DType::I32, in.shape);
  e.binary(Sub, in, channel_maxima(e, in), exps.with_zero_point(INT8_MAX),
           e.table(DType::I8, entries));

  const View sums = channel_sums(e, e.wide(ShiftRight, exps, kSumIntegerBits, kHalfUp));
  const View zeros = leading_zeros(e, sums);
  const View reciprocals = reciprocal_of_double(e, e.wide(ShiftLeft, sums, e.wide(Sub, zeros, 1)));
  const View shifts = e.wide(Sub, e.number(most_shift), zeros);
  const View fractions = times_reciprocals(e, exps, reciprocals,
                                           shows_saturation(table, most_shift - kSumIntegerBits));
  if (out.type != DType::I16) return e.binary(ShiftRight, fractions, shifts, out, kHalfUp);
  e.binary(Add, e.wide(ShiftRight, fractions, shifts, kHalfUp), e.number(out.zero_point),
           out.raw());
}

/// With two classes, each result is a function of the difference from the other class. That has 511
/// values, so it can pick entries of an interpolated table.
void softmax_of_two(Emitter& e, const View& in, const View& out) {
  constexpr int64_t kSteps = 256;
  std::vector<int64_t> pairs;
  for (int64_t step = -kSteps; step <= kSteps; ++step) {
    const int64_t difference = std::clamp(step, 1 - kSteps, kSteps - 1);
    pairs.push_back(lowest(in.type) + std::max<int64_t>(difference, 0));
    pairs.push_back(lowest(in.type) + std::max<int64_t>(-difference, 0));
  }
  const Shape shape{2 * kSteps + 1, 2};
  const Tensor logits = Tensor::from_ints(e.input_type().with_shape(shape), pairs);
  const Tensor results = Tensor::zeros(e.output_type().with_shape(shape));
  e.node.op->evaluate({&logits, 1}, {&results, 1});
  const std::vector<int64_t> both = results.ints();
  std::vector<int16_t> entries;
  for (size_t i = 0; i < both.size(); i += 2) entries.push_back(static_cast<int16_t>(both[i]));

  constexpr int16_t kStep = 128;
  const View differences = e.temporary(DType::I16, in.shape);
  const Weights weights{{kStep, -kStep, -kStep, kStep}, {0, 0}, std::vector<Scale>(2)};
  convolve(e, {.finish = Finish::scaled({}), .weights = std::make_shared<const Weights>(weights)},
           in, differences);
  const View wide = e.temporary(DType::I16, in.shape);
  e.copy(differences, wide, e.table16(entries));
  e.copy(wide, out.raw());
  e.method = "as a table of the difference between its two classes";
}

void softmax16(Emitter& e, float beta, const View& in, const View& out) {
  const auto add_and_look_up = [&](const View& x, int64_t offset, const ops::Table16& table) {
    View result = e.temporary(DType::I16, x.shape);
    e.binary(Add, x, e.number(offset), result, e.table16(table));
    return result;
  };
  const Scale scale = ops::softmax_input_scale(beta, e.input_type());
  constexpr int64_t kOneAndAHalf = 3 << 15;
  e.load_numbers({scale.multiplier, INT16_MAX, 1, 14, -kOneAndAHalf, 31});
  const View scaled = e.temporary(DType::I32, in.shape);
  e.rescale_wide(e.wide(Sub, in, channel_maxima(e, in)), scale, scaled);
  const View exps = add_and_look_up(scaled, INT16_MAX, ops::softmax_exp_table16());

  const View sums = channel_sums(e, exps);
  const View zeros = leading_zeros(e, sums);
  // From 1 to 2 in Q1.16. Less 1.5, it spans the table's input.
  const View mantissas =
      e.wide(ShiftRight, e.wide(ShiftLeft, sums, e.wide(Sub, zeros, 1)), 14, kHalfUp);
  const View reciprocals =
      add_and_look_up(mantissas, -kOneAndAHalf, ops::softmax_reciprocal_table16());
  const View shifts = e.wide(Sub, e.number(31), zeros);
  e.binary(ShiftRight, e.wide(Mul, exps, reciprocals), shifts, out, kHalfUp.within({0, INT16_MAX}));
}

}  // namespace

void lower_softmax(Emitter& e) {
  e.method = "as fixed-point elementwise kernels";
  const int64_t classes = e.input_type().shape.back();
  const int64_t rows = e.input_type().elements() / classes;
  const auto lower_rows = byte_width(e.input_type().dtype) == 1 ? softmax8 : softmax16;
  for (int64_t first = 0; first < rows; first += e.limits.extent) {
    const auto part = [&](const View& all) {
      return all.reshaped({1, rows, classes})
          .slice(1, first, std::min(e.limits.extent, rows - first));
    };
    const View in = part(e.input().raw());
    const View out = part(e.output());
    std::vector<std::function<void()>> alternatives{
        [&] { lower_rows(e, e.node.as<ops::Softmax>()->beta, in, out); }};
    if (classes == 2 && byte_width(in.type) == 1)
      alternatives.emplace_back([&] { softmax_of_two(e, in, out); });
    e.cheapest(alternatives);
  }
}

}  // namespace tg::compiler
