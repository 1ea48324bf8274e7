#include "graph/ops/bfloat16.hpp"

#include "base/half.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {

std::vector<TensorType> Bfloat16::infer(Types inputs) const {
  expect_inputs(inputs, 1);
  return one_output(inputs[0], inputs[0].shape);
}

std::optional<std::string> Bfloat16::obstacle(Types inputs, Types outputs) const {
  return obstacle_unless(inputs[0].dtype == DType::F32 && outputs[0].dtype == DType::F32, inputs,
                         outputs);
}

void Bfloat16::evaluate(Tensors inputs, Tensors outputs) const {
  const std::span<const float> from = inputs[0].as<float>();
  const std::span<float> to = outputs[0].as<float>();
  for (size_t i = 0; i < from.size(); ++i) to[i] = bfloat_to_float(float_to_bfloat(from[i]));
}

Tensor rounded_to_bfloat16(const Tensor& tensor) {
  const Tensor result = Tensor::zeros(tensor.type);
  Bfloat16().evaluate({&tensor, 1}, {&result, 1});
  return result;
}

}  // namespace tg::ops
