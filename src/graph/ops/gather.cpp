#include "graph/ops/gather.hpp"

#include "graph/ops/elements.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {

void Gather::fields(FieldVisitor& visitor) { visitor.field("axis", axis); }

std::vector<TensorType> Gather::infer(Types inputs) const {
  expect_inputs(inputs, 2);
  expect_axis(axis, inputs[0]);
  if (is_float(inputs[1].dtype)) bad_input("its indices are {}", describe(inputs[1]));
  Shape shape = inputs[0].shape;
  shape.insert(shape.erase(shape.begin() + axis), inputs[1].shape.begin(), inputs[1].shape.end());
  return one_output(inputs[0], std::move(shape));
}

std::optional<std::string> Gather::obstacle(Types inputs, Types outputs) const {
  return copy_obstacle(inputs, outputs);
}

int64_t gathered_index(int64_t index, int64_t extent) {
  expect_range("index", index, -extent, extent - 1);
  return index < 0 ? index + extent : index;
}

void Gather::evaluate(Tensors inputs, Tensors outputs) const {
  const Shape& shape = inputs[0].type.shape;
  const int64_t extent = shape[axis];
  const int64_t inner = stride_of(shape, axis);
  WorkVector<int64_t> picks = ints(inputs[1]);
  for (int64_t& index : picks) index = gathered_index(index, extent) * inner;
  const int64_t outer = element_count(std::span(shape).first(axis));
  take(inputs[0], {progression(outer, 0, extent * inner), picks, progression(inner, 0, 1)},
       outputs[0]);
}

}  // namespace tg::ops
