#include "graph/ops/l2_normalisation.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/ops/elements.hpp"
#include "graph/ops/q31.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {

std::vector<TensorType> L2Normalisation::infer(Types inputs) const {
  expect_inputs(inputs, 1);
  expect_axis(0, inputs[0]);
  return one_output(inputs[0], inputs[0].shape);
}

std::optional<std::string> L2Normalisation::obstacle(Types inputs, Types outputs) const {
  const DType dtype = inputs[0].dtype;
  const bool has_integer_form =
      is_quantised(inputs[0]) && byte_width(dtype) == 1 && outputs[0].dtype == dtype &&
      outputs[0].quant == Quantisation::per_tensor(0x1p-7F, dtype == DType::U8 ? 128 : 0);
  return obstacle_unless(all_float(inputs, outputs) || has_integer_form, inputs, outputs);
}

void L2Normalisation::evaluate(Tensors inputs, Tensors outputs) const {
  const TensorType& type = inputs[0].type;
  const auto depth = static_cast<size_t>(type.shape.back());
  if (is_float(type.dtype)) {
    WorkVector<double> values = doubles(inputs[0]);
    for (size_t first = 0; first < values.size(); first += depth) {
      const std::span<double> row(&values[first], depth);
      const double length = std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0));
      for (double& value : row) value /= std::max(length, 1e-6);
    }
    return outputs[0].set_doubles(values);
  }
  // TFLite puts the output's factor of 128 into the numbers for uint8, and into the scale for int8.
  const int early_bits = type.dtype == DType::U8 ? 7 : 0;
  WorkVector<int64_t> values = centred(inputs[0]);
  for (size_t first = 0; first < values.size(); first += depth) {
    const std::span<int64_t> row(&values[first], depth);
    tg_scale scale =
        tg_inverse_sqrt(std::inner_product(row.begin(), row.end(), row.begin(), int64_t{0}));
    scale.shift -= 7 - early_bits;
    for (int64_t& value : row) value = tg_rescale(value << early_bits, scale, TG_ROUND_DOUBLE);
  }
  store_centred(std::move(values), outputs[0]);
}

}  // namespace tg::ops
