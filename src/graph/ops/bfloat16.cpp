#include "graph/ops/bfloat16.hpp"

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

Region Bfloat16::input_region(Types, int, const Region& output) const { return output; }

void Bfloat16::evaluate(Tensors inputs, Tensors outputs) const {
  constexpr uint32_t kInfinity = 0x7F800000;
  constexpr uint32_t kQuiet = 0x00400000;
  const std::span<const uint32_t> from = inputs[0].as<uint32_t>();
  const std::span<uint32_t> to = outputs[0].as<uint32_t>();
  for (size_t i = 0; i < from.size(); ++i) {
    const uint32_t bits = from[i];
    const bool is_nan = (bits << 1 >> 1) > kInfinity;
    to[i] = (is_nan ? bits | kQuiet : bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000;
  }
}

Tensor rounded_to_bfloat16(const Tensor& tensor) {
  const Tensor result = Tensor::zeros(tensor.type);
  Bfloat16().evaluate({&tensor, 1}, {&result, 1});
  return result;
}

}  // namespace tg::ops
