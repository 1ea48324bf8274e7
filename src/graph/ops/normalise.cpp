#include "graph/ops/normalise.hpp"

#include <bit>
#include <cfloat>
#include <numeric>
#include <ranges>

#include "base/text.hpp"
#include "graph/ops/elements.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {
namespace {

/// Terms of 16 bits, and their squares, are summed to at most this many bits.
constexpr int kSumBits = 30;
constexpr int64_t kMostNeighbours = 256;
constexpr int64_t kFewestNeighbours = 32;

int bits_to_count(int64_t terms) {
  return static_cast<int>(std::bit_width(static_cast<uint64_t>(std::max<int64_t>(terms, 1) - 1)));
}

int64_t shifted(int64_t value, int shift) { return rescale(value, {1, shift}, Rounding::Double); }

IntegerNormalisation::Stages stages_for(int64_t count, int term_bits) {
  int64_t neighbours = std::clamp<int64_t>(count, 1, kMostNeighbours);
  while (count % neighbours != 0) --neighbours;
  // Groups of one size are cheaper, but small ones would leave all to the second stage.
  if (neighbours < std::min(count, kFewestNeighbours)) neighbours = kMostNeighbours;
  IntegerNormalisation::Stages stages{{{neighbours}, {(count + neighbours - 1) / neighbours}}};
  for (auto& [terms, shift] : stages) {
    shift = std::max(term_bits + bits_to_count(terms) - kSumBits, 0);
    term_bits += bits_to_count(terms) - shift;
  }
  return stages;
}

template <class Term>
int64_t staged_sum(std::span<const int64_t> row, const IntegerNormalisation::Stages& stages,
                   const Term& term) {
  int64_t total = 0;
  for (size_t first = 0; first < row.size(); first += stages[0].terms) {
    int64_t part = 0;
    for (const int64_t value : row.subspan(first) | std::views::take(stages[0].terms))
      part += shifted(term(value), stages[0].shift);
    total += shifted(part, stages[1].shift);
  }
  return total;
}

void normalise_integers(const Normalise& op, const IntegerNormalisation& plan,
                        std::span<int64_t> row) {
  for (int64_t& value : row) value <<= plan.lift;
  if (op.centres) {
    const int64_t mean = std::clamp<int64_t>(
        rescale(staged_sum(row, plan.sum, std::identity()), plan.mean_scale, Rounding::Double),
        INT16_MIN, INT16_MAX);
    for (int64_t& value : row)
      value = std::min<int64_t>(shifted(value - mean, plan.deviation_shift), INT16_MAX);
  }
  const int64_t power =
      staged_sum(row, plan.sum_of_squares, [](int64_t d) { return d * d; }) + plan.epsilon;
  const int half_shift = (std::countl_zero(static_cast<uint32_t>(power)) - 1) / 2;
  const int64_t index = shifted(power << (2 * half_shift), plan.kIndexShift) + INT16_MIN;
  const int64_t factor =
      look_up(plan.inverse_roots, static_cast<int32_t>(std::min<int64_t>(index, INT16_MAX)));
  for (int64_t& value : row) value = shifted(value * factor, plan.output_shift - half_shift);
}

void normalise_reals(const Normalise& op, std::span<double> row) {
  const auto count = static_cast<double>(row.size());
  const double mean = op.centres ? std::reduce(row.begin(), row.end()) / count : 0;
  for (double& value : row) value -= mean;
  const double power = std::transform_reduce(row.begin(), row.end(), row.begin(), 0.0) / count;
  const double factor = op.gain / std::max({std::sqrt(power + op.epsilon) + op.root_offset,
                                            double{op.least_root}, double{FLT_MIN}});
  for (double& value : row) value *= factor;
}

/// Lets `change` work on each set of numbers that share their means.
template <class Number, class Change>
void change_rows(const std::array<int64_t, 3>& parts, WorkVector<Number>& numbers,
                 const Change& change) {
  const auto [outer, count, inner] = parts;
  if (numbers.empty()) return;
  WorkVector<Number> row(count);
  for (int64_t index = 0; index < outer * inner; ++index) {
    Number* first = &numbers[index / inner * count * inner + index % inner];
    for (int64_t i = 0; i < count; ++i) row[i] = first[i * inner];
    change(std::span(row));
    for (int64_t i = 0; i < count; ++i) first[i * inner] = row[i];
  }
}

}  // namespace

