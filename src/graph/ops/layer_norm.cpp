#include "graph/ops/layer_norm.hpp"

#include <cmath>
#include <numeric>

#include "base/error.hpp"
#include "graph/ops/elements.hpp"

namespace tg::ops {

void LayerNorm::fields(FieldVisitor& visitor) { visitor.field("epsilon", epsilon); }

std::vector<TensorType> LayerNorm::infer(Types inputs) const {
  if (inputs.size() != 3 || inputs[0].rank() == 0 ||
      inputs[1].shape != Shape{inputs[0].shape.back()} || inputs[2].shape != inputs[1].shape) {
    bad_input("takes x, and a scale and a shift as long as its last axis");
  }
  return {inputs[0]};
}

std::optional<std::string> LayerNorm::obstacle(Types inputs, Types outputs) const {
  for (const TensorType& type : {inputs[0], inputs[1], inputs[2], outputs[0]}) {
    if (!is_float(type.dtype)) return "it takes only floats, not " + describe(type);
  }
  return std::nullopt;
}

void LayerNorm::evaluate(Tensors inputs, Tensors outputs) const {
  WorkVector<double> numbers = doubles(inputs[0]);
  const WorkVector<double> scale = doubles(inputs[1]);
  const WorkVector<double> shift = doubles(inputs[2]);
  const auto count = static_cast<double>(scale.size());
  for (size_t start = 0; start < numbers.size(); start += scale.size()) {
    const std::span<double> row = std::span(numbers).subspan(start, scale.size());
    const double mean = std::accumulate(row.begin(), row.end(), 0.0) / count;
    for (double& number : row) number -= mean;
    const double deviation =
        std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0) / count + epsilon);
    for (size_t i = 0; i < row.size(); ++i) row[i] = row[i] / deviation * scale[i] + shift[i];
  }
  outputs[0].set_doubles(numbers);
}

}  // namespace tg::ops
