#include "graph/ops/log_softmax.hpp"

#include <algorithm>
#include <cmath>

#include "graph/ops/elements.hpp"
#include "graph/ops/q31.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/softmax.hpp"

namespace tg::ops {

std::vector<TensorType> LogSoftmax::infer(Types inputs) const {
  expect_inputs(inputs, 1);
  expect_axis(0, inputs[0]);
  return one_output(inputs[0], inputs[0].shape);
}

std::optional<std::string> LogSoftmax::obstacle(Types inputs, Types outputs) const {
  const TensorType& x = inputs[0];
  // The input's scale must fit the Q5.26 of the differences.
  const bool has_integer_form =
      is_quantised(x) && byte_width(x.dtype) == 1 && outputs[0].dtype == x.dtype &&
      x.quant->scale() > 0x1p-26F && x.quant->scale() < 16 &&
      outputs[0].quant == Quantisation::per_tensor(0x1p-4F, static_cast<int32_t>(highest(x.dtype)));
  return obstacle_unless(all_float(inputs, outputs) || has_integer_form, inputs, outputs);
}

void LogSoftmax::evaluate(Tensors inputs, Tensors outputs) const {
  const TensorType& type = inputs[0].type;
  const auto depth = static_cast<size_t>(type.shape.back());
  if (is_float(type.dtype)) {
    WorkVector<double> values = doubles(inputs[0]);
    for (size_t first = 0; first < values.size(); first += depth) {
      const std::span<double> row(&values[first], depth);
      const double max = std::ranges::max(row);
      double sum = 0;
      for (const double value : row) sum += std::exp(value - max);
      const double logarithm = std::log(sum);
      for (double& value : row) value = value - max - logarithm;
    }
    return outputs[0].set_doubles(values);
  }
  const ExpTable exps = softmax_exp_table(1, type);
  const Scale to_q26 = to_scale(std::ldexp(double{type.quant->scale()}, 26));
  WorkVector<int64_t> values = ints(inputs[0]);
  for (size_t first = 0; first < values.size(); first += depth) {
    const std::span<int64_t> row(&values[first], depth);
    const int64_t max = std::ranges::max(row);
    int64_t sum = 0;  // Q12.19
    for (const int64_t value : row)
      sum += round_shift(int64_t{exps[value - max + 255]}, 12, Rounding::HalfUp);
    // TFLite's sum overflows from 4,096 on. Each halving that brings it back adds log(2).
    int64_t logarithm = 0;
    for (; sum > INT32_MAX; sum /= 2) logarithm += fixed(std::log(2.0), 26);
    logarithm += tg_q26_log(sum);
    // Below this, differences leave Q5.26, and results have long reached their floor.
    const int64_t radius = (int64_t{31} << 26) >> std::max(31 - to_q26.shift, 0);
    for (int64_t& value : row) {
      value = max - value > radius
                  ? INT16_MIN
                  : divide_half_away(rescale(value - max, to_q26, Rounding::Double) - logarithm,
                                     int64_t{1} << 22);
    }
  }
  store_centred(std::move(values), outputs[0]);
}

}  // namespace tg::ops
