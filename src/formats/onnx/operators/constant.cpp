// Operators that read no data: constants, shape computations and noise.
#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.hpp"
#include "formats/onnx/operators.hpp"
#include "graph/ops/noise.hpp"
#include "graph/ops/rules.hpp"

namespace tg::onnx {
namespace {

Results constant(Builder& builder, const Call& call) {
  if (call.has("value_ints")) return {builder.integers(call.integers("value_ints"))};
  if (call.has("value_int")) {
    return {builder.reshape(builder.integers({call.integer("value_int")}), {})};
  }
  if (call.has("value_float")) {
    return {builder.constant(Tensor::from_floats({}, std::vector{call.real("value_float")}))};
  }
  if (call.has("value_floats")) {
    const std::vector<float> values = call.reals("value_floats");
    return {builder.constant(Tensor::from_floats({std::ssize(values)}, values))};
  }
  return {call.tensor("value")};
}

Results constant_of_shape(Builder& builder, const Call& call) {
  const Tensor value =
      call.has("value") ? builder.contents(call.tensor("value")) : Tensor::zeros({DType::F32, {}});
  if (value.type.elements() != 1) bad_input("its value is {}", describe(value.type));
  const Extents extents = builder.extents(call.input(0), "shape");
  const TensorType type = value.type.with_shape(extents.shape);
  builder.reserve(type);
  const Tensor filled = Tensor::zeros(type);
  const ByteSpan element = value.bytes();
  for (size_t at = 0; at < filled.storage->size(); at += element.size()) {
    std::memcpy(filled.storage->data() + at, element.data(), element.size());
  }
  return {builder.padded(builder.constant(filled), extents.padding)};
}

Results shape(Builder& builder, const Call& call) {
  const Shape extents = builder.shape(call.input(0));
  const int64_t rank = std::ssize(extents);
  const auto place = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = place(call.integer("start", 0));
  const int64_t end = std::max(start, place(call.integer("end", rank)));
  const auto part = [&](int64_t from, int64_t to) {
    return builder.integers({extents.begin() + from, extents.begin() + to});
  };
  const std::optional<Padding> padding = builder.padding(call.input(0));
  if (!padding || padding->axis < start || padding->axis >= end) return {part(start, end)};
  return {builder.concat({part(start, padding->axis), builder.reshape(padding->count, {1}),
                          part(padding->axis + 1, end)},
                         0)};
}

Results size(Builder& builder, const Call& call) {
  return {builder.reshape(builder.integers({builder.type(call.input(0)).elements()}), {})};
}

Results range(Builder& builder, const Call& call) {
  const DType dtype = builder.dtype(call.input(0));
  const double start = call.number(0, "start");
  const double step = call.number(2, "delta");
  if (start == 0 && step == 1 && !is_float(dtype) && builder.type(call.input(1)).elements() == 1) {
    const Extents limit = builder.extents(call.input(1), "limit");
    return {builder.padded(builder.cast(builder.iota(std::max<int64_t>(limit.shape[0], 0)), dtype),
                           limit.padding)};
  }
  const double count = std::ceil((call.number(1, "limit") - start) / step);
  if (!(count <= kMaxTensorBytes)) bad_input("it has {} elements", count);
  return {builder.table({dtype, {static_cast<int64_t>(std::max(count, 0.0))}},
                        [&](int64_t i) { return start + static_cast<double>(i) * step; })};
}

Results eye_like(Builder& builder, const Call& call) {
  TensorType type = builder.type(call.input(0));
  ops::expect_rank("input", type, 2);
  if (call.has("dtype")) type.dtype = dtype_of(call.integer("dtype"));
  const int64_t diagonal = call.integer("k", 0);
  return {builder.table(
      type, [&](int64_t i) { return i % type.shape[1] - i / type.shape[1] == diagonal; })};
}

Results noise(Builder& builder, const Call& call) {
  if (!builder.import().options.is_for_host)
    unsupported("random numbers can only be run on the CPU; make them an input with --inputs");
  const bool is_like = call.type().ends_with("Like");
  if (is_like && builder.padding(call.input(0))) unsupported("its size depends on the data");
  ops::Noise op;
  op.shape = is_like ? builder.shape(call.input(0)) : call.integers("shape");
  op.is_normal = call.type().starts_with("RandomNormal");
  op.offset = call.real(op.is_normal ? "mean" : "low", 0);
  op.spread = op.is_normal ? call.real("scale", 1) : call.real("high", 1) - op.offset;
  op.seed = std::bit_cast<uint32_t>(call.real("seed", 0)) + (++builder.import().noises << 32);
  const DType dtype = call.has("dtype") ? dtype_of(call.integer("dtype"))
                      : is_like         ? builder.dtype(call.input(0))
                                        : DType::F32;
  if (!is_float(dtype)) bad_input("it gives {}, expected floats", dtype_name(dtype));
  return {builder.cast(builder.add_node(op, builder.graph().inputs)[0], dtype)};
}

// Tensors are the only optional values that we hold, and those are always there.
Results has_element(Builder& builder, const Call& call) {
  return {builder.filled({DType::Bool, {}}, call.has_input(0))};
}

Results get_element(Builder&, const Call& call) { return {call.input(0)}; }

constexpr Operator kConstantOperators[] = {
    {"Constant", constant, 0, "value value_float value_floats value_int value_ints"},
    {"ConstantOfShape", constant_of_shape, 1, "value"},
    {"Shape", shape, 1, "end start"},
    {"Size", size, 1},
    {"Range", range, 3},
    {"EyeLike", eye_like, 1, "dtype k"},
    {"RandomNormal", noise, 0, "dtype mean scale seed shape"},
    {"RandomNormalLike", noise, 1, "dtype mean scale seed"},
    {"RandomUniform", noise, 0, "dtype high low seed shape"},
    {"RandomUniformLike", noise, 1, "dtype high low seed"},
    {"OptionalHasElement", has_element, 1},
    {"OptionalGetElement", get_element, 1},
};

}  // namespace

std::span<const Operator> constant_operators() { return kConstantOperators; }

}  // namespace tg::onnx
