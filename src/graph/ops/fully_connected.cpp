#include "graph/ops/fully_connected.hpp"

#include <algorithm>

#include "graph/ops/elements.hpp"
#include "graph/ops/products.hpp"
#include "graph/ops/requantisation.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {
namespace {

template <class Sum, class T>
WorkVector<Sum> multiply(std::span<const T> x, std::span<const T> weights, int64_t depth) {
  const int64_t rows = std::ssize(x) / depth;
  const int64_t units = std::ssize(weights) / depth;
  // All rows meet a few units' weights while those are in the cache.
  constexpr int64_t kUnitsAtOnce = 16;
  WorkVector<Sum> sums(rows * units);
  for (int64_t first = 0; first < units; first += kUnitsAtOnce) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t unit = first; unit < std::min(first + kUnitsAtOnce, units); ++unit) {
        sums[row * units + unit] = dot<Sum>(&x[row * depth], &weights[unit * depth], depth);
      }
    }
  }
  return sums;
}

}  // namespace

void FullyConnected::fields(FieldVisitor& visitor) {
  bounds.fields(visitor);
  visitor.field("rounds_once", rounds_once);
}

std::vector<TensorType> FullyConnected::infer(Types inputs) const {
  expect_weights_and_bias(inputs, 2);
  bounds.verify();
  Shape shape = inputs[0].shape;
  if (shape.empty() || shape.back() != inputs[1].shape[1]) {
    bad_input("its weights {} do not fit input {}", describe(inputs[1]), describe(inputs[0]));
  }
  shape.back() = inputs[1].shape[0];
  return one_output(inputs[0], std::move(shape));
}

std::optional<std::string> FullyConnected::obstacle(Types inputs, Types outputs) const {
  return weighted_obstacle(inputs, outputs);
}

WorkVector<float> FullyConnected::sums(std::span<const float> x, std::span<const float> weights,
                                       int64_t depth) {
  return multiply<float, float>(x, weights, depth);
}

void FullyConnected::evaluate(Tensors inputs, Tensors outputs) const {
  const int64_t depth = inputs[1].type.shape[1];
  if (inputs[0].type.quant) {
    finish_sums(*this, inputs,
                multiply<int64_t, int16_t>(centred_weights<WorkVector<int16_t>>(inputs[0]),
                                           centred_weights<WorkVector<int16_t>>(inputs[1]), depth),
                bounds, outputs[0]);
  } else if (inputs[0].type.dtype == DType::F32 && inputs[1].type.dtype == DType::F32) {
    finish_sums(*this, inputs, sums(inputs[0].as<float>(), inputs[1].as<float>(), depth), bounds,
                outputs[0]);
  } else {
    finish_sums(*this, inputs, sums(reals(inputs[0]), reals(inputs[1]), depth), bounds, outputs[0]);
  }
}

}  // namespace tg::ops
