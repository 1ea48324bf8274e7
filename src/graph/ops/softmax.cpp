#include "graph/ops/softmax.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "graph/ops/convert.hpp"
#include "graph/ops/elements.hpp"
#include "graph/ops/q31.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/table16.hpp"

namespace tg::ops {
namespace {

using Row = std::span<int64_t>;

constexpr double kInt16Span = 65535;

int bits_in(int64_t value) {
  return static_cast<int>(std::bit_width(static_cast<uint64_t>(value)));
}

template <class Real>
Table16 exp_table16() {
  constexpr auto kSpan = static_cast<Real>(kInt16Span);
  return make_table16(10 / kSpan, INT16_MAX, 2 / kSpan, [](Real x) { return std::exp(x); });
}

template <class Real>
Table16 reciprocal_table16() {
  constexpr auto kSpan = static_cast<Real>(kInt16Span);
  return make_table16(1 / kSpan, INT16_MIN, 2 / kSpan, [](Real x) { return 1 / (1 + x); });
}

void softmax16(Row row, const Softmax16& rules) {
  const auto& [scale, exps, reciprocals] = rules;
  const auto saturate = [](int64_t value) {
    return static_cast<int32_t>(limit<int64_t>(value, INT16_MIN, INT16_MAX));
  };
  const int64_t max = *std::max_element(row.begin(), row.end());
  int64_t sum = 0;
  for (int64_t& value : row) {
    value = look_up(exps, saturate(rescale(value - max, scale, Rounding::Double) + INT16_MAX));
    sum += value;
  }
  // The sum is scaled into [1, 2) in Q1.16, whose fraction spans the table.
  const int width = bits_in(sum);
  const int64_t scaled = round_shift(sum << 17, width, Rounding::HalfUp);
  const int64_t reciprocal = look_up(reciprocals, saturate(scaled - 65536 + INT16_MIN));
  for (int64_t& value : row) value = round_shift(value * reciprocal, width - 1, Rounding::HalfUp);
}

}  // namespace

template <class Real>
void real_softmax(std::span<Real> values, size_t depth, Real beta) {
  for (size_t start = 0; start < values.size(); start += depth) {
    const std::span<Real> row(&values[start], depth);
    for (Real& value : row) value *= beta < 0 ? -1 : 1;
    const Real max = *std::max_element(row.begin(), row.end());
    Real sum = 0;
    for (Real& value : row) sum += value = std::exp((value - max) * std::abs(beta));
    for (Real& value : row) value /= sum;
  }
}
template void real_softmax(std::span<float>, size_t, float);

void softmax8(Row row, const ExpTable& exps, int bits) {
  const int64_t max = *std::max_element(row.begin(), row.end());
  int64_t sum = 0;  // Q12.19
  for (int64_t& value : row) {
    value = exps[value - max + 255];
    sum += round_shift(value, 12, Rounding::HalfUp);
  }
  const int width = bits_in(sum);
  const int64_t reciprocal = tg_q31_reciprocal(sum >> std::max(width - 31, 0));
  const int shift = width - 20 + 31 - bits;
  for (int64_t& value : row) {
    value = round_shift(tg_q31_multiply(value, reciprocal), shift, Rounding::HalfUp);
  }
}

bool is_integer_softmax(float beta, const TensorType& input, const TensorType& output) {
  if (!is_quantised(input) || !is_quantised(output) || beta <= 0) return false;
  const int64_t zero = input.dtype == DType::I16 ? 0 : lowest(output.dtype);
  const auto steps = static_cast<float>(highest(output.dtype) - zero + 1);
  return (input.dtype != DType::I16 || output.dtype == DType::I16) &&
         output.quant->zero_point() == zero && std::abs(output.quant->scale() * steps - 1) <= 1e-3F;
}

ExpTable softmax_exp_table(float beta, const TensorType& input) {
  const Scale to_q26 = to_scale(std::ldexp(double{beta} * input.quant->scale(), 26));
  // Larger differences would overflow Q5.26 before the multiplication, and count as exp = 0.
  const int64_t radius = (int64_t{31} << 26) >> std::max(31 - to_q26.shift, 0);
  ExpTable table{};
  for (int64_t distance = 0; distance <= std::min<int64_t>(radius, 255); ++distance) {
    table[255 - distance] =
        q31_exp(static_cast<int32_t>(rescale(-distance, to_q26, Rounding::Double)));
  }
  return table;
}

Scale softmax_input_scale(float beta, const TensorType& input) {
  return to_scale(input.quant->scale() * beta / (10 / kInt16Span));
}

Table16 softmax_exp_table16() { return exp_table16<double>(); }

Table16 softmax_reciprocal_table16() { return reciprocal_table16<double>(); }

Softmax16 Softmax::on_int16(const TensorType& input) const {
  static const std::array kExps{exp_table16<double>(), exp_table16<float>()};
  static const std::array kReciprocals{reciprocal_table16<double>(), reciprocal_table16<float>()};
  return {is_micro ? to_scale(double{input.quant->scale()} * beta / (10 / kInt16Span))
                   : softmax_input_scale(beta, input),
          kExps[is_micro], kReciprocals[is_micro]};
}

void Softmax::fields(FieldVisitor& visitor) {
  visitor.field("beta", beta);
  visitor.field("is_micro", is_micro);
}

std::vector<TensorType> Softmax::infer(Types inputs) const {
  expect_inputs(inputs, 1);
  expect_axis(0, inputs[0]);
  if (!std::isfinite(beta)) bad_input("its beta is {}", beta);
  std::vector<TensorType> outputs = one_output(inputs[0], inputs[0].shape);
  if (is_quantised(inputs[0])) {
    const DType dtype = inputs[0].dtype;
    outputs[0].quant = dtype == DType::I16
                           ? Quantisation::per_tensor(0x1p-15F, 0)
                           : Quantisation::per_tensor(0x1p-8F, static_cast<int32_t>(lowest(dtype)));
  }
  return outputs;
}

std::optional<std::string> Softmax::obstacle(Types inputs, Types outputs) const {
  return obstacle_unless(all_float(inputs, outputs) || all_are(is_quantised, inputs, outputs),
                         inputs, outputs);
}

void Softmax::evaluate(Tensors inputs, Tensors outputs) const {
  const TensorType& type = inputs[0].type;
  const Tensor& output = outputs[0];
  const size_t depth = type.shape.back();
  if (type.dtype == DType::F64) {
    WorkVector<double> values = doubles(inputs[0]);
    real_softmax<double>(values, depth, beta);
    return output.set_doubles(values);
  }
  if (!is_integer_softmax(beta, type, output.type)) {
    WorkVector<float> values = reals(inputs[0]);
    real_softmax<float>(values, depth, beta);
    return store_reals(values, output);
  }
  WorkVector<int64_t> values = ints(inputs[0]);
  if (type.dtype == DType::I16) {
    const Softmax16 rules = on_int16(type);
    for (size_t start = 0; start < values.size(); start += depth)
      softmax16({&values[start], depth}, rules);
  } else {
    const ExpTable exps = softmax_exp_table(beta, type);
    for (size_t start = 0; start < values.size(); start += depth) {
      softmax8({&values[start], depth}, exps, 8 * byte_width(output.type.dtype));
    }
  }
  store_centred(std::move(values), output);
}

}  // namespace tg::ops
