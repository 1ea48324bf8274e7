#include "graph/ops/trim.hpp"

#include <cstring>

#include "graph/ops/rules.hpp"

namespace tg::ops {

void Trim::fields(FieldVisitor& visitor) { visitor.field("axis", axis); }

std::vector<TensorType> Trim::infer(Types inputs) const {
  expect_inputs(inputs, 2);
  expect_axis(axis, inputs[0]);
  expect_number("count", inputs[1]);
  return {inputs[0]};
}

std::optional<std::string> Trim::obstacle(Types inputs, Types outputs) const {
  return copy_obstacle(inputs, outputs);
}

void Trim::evaluate(Tensors inputs, Tensors outputs) const {
  *outputs[0].storage = *inputs[0].storage;
}

int64_t Trimmed::pack(const TensorType& padded, std::span<uint8_t> bytes) const {
  if (bytes.empty()) return 0;
  const int64_t slab = stride_of(padded.shape, axis) * byte_width(padded.dtype);
  const int64_t runs = element_count(std::span(padded.shape).first(axis));
  for (int64_t i = 1; i < runs; ++i)
    std::memmove(&bytes[i * count * slab], &bytes[i * padded.shape[axis] * slab], count * slab);
  return runs * count * slab;
}

}  // namespace tg::ops
