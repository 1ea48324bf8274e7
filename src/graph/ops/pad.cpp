#include "graph/ops/pad.hpp"

#include <algorithm>

#include "graph/ops/elements.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {
namespace {

constexpr const char* kPadModes[] = {"constant", "reflect", "symmetric", "edge"};

}  // namespace

int64_t Pad::source_index(int64_t at, int64_t extent) const {
  if (at >= 0 && at < extent) return at;
  if (mode == Mode::Constant) return kNoSource;
  if (mode == Mode::Edge || extent == 1) return at < 0 ? 0 : extent - 1;
  const int64_t repeat = mode == Mode::Symmetric ? 1 : 0;
  const int64_t period = 2 * (extent - 1 + repeat);
  const int64_t phase = (at % period + period) % period;
  return phase < extent ? phase : period - repeat - phase;
}

void Pad::fields(FieldVisitor& visitor) {
  visitor.field("mode", mode, kPadModes);
  visitor.field("before", before);
  visitor.field("after", after);
}

std::vector<TensorType> Pad::infer(Types inputs) const {
  expect_inputs(inputs, 1, 2);
  expect_per_axis("padding", before, inputs[0]);
  expect_per_axis("padding", after, inputs[0]);
  if (inputs.size() > 1 && (inputs[1].elements() != 1 || inputs[1].dtype != inputs[0].dtype)) {
    bad_input("it pads {} with {}", describe(inputs[0]), describe(inputs[1]));
  }
  Shape shape = inputs[0].shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t most = mode != Mode::Constant && shape[axis] == 0 ? 0 : kMaxAttribute;
    expect_range("padding", before[axis], 0, most);
    expect_range("padding", after[axis], 0, most);
    shape[axis] += before[axis] + after[axis];
  }
  return one_output(inputs[0], std::move(shape));
}

std::optional<std::string> Pad::obstacle(Types inputs, Types outputs) const {
  return copy_obstacle(inputs, outputs);
}

void Pad::evaluate(Tensors inputs, Tensors outputs) const {
  const Shape& shape = inputs[0].type.shape;
  const TensorType& type = outputs[0].type;
  AxisOffsets offsets;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const int64_t stride = stride_of(shape, axis);
    for (int64_t& at : offsets.emplace_back(progression(type.shape[axis], -before[axis], 1))) {
      const int64_t index = source_index(at, shape[axis]);
      at = index == kNoSource ? kNoSource : index * stride;
    }
  }
  const int64_t zero = type.quant ? type.quant->zero_point() : 0;
  take(inputs[0], offsets, outputs[0],
       inputs.size() > 1 ? inputs[1].bytes().data() : reinterpret_cast<const uint8_t*>(&zero));
}

}  // namespace tg::ops
