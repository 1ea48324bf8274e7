// Constants in the narrowest type that holds them exactly.
#include <algorithm>
#include <numeric>

#include "base/math.hpp"
#include "formats/nibbles.hpp"
#include "formats/onnx/blocks.hpp"
#include "formats/onnx/tensors.hpp"
#include "formats/onnx/writer_graph.hpp"
#include "graph/ops/bfloat16.hpp"

namespace tg::onnx {
namespace {

std::string write_nibbles(GraphWriter& out, const Shape& shape, std::span<const int8_t> numbers) {
  out.need_opset(21);
  return out.constant(shape, kInt4, packed_nibbles(numbers));
}

std::optional<std::string> as_nibbles(GraphWriter& out, const Tensor& weights) {
  const Quantisation& quant = *weights.type.quant;
  if (!fit_nibbles(weights.as<int8_t>())) return std::nullopt;
  const Shape shape = quant.is_per_axis() ? Shape{std::ssize(quant.scales)} : Shape{};
  const Names inputs{write_nibbles(out, weights.type.shape, weights.as<int8_t>()),
                     out.constant(Tensor::from_floats(shape, quant.scales))};
  return quant.is_per_axis() ? out.add("DequantizeLinear", inputs, {{"axis", quant.axis}})
                             : out.add("DequantizeLinear", inputs);
}

/// Each group of input channels is nibbles times a whole number, which goes into its scale.
std::optional<std::string> as_groups(GraphWriter& out, const Tensor& weights, int64_t size) {
  const Shape& shape = weights.type.shape;
  const Quantisation& quant = *weights.type.quant;
  if (quant.axis > 1) return std::nullopt;
  const int axis = 1 - quant.axis;
  Shape grouped = shape;
  grouped[axis] = ceil_div(shape[axis], size);
  const Shape strides = strides_of(shape);
  const auto group_of = [&](int64_t index) {
    const int64_t line = index / strides[axis];
    return (line / shape[axis] * grouped[axis] + line % shape[axis] / size) * strides[axis] +
           index % strides[axis];
  };
  const std::span<const int8_t> stored = weights.as<int8_t>();
  std::vector<int> multiples(element_count(grouped));
  for (int64_t i = 0; i < std::ssize(stored); ++i)
    multiples[group_of(i)] = std::gcd(multiples[group_of(i)], stored[i]);
  std::vector<int8_t> nibbles(stored.size());
  std::vector<float> scales(multiples.size());
  for (int64_t i = 0; i < std::ssize(stored); ++i) {
    const int multiple = std::max(multiples[group_of(i)], 1);
    nibbles[i] = static_cast<int8_t>(stored[i] / multiple);
    scales[group_of(i)] =
        static_cast<float>(multiple) * quant.scale(i / strides[quant.axis] % shape[quant.axis]);
  }
  if (shape[axis] == 1 || !fit_nibbles(nibbles)) return std::nullopt;
  return out.add(
      "DequantizeLinear",
      {write_nibbles(out, shape, nibbles), out.constant(Tensor::from_floats(grouped, scales))},
      {{"axis", axis}, {"block_size", size}});
}

/// For uint8 numbers below 16.
std::string write_unsigned_nibbles(GraphWriter& out, const Tensor& numbers) {
  out.need_opset(21);
  return out.constant(numbers.type.shape, kUint4, packed_nibbles(numbers.as<int8_t>()));
}

/// For weights with zero points. Signed ones are shifted up with them.
std::optional<std::string> as_unsigned_nibbles(GraphWriter& out, const Tensor& weights) {
  const Quantisation& quant = *weights.type.quant;
  Shape numbers = weights.ints();
  Shape zeros(quant.zero_points.begin(), quant.zero_points.end());
  for (Shape* list : {&numbers, &zeros}) {
    for (int64_t& number : *list) {
      if (weights.type.dtype == DType::I8) number += 8;
      if (number < 0 || number > 15) return std::nullopt;
    }
  }
  const Shape shape = quant.is_per_axis() ? Shape{std::ssize(quant.scales)} : Shape{};
  const Names inputs{
      write_unsigned_nibbles(out, Tensor::from_ints({DType::U8, weights.type.shape}, numbers)),
      out.constant(Tensor::from_floats(shape, quant.scales)),
      write_unsigned_nibbles(out, Tensor::from_ints({DType::U8, shape}, zeros))};
  return quant.is_per_axis() ? out.add("DequantizeLinear", inputs, {{"axis", quant.axis}})
                             : out.add("DequantizeLinear", inputs);
}

/// For float weights that came in blocks. The layer decides on which axis its inputs lie.
std::optional<std::string> as_blocks(GraphWriter& out, const Tensor& weights, int64_t size) {
  if (weights.type.dtype != DType::F32 || weights.type.rank() < 2) return std::nullopt;
  for (int axis = weights.type.rank() - 1; axis >= 0; --axis) {
    if (weights.type.shape[axis] < size) continue;
    if (const auto blocks = find_nibble_blocks(weights, axis, size)) {
      const Names inputs{write_unsigned_nibbles(out, blocks->numbers), out.constant(blocks->scales),
                         write_unsigned_nibbles(out, blocks->zero_points)};
      return out.add("DequantizeLinear", inputs, {{"axis", axis}, {"block_size", size}});
    }
  }
  return std::nullopt;
}

std::optional<std::string> as_bfloat16(GraphWriter& out, const Tensor& tensor) {
  if (tensor.type.dtype != DType::F32 || tensor.type.rank() == 0 ||
      *ops::rounded_to_bfloat16(tensor).storage != *tensor.storage)
    return std::nullopt;
  Bytes bytes;
  for (const uint32_t bits : tensor.as<uint32_t>())
    append(bytes, static_cast<uint16_t>(bits >> 16));
  return out.add("Cast", {out.constant(tensor.type.shape, kBfloat16, bytes)},
                 {{"to", element_type_of(DType::F32)}});
}

}  // namespace

std::string write_constant(GraphWriter& out, const Value& value) {
  const Storage& storage = out.model.storage;
  std::optional<std::string> narrow;
  if (!value.origin || value.type.dtype != DType::F32 || byte_width(value.origin->type.dtype) > 4) {
    if (storage.bfloat16) narrow = as_bfloat16(out, value.constant());
    if (storage.block_size > 0) narrow = as_blocks(out, value.constant(), storage.block_size);
    return narrow ? *narrow : out.constant(value.constant());
  }
  const Tensor& stored = *value.origin;
  const std::vector<int32_t>& zeros = stored.type.quant->zero_points;
  if (storage.nibbles && stored.type.dtype == DType::I8 && stored.type.rank() >= 2 &&
      std::ranges::count(zeros, 0) == std::ssize(zeros)) {
    narrow = as_nibbles(out, stored);
    if (!narrow && storage.group_size > 0) narrow = as_groups(out, stored, storage.group_size);
  }
  if (!narrow && storage.nibbles && byte_width(stored.type.dtype) == 1 && stored.type.rank() >= 2)
    narrow = as_unsigned_nibbles(out, stored);
  return narrow ? *narrow : write_dequantise(out, out.constant(stored), stored.type);
}

}  // namespace tg::onnx
