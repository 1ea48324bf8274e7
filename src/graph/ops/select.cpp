#include "graph/ops/select.hpp"

#include "graph/ops/elements.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {

std::vector<TensorType> Select::infer(Types inputs) const {
  expect_inputs(inputs, 3);
  if (inputs[0].dtype != DType::Bool) bad_input("its condition is {}", describe(inputs[0]));
  return one_output(inputs[1], broadcast_shape(inputs[0].shape,
                                               broadcast_shape(inputs[1].shape, inputs[2].shape)));
}

std::optional<std::string> Select::obstacle(Types inputs, Types outputs) const {
  return obstacle_unless(inputs[1].same_encoding(outputs[0]) && inputs[2].same_encoding(outputs[0]),
                         inputs, outputs);
}

void Select::evaluate(Tensors inputs, Tensors outputs) const {
  const TensorType& type = outputs[0].type;
  const auto repeated = [&](const Tensor& input, std::span<uint8_t> bytes) {
    take(input.bytes().data(), byte_width(input.type.dtype),
         broadcast_offsets(input.type.shape, type.shape), bytes);
  };
  WorkVector<uint8_t> condition(type.elements());
  WorkVector<uint8_t> chosen(type.bytes());
  repeated(inputs[0], condition);
  repeated(inputs[1], chosen);
  repeated(inputs[2], *outputs[0].storage);
  const int64_t width = byte_width(type.dtype);
  for (int64_t i = 0; i < std::ssize(condition); ++i) {
    if (condition[i])
      std::memcpy(outputs[0].storage->data() + i * width, &chosen[i * width], width);
  }
}

}  // namespace tg::ops