IntegerNormalisation::IntegerNormalisation(const Normalise& op, const TensorType& input,
                                           const TensorType& output)
    : lift(byte_width(input.dtype) == 1 ? 7 : 0), deviation_shift(op.centres && lift == 0 ? 1 : 0) {
  const int64_t count = std::max<int64_t>(op.parts(input.shape)[1], 1);
  sum = stages_for(count, kSumBits / 2);
  mean_scale = to_scale(std::ldexp(1.0, sum[0].shift + sum[1].shift) / static_cast<double>(count));
  sum_of_squares = stages_for(count, kSumBits);

  // The sum of squares is `share` times their mean. It is shifted further where epsilon would
  // overflow.
  const double step = std::ldexp(double{input.quant->scale()}, deviation_shift - lift);
  double share =
      std::ldexp(static_cast<double>(count), -sum_of_squares[0].shift - sum_of_squares[1].shift);
  constexpr double kMostEpsilon = (1 << kSumBits) - 1;
  constexpr int kLongestShift = 62;
  const double epsilon_in_steps =
      (op.epsilon + std::pow(std::hypot(double{op.root_offset}, double{op.least_root}), 2)) /
      (step * step);
  for (; epsilon_in_steps * share > kMostEpsilon && sum_of_squares[1].shift < kLongestShift;
       share /= 2)
    ++sum_of_squares[1].shift;

  // The table gives largest * sqrt(2^29 / (v << 2k)), in as many bits as the shift allows.
  const double factor = op.gain * std::sqrt(share / 0x1p29) / output.quant->scale();
  output_shift = 31;
  while (output_shift > 0 && std::ldexp(factor, output_shift) > INT16_MAX) --output_shift;
  const double largest = std::min<double>(std::ldexp(factor, output_shift), INT16_MAX);
  for (int i = 0; i <= kTable16Steps; ++i) {
    const double ratio = std::min(kTable16Steps / 4.0 / std::max(i, 1), 1.0);
    inverse_roots[i] = static_cast<int16_t>(std::lround(largest * std::sqrt(ratio)));
  }
  // With this much, k is at most the output's shift.
  const double least = std::ldexp(1.0, std::max(29 - 2 * output_shift, 0));
  epsilon =
      static_cast<int32_t>(std::round(std::clamp(epsilon_in_steps * share, least, kMostEpsilon)));
}

std::array<int64_t, 3> Normalise::parts(const Shape& shape) const {
  std::array<int64_t, 3> counts{1, 1, 1};
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis)
    counts[axis < axes.front() ? 0 : axis <= axes.back() ? 1 : 2] *= shape[axis];
  return counts;
}

void Normalise::fields(FieldVisitor& visitor) {
  visitor.field("axes", axes);
  visitor.field("centres", centres);
  visitor.field("epsilon", epsilon);
  visitor.field("gain", gain);
  visitor.field("root_offset", root_offset);
  visitor.field("least_root", least_root);
}

std::vector<TensorType> Normalise::infer(Types inputs) const {
  expect_inputs(inputs, 1);
  for (const int64_t axis : axes) expect_axis(axis, inputs[0]);
  if (axes.empty() || axes != progression<Shape>(std::ssize(axes), axes[0], 1))
    bad_input("its axes {} are not consecutive", list_text(axes));
  for (const float number : {epsilon, gain, root_offset, least_root}) {
    if (!std::isfinite(number) || number < 0)
      bad_input("its attribute {} is not from 0 up", number);
  }
  return one_output(inputs[0], inputs[0].shape);
}

std::optional<std::string> Normalise::obstacle(Types inputs, Types outputs) const {
  const bool fits_16_bits = all_are(is_quantised, inputs, outputs) &&
                            (inputs[0].dtype != DType::I16 || inputs[0].quant->zero_point() == 0);
  return obstacle_unless(all_float(inputs, outputs) || fits_16_bits, inputs, outputs);
}

void Normalise::evaluate(Tensors inputs, Tensors outputs) const {
  const TensorType& type = inputs[0].type;
  if (is_float(type.dtype)) {
    WorkVector<double> numbers = doubles(inputs[0]);
    change_rows(parts(type.shape), numbers,
                [&](std::span<double> row) { normalise_reals(*this, row); });
    return outputs[0].set_doubles(numbers);
  }
  const IntegerNormalisation plan(*this, type, outputs[0].type);
  WorkVector<int64_t> numbers = centred(inputs[0]);
  change_rows(parts(type.shape), numbers,
              [&](std::span<int64_t> row) { normalise_integers(*this, plan, row); });
  store_centred(std::move(numbers), outputs[0]);
}

}  // namespace tg::ops
