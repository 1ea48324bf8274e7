// Quantising, dequantising, and the operators on quantised tensors. The last are the float operator
// between Converts, just as a QDQ model spells them.
#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/math.hpp"
#include "formats/onnx/operators.hpp"
#include "formats/onnx/packed_weights.hpp"
#include "graph/ops/blocks.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/rules.hpp"

namespace tg::onnx {
namespace {

using namespace ops;
using enum Binary::Kind;
using enum Unary::Kind;

/// How integers stand for real numbers.
struct Encoding {
  ValueId scale;
  std::optional<ValueId> zero_point;
  int64_t axis = 1;  ///< For more than one scale; it may count from the end.
  int64_t block = 0;
};

/// From the node's input `index` and the next.
Encoding encoding_at(const Call& call, size_t index, int64_t axis = 1) {
  return {call.input(index),
          call.has_input(index + 1) ? std::optional(call.input(index + 1)) : std::nullopt, axis};
}

/// Nothing for what a type cannot say: blocks, or scales that come from the data or are not
/// positive.
std::optional<Quantisation> as_quantisation(const Builder& builder, const Encoding& encoding,
                                            int rank) {
  if (encoding.block != 0 || !builder.is_constant(encoding.scale) ||
      (encoding.zero_point && !builder.is_constant(*encoding.zero_point)))
    return std::nullopt;
  Quantisation quant{builder.contents(encoding.scale).reals()};
  if (quant.scales.empty() || (quant.is_per_axis() && builder.rank(encoding.scale) > 1) ||
      !std::all_of(quant.scales.begin(), quant.scales.end(),
                   [](float scale) { return scale >= 0 && std::isfinite(scale); })) {
    return std::nullopt;
  }
  Shape zero_points{0};
  if (encoding.zero_point) {
    if (is_float(builder.dtype(*encoding.zero_point)))
      bad_input("its zero point is {}", describe(builder.type(*encoding.zero_point)));
    zero_points = builder.contents(*encoding.zero_point).ints();
  }
  if (zero_points.size() == 1) zero_points.assign(quant.scales.size(), int64_t{zero_points[0]});
  quant.zero_points.assign(zero_points.begin(), zero_points.end());
  if (quant.is_per_axis()) quant.axis = static_cast<int>(normal_axis(encoding.axis, rank));
  return quant;
}

/// A scale or a zero point, shaped to broadcast over x.
ValueId spread(Builder& builder, const Encoding& encoding, ValueId numbers, ValueId x,
               DType dtype) {
  numbers = builder.cast(numbers, dtype);
  if (builder.type(numbers).elements() == 1) return builder.reshape(numbers, {});
  const int64_t axis = normal_axis(encoding.axis, builder.rank(x));
  const int64_t extent = builder.shape(x)[axis];
  if (encoding.block != 0) {
    expect_range("block size", encoding.block, 1, kMaxAttribute);
    expect_rank("scale", builder.type(numbers), builder.rank(x));
    return builder.pick(numbers, axis, extent, [&](int64_t i) { return i / encoding.block; });
  }
  if (builder.rank(numbers) > 1) return numbers;
  Shape shape(builder.rank(x) - axis, 1);
  shape[0] = extent;
  return builder.reshape(numbers, shape);
}

// To ONNX's other operators quantised tensors are plain integers, so Casts drop and attach scales.
ValueId dequantised(Builder& builder, ValueId x, const Encoding& encoding,
                    std::optional<DType> dtype = std::nullopt) {
  const TensorType real{dtype.value_or(builder.dtype(encoding.scale)), builder.shape(x)};
  if (!is_float(real.dtype) || is_float(builder.dtype(x)))
    bad_input("it dequantises {} to {}", dtype_name(builder.dtype(x)), dtype_name(real.dtype));
  if (const std::optional<Quantisation> quant = as_quantisation(builder, encoding, real.rank())) {
    return builder.add(Convert{}, {builder.cast(x, builder.dtype(x), quant)}, real);
  }
  ValueId steps = builder.cast(x, DType::F32);
  if (encoding.zero_point)
    steps =
        builder.binary(Sub, steps, spread(builder, encoding, *encoding.zero_point, x, DType::F32));
  return builder.cast(
      builder.binary(Mul, steps, spread(builder, encoding, encoding.scale, x, DType::F32)),
      real.dtype);
}

/// `bits` is 0 for the whole range of `dtype`.
ValueId quantised(Builder& builder, ValueId x, const Encoding& encoding, DType dtype,
                  int bits = 0) {
  if (is_float(dtype) || byte_width(dtype) > 4) bad_input("it quantises to {}", dtype_name(dtype));
  if (!is_float(builder.dtype(x))) x = builder.cast(x, DType::F32);
  const int shift = bits == 0 ? 0 : 8 - bits;
  const Bounds range{static_cast<float>(lowest(dtype) >> shift),
                     static_cast<float>(highest(dtype) >> shift)};
  if (const std::optional<Quantisation> quant =
          as_quantisation(builder, encoding, builder.rank(x))) {
    Convert op;
    op.ties = Convert::Ties::ToEven;
    const ValueId stored = builder.cast(
        builder.add(op, {builder.cast(x, DType::F32)}, TensorType{dtype, builder.shape(x), quant}),
        dtype);
    return bits == 0 ? stored : builder.clamp(stored, range);
  }
  const ValueId scale = spread(builder, encoding, encoding.scale, x, DType::F32);
  ValueId steps = builder.unary(Round, builder.binary(Div, builder.cast(x, DType::F32), scale));
  if (encoding.zero_point)
    steps =
        builder.binary(Add, steps, spread(builder, encoding, *encoding.zero_point, x, DType::F32));
  return builder.cast(builder.clamp(steps, range), dtype);
}

Encoding stated_encoding(const Call& call) {
  Encoding encoding = encoding_at(call, 1, call.integer("axis", 1));
  encoding.block = call.integer("block_size", 0);
  return encoding;
}

Results quantize_linear(Builder& builder, const Call& call) {
  if (const int64_t precision = call.integer("precision", 0);
      precision != 0 && dtype_of(precision) != DType::F32) {
    unsupported("we divide only in float32");
  }
  const int64_t stated = call.integer("output_dtype", 0);
  const DType dtype = stated              ? dtype_of(stated)
                      : call.has_input(2) ? builder.dtype(call.input(2))
                                          : DType::U8;
  const int bits = stated              ? narrow_bits(stated)
                   : call.has_input(2) ? builder.narrow_bits(call.input(2))
                                       : 0;
  return {quantised(builder, call.input(0), stated_encoding(call), dtype, bits)};
}

Results dequantize_linear(Builder& builder, const Call& call) {
  const int64_t stated = call.integer("output_dtype", 0);
  return {dequantised(builder, call.input(0), stated_encoding(call),
                      stated ? std::optional(dtype_of(stated)) : std::nullopt)};
}

Results dynamic_quantize_linear(Builder& builder, const Call& call) {
  const ValueId x = call.input(0);
  const Shape axes = axes_from(0, builder.rank(x));
  const ValueId least =
      builder.clamp(builder.reduce(Reduce::Kind::Min, x, axes, false), {Bounds{}.min, 0});
  const ValueId most = builder.clamp(builder.reduce(Reduce::Kind::Max, x, axes, false), {0});
  const ValueId is_flat = builder.compare(Compare::Kind::Equal, least, most);
  const ValueId range = builder.binary(Sub, most, least);
  const ValueId step = builder.binary(Div, range, builder.scalar(UINT8_MAX, x));
  const ValueId scale = builder.select(is_flat, builder.scalar(1, x), step);
  const ValueId zero_point = quantised(builder, builder.unary(Neg, least), {scale}, DType::U8);
  return {quantised(builder, x, {scale, zero_point}, DType::U8), scale, zero_point};
}

/// Input `index` less the zero point at `zero_index`, as int32.
ValueId centred(Builder& builder, const Call& call, size_t index, size_t zero_index, int64_t axis) {
  const ValueId x = builder.cast(call.input(index), DType::I32);
  if (!call.has_input(zero_index)) return x;
  return builder.binary(
      Sub, x, spread(builder, {x, std::nullopt, axis}, call.input(zero_index), x, DType::I32));
}

Results matmul_integer(Builder& builder, const Call& call) {
  return call.as("MatMul", {centred(builder, call, 0, 2, -2), centred(builder, call, 1, 3, -1)});
}

Results conv_integer(Builder& builder, const Call& call) {
  const ValueId x = centred(builder, call, 0, 2, 1);
  return {exact_convolution(builder, call, x, centred(builder, call, 1, 3, 0))};
}

/// The real numbers of input `index`, which its scale and zero point follow.
ValueId real_input(Builder& builder, const Call& call, size_t index, int64_t axis = 1) {
  return dequantised(builder, call.input(index), encoding_at(call, index + 1, axis), DType::F32);
}

/// By the scale and zero point from `index` on. Without the latter, the type is that of input
/// `like`.
Results quantised_output(Builder& builder, const Call& call, ValueId y, size_t index,
                         size_t like = 0) {
  return {quantised(builder, y, encoding_at(call, index),
                    builder.dtype(call.input(call.has_input(index + 1) ? index + 1 : like)))};
}

/// An int32 bias, whose scale is that of the products.
ValueId real_bias(Builder& builder, ValueId bias, ValueId input_scale, ValueId weight_scale) {
  return dequantised(builder, bias,
                     {builder.binary(Mul, input_scale, weight_scale), std::nullopt, -1},
                     DType::F32);
}

/// The channels of x are last if the node says so.
ValueId on_channels_first(Builder& builder, const Call& call, std::string_view name,
                          Operands operands) {
  if (!call.flag("channels_last")) return call.as(name, std::move(operands))[0];
  const int last = builder.rank(*operands[0]) - 1;
  operands[0] = builder.move_axis(*operands[0], last, 1);
  return builder.move_axis(call.as(name, std::move(operands))[0], 1, last);
}

Results qlinear_conv(Builder& builder, const Call& call) {
  Operands operands{real_input(builder, call, 0), real_input(builder, call, 3, 0)};
  if (call.has_input(8))
    operands.emplace_back(real_bias(builder, call.input(8), call.input(1), call.input(4)));
  return quantised_output(builder, call, on_channels_first(builder, call, "Conv", operands), 6);
}

Results qlinear_matmul(Builder& builder, const Call& call) {
  return quantised_output(
      builder, call,
      call.as("MatMul", {real_input(builder, call, 0, -2), real_input(builder, call, 3, -1)})[0],
      6);
}

/// Alpha scales the bias too.
Results qgemm(Builder& builder, const Call& call) {
  Operands operands{real_input(builder, call, 0),
                    real_input(builder, call, 3, call.flag("transB") ? 0 : 1)};
  if (call.has_input(6)) {
    const ValueId input_scale = builder.times(call.input(1), call.real("alpha", 1));
    operands.emplace_back(real_bias(builder, call.input(6), input_scale, call.input(4)));
  }
  const ValueId y = call.as("Gemm", operands)[0];
  return call.has_input(7) ? quantised_output(builder, call, y, 7) : Results{y};
}

template <Binary::Kind kKind>
Results qlinear_binary(Builder& builder, const Call& call) {
  const ValueId a = real_input(builder, call, 0);
  return quantised_output(builder, call, builder.binary(kKind, a, real_input(builder, call, 3)), 6);
}

/// The node's type is "QLinear" and then that of a standard operator with one input.
Results qlinear_unary(Builder& builder, const Call& call) {
  const std::string_view name = call.type().substr(std::string_view("QLinear").size());
  const ValueId x = real_input(builder, call, 0);
  if (name == "Softmax")
    return quantised_output(builder, call, call.as(name, {x}, call.integer("opset"))[0], 3);
  return quantised_output(builder, call, on_channels_first(builder, call, name, {x}), 3);
}

Results qlinear_concat(Builder& builder, const Call& call) {
  Operands parts;
  for (size_t index = 2; index < call.input_count(); index += 3)
    parts.emplace_back(real_input(builder, call, index));
  return quantised_output(builder, call, call.as("Concat", parts)[0], 0, 2);
}

Results qlinear_where(Builder& builder, const Call& call) {
  return quantised_output(builder, call,
                          call.as("Where", {call.input(0), real_input(builder, call, 1),
                                            real_input(builder, call, 4)})[0],
                          7, 1);
}

/// The rows of a uint8 tensor, with each byte split into numbers of `bits`, the lowest first.
ValueId unpacked(Builder& builder, ValueId bytes, int64_t rows, int64_t bits, int64_t columns) {
  const int64_t count = builder.type(bytes).elements();
  const ValueId shifts = builder.table({DType::U8, {8 / bits}},
                                       [&](int64_t i) { return static_cast<double>(i * bits); });
  const ValueId shifted = builder.binary(ShiftRight, builder.reshape(bytes, {count, 1}), shifts);
  const ValueId numbers = builder.binary(And, shifted, builder.scalar((1 << bits) - 1, shifted));
  return builder.slice(builder.reshape(numbers, {rows, count * (8 / bits) / rows}), 1, 0, columns);
}

ValueId widened(Builder& builder, const PackedWeights& packed) {
  const auto& [numbers, scales, zero_points, rows, columns, bits, block] = packed;
  const int64_t blocks = ceil_div(columns, block);
  const ValueId weights = unpacked(builder, numbers, rows, bits, columns);
  Encoding encoding{builder.reshape(scales, {rows, blocks}),
                    builder.scalar(1 << (bits - 1), weights), 1, block};
  if (zero_points) {
    encoding.zero_point = is_float(builder.dtype(*zero_points))
                              ? builder.reshape(*zero_points, {rows, blocks})
                              : unpacked(builder, *zero_points, rows, bits, blocks);
  }
  return dequantised(builder, weights, encoding);
}

/// What ONNX Runtime's weight-only quantiser writes.
Results matmul_nbits(Builder& builder, const Call& call) {
  const int64_t bits = call.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) unsupported("it has weights of {} bits", bits);
  if (call.has_input(4)) unsupported("its weights are reordered by g_idx");
  for (const char* name : {"K", "N", "block_size"})
    expect_range(name, call.integer(name), 1, kMaxAttribute);
  const int64_t rows = call.integer("N");
  const PackedWeights packed{call.input(1),     call.input(2), call.optional_input(3),    rows,
                             call.integer("K"), bits,          call.integer("block_size")};
  if (const std::optional<ValueId> in_blocks = as_blocks(builder, packed)) {
    constexpr int64_t kInt8Accuracy = 4;
    BlockProduct op;
    op.rounds_input = call.integer("accuracy_level", 0) == kInt8Accuracy;
    std::vector<ValueId> operands{call.input(0), *in_blocks};
    if (call.has_input(5)) operands.push_back(call.input(5));
    return builder.add_node(op, operands);
  }
  return {product(builder, call.input(0), widened(builder, packed), /*b_is_transposed=*/true,
                  call.optional_input(5))};
}

/// A table of embeddings, of which only the rows that are picked are widened.
Results gather_block_quantized(Builder& builder, const Call& call) {
  const ValueId table = call.input(0);
  if (builder.rank(table) != 2 || normal_axis(call.integer("gather_axis", 0), 2) != 0 ||
      normal_axis(call.integer("quantize_axis", 1), 2) != 1)
    unsupported("it must pick rows of a matrix that is quantised along them");
  const int64_t bits = call.integer("bits", 4);
  const int64_t block = call.integer("block_size", 128);
  if (bits != 2 && bits != 4 && bits != 8) unsupported("it has weights of {} bits", bits);
  expect_range("block_size", block, 1, kMaxAttribute);
  const bool is_packed = builder.narrow_bits(table) == 0;
  const Shape shape = builder.shape(table);
  PackedWeights packed{
      table, call.input(2), call.optional_input(3), shape[0], shape[1] * (is_packed ? 8 / bits : 1),
      bits,  block};
  if (const auto in_blocks = is_packed ? as_blocks(builder, packed) : std::nullopt)
    return builder.add_node(BlockGather(), {call.input(1), *in_blocks});
  Shape result = builder.shape(call.input(1));
  packed.rows = element_count(result);
  expect_range("count of indices", packed.rows, 1, kMaxAttribute);
  const ValueId indices = builder.reshape(call.input(1), {packed.rows});
  packed.numbers = builder.gather(packed.numbers, 0, indices);
  packed.scales = builder.gather(packed.scales, 0, indices);
  if (packed.zero_points) packed.zero_points = builder.gather(*packed.zero_points, 0, indices);
  result.push_back(packed.columns);
  return {builder.reshape(is_packed ? widened(builder, packed)
                                    : dequantised(builder, packed.numbers,
                                                  {packed.scales, packed.zero_points, 1, block}),
                          result)};
}

constexpr Operator kQuantisedOperators[] = {
    // `saturate` concerns only 8-bit floats, which are declined by type.
    {"QuantizeLinear", quantize_linear, 3, "axis block_size output_dtype precision saturate"},
    {"DequantizeLinear", dequantize_linear, 3, "axis block_size output_dtype"},
    {"DynamicQuantizeLinear", dynamic_quantize_linear, 1},
    {"MatMulInteger", matmul_integer, 4},
    {"ConvInteger", conv_integer, 4, "auto_pad dilations group kernel_shape pads strides"},
    {"QLinearConv", qlinear_conv, 9, "auto_pad dilations group kernel_shape pads strides"},
    {"QLinearMatMul", qlinear_matmul, 8},
    {"com.microsoft.QuantizeLinear", quantize_linear, 3, "axis"},
    {"com.microsoft.DequantizeLinear", dequantize_linear, 3, "axis"},
    {"com.microsoft.QLinearConv", qlinear_conv, 9,
     "auto_pad channels_last dilations group kernel_shape pads strides"},
    {"com.microsoft.QGemm", qgemm, 9, "alpha transA transB"},
    {"com.microsoft.QLinearAdd", qlinear_binary<Add>, 8},
    {"com.microsoft.QLinearMul", qlinear_binary<Mul>, 8},
    {"com.microsoft.QLinearSigmoid", qlinear_unary, 5},
    {"com.microsoft.QLinearLeakyRelu", qlinear_unary, 5, "alpha"},
    {"com.microsoft.QLinearSoftmax", qlinear_unary, 5, "axis opset"},
    {"com.microsoft.QLinearReduceMean", qlinear_unary, 5, "axes keepdims"},
    {"com.microsoft.QLinearGlobalAveragePool", qlinear_unary, 5, "channels_last"},
    {"com.microsoft.QLinearAveragePool", qlinear_unary, 5,
     "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
    {"com.microsoft.QLinearConcat", qlinear_concat, kAnyCount, "axis"},
    {"com.microsoft.QLinearWhere", qlinear_where, 9},
    {"com.microsoft.GatherBlockQuantized", gather_block_quantized, 4,
     "bits block_size gather_axis quantize_axis"},
    // accuracy_level only allows less precision, and only the host's CPU makes use of that.
    {"com.microsoft.MatMulNBits", matmul_nbits, 6, "K N accuracy_level bits block_size"},
};

}  // namespace

std::span<const Operator> quantised_operators() { return kQuantisedOperators; }

}  // namespace tg::onnx
