#include "graph/ops/concat.hpp"

#include <algorithm>

#include "graph/ops/convert.hpp"
#include "graph/ops/elements.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {
namespace {

/// The bytes of a quantised tensor in another encoding.
WorkVector<uint8_t> encoded_as(const Tensor& input, const TensorType& output) {
  const Quantisation& from = *input.type.quant;
  const Quantisation& to = *output.quant;
  // TFLite joins uint8 tensors in floats.
  const bool is_real = input.type.dtype == DType::U8 && output.dtype == DType::U8;
  const float gain = from.scale() * (1 / to.scale());
  const float offset = static_cast<float>(-from.zero_point()) * gain;
  const Scale scale = requantise_scale(input.type, output);
  const IntRange range = Bounds{}.stored(output);
  const int width = byte_width(output.dtype);
  WorkVector<uint8_t> bytes(input.type.elements() * width);
  uint8_t* next = bytes.data();
  for (const int64_t x : ints(input)) {
    const int64_t steps =
        is_real ? steps_in(static_cast<float>(x) * gain + offset, 1, Convert::Ties::AwayFromZero)
                : rescale(x - from.zero_point(), scale, Rounding::Double);
    const int64_t stored = range.clamp(steps + to.zero_point());
    next = std::copy_n(reinterpret_cast<const uint8_t*>(&stored), width, next);
  }
  return bytes;
}

}  // namespace

void Concat::fields(FieldVisitor& visitor) { visitor.field("axis", axis); }

std::vector<TensorType> Concat::infer(Types inputs) const {
  expect_inputs(inputs, 1, kMaxAttribute);
  expect_axis(axis, inputs[0]);
  Shape shape = inputs[0].shape;
  int64_t total = 0;
  for (const TensorType& input : inputs) {
    if (input.rank() == inputs[0].rank()) shape[axis] = input.shape[axis];
    if (input.shape != shape) {
      bad_input("{} and {} cannot be joined along axis {}", describe(inputs[0]), describe(input),
                axis);
    }
    total += shape[axis];
  }
  shape[axis] = total;
  return one_output(inputs[0], std::move(shape));
}

std::optional<std::string> Concat::obstacle(Types inputs, Types outputs) const {
  const TensorType& output = outputs[0];
  const auto fits = [&](const TensorType& input) {
    return input.same_encoding(output) || (is_quantised(input) && is_quantised(output));
  };
  return obstacle_unless(std::all_of(inputs.begin(), inputs.end(), fits), inputs, outputs);
}

void Concat::evaluate(Tensors inputs, Tensors outputs) const {
  const TensorType& type = outputs[0].type;
  const int64_t slab = stride_of(type.shape, axis) * byte_width(type.dtype);
  int64_t first = 0;
  for (const Tensor& input : inputs) {
    WorkVector<uint8_t> encoded;
    ByteSpan part = input.bytes();
    if (!input.type.same_encoding(type)) part = encoded = encoded_as(input, type);
    const int64_t run = input.type.shape[axis] * slab;
    for (int64_t i = 0; i * run < std::ssize(part); ++i) {
      std::memcpy(outputs[0].storage->data() + i * type.shape[axis] * slab + first,
                  part.data() + i * run, run);
    }
    first += run;
  }
}

}  // namespace tg::ops
