#include "graph/ops/blocks.hpp"

#include <cmath>
#include <numeric>

#include "graph/ops/elements.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {
namespace {

void round_to_bytes(std::span<float> step) {
  float largest = 0;
  for (const float number : step) largest = std::max(largest, std::abs(number));
  const float gain = INT8_MAX / largest;
  for (float& number : step)
    number = std::isinf(gain) ? number * 0 : std::rint(number * gain) * (largest / INT8_MAX);
}

bool is_single(const TensorType& type) { return type.dtype == DType::F32; }

}  // namespace

void BlockProduct::fields(FieldVisitor& visitor) { visitor.field("rounds_input", rounds_input); }

std::vector<TensorType> BlockProduct::infer(Types inputs) const {
  expect_inputs(inputs, 2, 3);
  expect_rank("weights", inputs[1], 2);
  const Shape& weights = inputs[1].shape;
  Shape shape = inputs[0].shape;
  if (shape.empty() || shape.back() != weights[1])
    bad_input("its weights {} do not fit input {}", describe(inputs[1]), describe(inputs[0]));
  if (inputs.size() == 3 && inputs[2].shape != Shape{weights[0]})
    bad_input("its bias {} does not fit weights {}", describe(inputs[2]), describe(inputs[1]));
  shape.back() = weights[0];
  return {{DType::F32, std::move(shape)}};
}

std::optional<std::string> BlockProduct::obstacle(Types inputs, Types outputs) const {
  return obstacle_unless(all_are(is_single, inputs, outputs), inputs, outputs);
}

void BlockProduct::evaluate(Tensors inputs, Tensors outputs) const {
  const BlockLayout layout = inputs[1].type.layout();
  const int64_t depth = layout.columns;
  WorkVector<float> x = reals(inputs[0]);
  const int64_t count = std::ssize(x) / depth;
  for (int64_t i = 0; rounds_input && layout.format.is_integer() && i < count * layout.steps; ++i) {
    const int64_t first = i % layout.steps * kStepColumns;
    round_to_bytes({&x[i / layout.steps * depth + first],
                    static_cast<size_t>(std::min(kStepColumns, depth - first))});
  }
  WorkVector<float> weights(depth);
  for (int64_t row = 0; row < layout.rows; ++row) {
    layout.get_reals(inputs[1].storage->data(), row, weights.data());
    const double bias = inputs.size() == 3 ? inputs[2].as<float>()[row] : 0;
    for (int64_t i = 0; i < count; ++i) {
      outputs[0].as<float>()[i * layout.rows + row] = static_cast<float>(
          std::inner_product(weights.begin(), weights.end(), &x[i * depth], bias));
    }
  }
}

std::vector<TensorType> BlockGather::infer(Types inputs) const {
  expect_inputs(inputs, 2);
  expect_rank("weights", inputs[1], 2);
  if (is_float(inputs[0].dtype)) bad_input("its indices are {}", describe(inputs[0]));
  Shape shape = inputs[0].shape;
  shape.push_back(inputs[1].shape[1]);
  return {{DType::F32, std::move(shape)}};
}

std::optional<std::string> BlockGather::obstacle(Types inputs, Types outputs) const {
  return obstacle_unless(is_single(outputs[0]), inputs, outputs);
}

void BlockGather::evaluate(Tensors inputs, Tensors outputs) const {
  const BlockLayout layout = inputs[1].type.layout();
  float* to = outputs[0].as<float>().data();
  for (const int64_t index : ints(inputs[0])) {
    layout.get_reals(inputs[1].storage->data(), gathered_index(index, layout.rows), to);
    to += layout.columns;
  }
}

}  // namespace tg::ops
