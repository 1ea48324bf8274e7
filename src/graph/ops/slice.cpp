#include "graph/ops/slice.hpp"

#include <algorithm>

#include "graph/ops/elements.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {

void Slice::fields(FieldVisitor& visitor) {
  visitor.field("start", start);
  visitor.field("size", size);
  visitor.field("step", step);
}

std::vector<TensorType> Slice::infer(Types inputs) const {
  expect_inputs(inputs, 1);
  expect_per_axis("start", start, inputs[0]);
  expect_per_axis("size", size, inputs[0]);
  expect_per_axis("step", step, inputs[0]);
  for (size_t axis = 0; axis < size.size(); ++axis) {
    const int64_t extent = inputs[0].shape[axis];
    expect_range("size", size[axis], 0, extent);
    expect_range("step", step[axis], -kMaxTensorBytes, kMaxTensorBytes);
    if (step[axis] == 0) bad_input("its step is 0");
    expect_range("start", start[axis], size[axis] == 0 ? -1 : 0,
                 extent - (size[axis] == 0 ? 0 : 1));
    if (size[axis] == 0) continue;
    expect_range("last index", start[axis] + (size[axis] - 1) * step[axis], 0, extent - 1);
  }
  return one_output(inputs[0], size);
}

std::optional<std::string> Slice::obstacle(Types inputs, Types outputs) const {
  return copy_obstacle(inputs, outputs);
}

void Slice::evaluate(Tensors inputs, Tensors outputs) const {
  AxisOffsets offsets;
  for (int64_t axis = 0; axis < std::ssize(size); ++axis) {
    const int64_t stride = stride_of(inputs[0].type.shape, axis);
    offsets.push_back(progression(size[axis], start[axis] * stride, step[axis] * stride));
  }
  take(inputs[0], offsets, outputs[0]);
}

}  // namespace tg::ops
