#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "formats/tflite/builtins.hpp"
#include "formats/tflite/import/importer.hpp"
#include "graph/ops/arg_max.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/elements.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/hybrid.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/resize.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/softmax.hpp"

namespace tg::tflite {
namespace {

Shape shape4(const Importer& in, size_t index) {
  const TensorType type = in.input_type(index);
  ops::expect_rank(fmt::format("input {}", index), type, 4);
  return type.shape;
}

template <class Options>
ops::Window window_of(const Options& options, const Shape& image, int64_t height, int64_t width) {
  ops::Window window{{options.stride_h()}, {options.stride_w()}};
  if constexpr (requires { options.dilation_h(); }) {
    window.y.dilation = options.dilation_h();
    window.x.dilation = options.dilation_w();
  }
  window.verify();
  return {with_padding(window.y, options.padding(), image[1], height),
          with_padding(window.x, options.padding(), image[2], width)};
}

/// x, the weights and the bias, if input `bias_index` is one.
std::vector<ValueId> with_bias(Importer& in, ValueId x, ValueId weights, size_t bias_index,
                               fb::TensorType bias_type = fb::TensorType::FLOAT32) {
  if (in.has_input(bias_index)) {
    return {x, weights, in.reshape(in.input(bias_index), {in.input_type(bias_index).elements()})};
  }
  // The bias's type sets the width of the sums, and with it the rounding.
  if (in.type(x).dtype == DType::I16 && bias_type == fb::TensorType::INT32 &&
      in.type(weights).elements() > 0) {
    return {x, weights, in.constant(Tensor::zeros({DType::I32, {in.type(weights).shape[0]}}))};
  }
  return {x, weights};
}

bool is_hybrid(const Importer& in) {
  return in.input_type(0).dtype == DType::F32 && !is_float(in.input_type(1).dtype);
}

template <class Options>
void finish_conv(Importer& in, const Options& options, const std::vector<ValueId>& operands) {
  const Shape image = shape4(in, 0);
  const Shape kernel = in.type(operands[1]).shape;
  ops::Conv conv;
  conv.window = window_of(options, image, kernel[1], kernel[2]);
  conv.groups = std::max<int64_t>(image[3] / std::max<int64_t>(kernel[3], 1), 1);
  conv.bounds = bounds_of(options.activation());
  if (!is_hybrid(in)) return in.finish(conv, operands);
  ops::Hybrid hybrid;
  hybrid.conv = conv;
  if (in.code() == Code::DEPTHWISE_CONV_2D) {
    hybrid.kind = ops::Hybrid::Kind::Depthwise;
  } else if (const auto quant = in.input_type(1).quant; quant && conv.groups == 1) {
    // No option says this: LiteRT goes by whether the scales differ.
    hybrid.is_symmetric = std::count(quant->scales.begin(), quant->scales.end(), quant->scale()) ==
                          std::ssize(quant->scales);
  }
  in.finish(hybrid, operands);
}

void conv(Importer& in) {
  const auto& options = in.options<fb::Conv2DOptions>();
  shape4(in, 1);
  finish_conv(in, options, with_bias(in, in.input(0), in.input(1), 2, options.bias_type()));
}

void depthwise_conv(Importer& in) {
  ops::expect_range("weights' first extent", shape4(in, 1)[0], 1, 1);
  const ValueId weights = in.transpose(in.input(1), {3, 1, 2, 0});
  finish_conv(in, in.options<fb::DepthwiseConv2DOptions>(), with_bias(in, in.input(0), weights, 2));
}

/// The padding is that of the convolution which leads back from the output.
template <class Options>
ops::ConvTranspose transposed_conv(const Options& options, const Shape& image, const Shape& out,
                                   const Shape& kernel) {
  ops::ConvTranspose conv;
  conv.window = window_of(options, out, kernel[1], kernel[2]);
  for (const int axis : {1, 2}) {
    ops::WindowAxis& along = axis == 1 ? conv.window.y : conv.window.x;
    along.pad_after =
        (image[axis] - 1) * along.stride + along.reach(kernel[axis]) - along.pad_before - out[axis];
  }
  return conv;
}

void transpose_conv(Importer& in) {
  const auto& options = in.options<fb::TransposeConvOptions>();
  const Shape out = in.ints(0, 4);
  const Shape kernel = shape4(in, 1);
  const Shape image = shape4(in, 2);
  element_count(out);
  ops::ConvTranspose conv = transposed_conv(options, image, out, kernel);
  conv.bounds = bounds_of(options.activation());
  in.finish(conv, with_bias(in, in.input(2), in.input(1), 3, options.bias_type()));
}

/// How a 3-D kernel [D, ...] moves through the depth of `volume`.
ops::WindowAxis depth_window(const Importer& in, const Shape& volume, size_t data_index) {
  constexpr int64_t kMostPlanes = 64;
  const auto& options = in.options<fb::Conv3DOptions>();
  for (const size_t index : {data_index, size_t{1}}) {
    ops::expect_rank(fmt::format("input {}", index), in.input_type(index), 5);
    if (!is_float(in.input_type(index).dtype)) unsupported("it is not in floats");
  }
  const int64_t planes = in.input_type(1).shape[0];
  if (planes < 1 || planes > kMostPlanes)
    unsupported("its kernel is not from 1 to {} deep", kMostPlanes);
  const ops::WindowAxis depth{options.stride_d(), options.dilation_d_factor()};
  ops::Window{depth}.verify();
  return with_padding(depth, options.padding(), volume[1], planes);
}

ValueId without_depth(Importer& in, ValueId volume) {
  const Shape shape = in.type(volume).shape;
  return in.reshape(volume, {shape[0] * shape[1], shape[2], shape[3], shape[4]});
}

ValueId padded_in_depth(Importer& in, ValueId volume, int64_t before, int64_t after) {
  ops::Pad pad;
  pad.before = {0, before, 0, 0, 0};
  pad.after = {0, after, 0, 0, 0};
  return in.add(pad, {volume});
}

/// Adds up what `op` makes of each plane of `weights`, and of the planes of `x` that it meets.
void finish_volume(Importer& in, const Op& op, ValueId x, ValueId weights, size_t bias_index,
                   const ops::WindowAxis& depth, int64_t planes) {
  const auto term = [&](int64_t tap) {
    const ValueId images =
        without_depth(in, in.slice(x, 1, tap * depth.dilation, planes, depth.stride));
    const ValueId plane = without_depth(in, in.slice(weights, 0, tap, 1));
    return in.add(op,
                  tap == 0 ? with_bias(in, images, plane, bias_index) : std::vector{images, plane});
  };
  ValueId sum = term(0);
  for (int64_t tap = 1; tap < in.type(weights).shape[0]; ++tap)
    sum = in.binary(ops::Binary::Kind::Add, sum, term(tap));
  ops::Clamp activation;
  activation.bounds = bounds_of(in.options<fb::Conv3DOptions>().activation());
  const Shape out = in.type(sum).shape;
  in.finish_copy(in.add(activation, {sum}), {in.type(x).shape[0], planes, out[1], out[2], out[3]});
}

/// The weights of CONV_3D are [D, H, W, C, O].
void conv_3d(Importer& in) {
  const Shape x = in.input_type(0).shape;
  const ops::WindowAxis depth = depth_window(in, x, 0);
  const Shape kernel = in.input_type(1).shape;
  ops::Conv conv;
  conv.window =
      window_of(in.options<fb::Conv3DOptions>(), {x.begin() + 1, x.end()}, kernel[1], kernel[2]);
  const ValueId padded = padded_in_depth(in, in.input(0), depth.pad_before, depth.pad_after);
  finish_volume(in, conv, padded, in.transpose(in.input(1), {0, 4, 1, 2, 3}), 2, depth,
                depth.positions(x[1], kernel[0]));
}

/// The weights are [D, H, W, O, C]. In depth it is a plain convolution, with the planes of the
/// weights reversed and with zeros between those of the input.
void transpose_conv_3d(Importer& in) {
  const Shape out = in.ints(0, 5);
  element_count(out);
  const ops::WindowAxis depth = depth_window(in, out, 2);
  const Shape kernel = in.input_type(1).shape;
  const Shape x = in.input_type(2).shape;
  if (depth.positions(out[1], kernel[0]) != x[1])
    bad_input("its output {} does not fit its input {}", list_text(out), list_text(x));
  const ops::ConvTranspose conv =
      transposed_conv(in.options<fb::Conv3DOptions>(), {x.begin() + 1, x.end()},
                      {out.begin() + 1, out.end()}, kernel);
  ValueId spread = in.reshape(in.input(2), {x[0] * x[1], 1, x[2], x[3], x[4]});
  spread = in.reshape(padded_in_depth(in, spread, 0, depth.stride - 1),
                      {x[0], x[1] * depth.stride, x[2], x[3], x[4]});
  spread = padded_in_depth(in, spread, depth.reach(kernel[0]) - 1 - depth.pad_before,
                           std::max<int64_t>(out[1] + depth.pad_before - x[1] * depth.stride, 0));
  const ValueId reversed = in.slice(in.input(1), 0, kernel[0] - 1, kernel[0], -1);
  finish_volume(in, conv, spread, in.transpose(reversed, {0, 3, 1, 2, 4}), 3, {1, depth.dilation},
                out[1]);
}

void fully_connected(Importer& in) {
  const auto* options = in.optional_options<fb::FullyConnectedOptions>();
  if (options && options->weights_format() != 0) unsupported("its weights are shuffled");
  const TensorType weights = in.input_type(1);
  ops::expect_rank("weight tensor", weights, 2);
  const int64_t depth = weights.shape[1];
  const int64_t elements = in.input_type(0).elements();
  ValueId x = in.input(0);
  if (!(options && options->keep_num_dims()) && depth > 0 && elements % depth == 0) {
    x = in.reshape(x, {elements / depth, depth});
  }
  ops::FullyConnected op;
  if (options) op.bounds = bounds_of(options->activation());
  const std::vector<ValueId> operands =
      with_bias(in, x, in.input(1), 2, options ? options->bias_type() : fb::TensorType::FLOAT32);
  if (!is_hybrid(in)) return in.finish(op, operands);
  ops::Hybrid hybrid;
  hybrid.kind = ops::Hybrid::Kind::FullyConnected;
  hybrid.conv.bounds = op.bounds;
  hybrid.is_symmetric = !(options && options->asymmetric_quantize_inputs());
  in.finish(hybrid, operands);
}

void batch_matmul(Importer& in) {
  const auto* options = in.optional_options<fb::BatchMatMulOptions>();
  const auto operand = [&](size_t index, bool is_transposed) {
    std::vector<int64_t> order = ops::progression<Shape>(in.input_type(index).rank(), 0, 1);
    if (!is_transposed || order.size() < 2) return in.input(index);
    std::swap(order.back(), order.end()[-2]);
    return in.transpose(in.input(index), order);
  };
  in.finish(ops::MatMul{},
            {operand(0, options && options->adj_x()), operand(1, options && options->adj_y())});
}

ops::Pool pool_of(const Importer& in, ops::Pool::Kind kind) {
  const auto& options = in.options<fb::Pool2DOptions>();
  ops::Pool op;
  op.kind = kind;
  op.kernel_height = options.filter_height();
  op.kernel_width = options.filter_width();
  op.window = window_of(options, shape4(in, 0), op.kernel_height, op.kernel_width);
  op.bounds = bounds_of(options.activation());
  return op;
}

void pool(Importer& in, ops::Pool::Kind kind) { in.finish(pool_of(in, kind), {in.input(0)}); }

void l2_pool(Importer& in) {
  if (!is_float(in.input_type(0).dtype)) unsupported("it is not in floats");
  ops::Pool mean = pool_of(in, ops::Pool::Kind::Average);
  ops::Clamp activation;
  std::swap(mean.bounds, activation.bounds);
  const ValueId squares = in.binary(ops::Binary::Kind::Mul, in.input(0), in.input(0));
  in.finish(activation,
            {in.add(of_kind<ops::Unary>(ops::Unary::Kind::Sqrt), {in.add(mean, {squares})})});
}

/// With this option, int16 ADD and SUB shift an operand instead of rescaling it, and round
/// otherwise, if all scales are powers of two.
bool shifts_an_operand(const Importer& in) {
  std::vector<float> exponents;
  for (const TensorType& type : {in.input_type(0), in.input_type(1), in.declared_output()}) {
    if (type.dtype != DType::I16 || !ops::is_quantised(type)) return false;
    const float exponent = std::log2(type.quant->scale());
    if (std::abs(exponent - exponents.emplace_back(std::round(exponent))) >= 1e-3F) return false;
  }
  return exponents[0] != exponents[2] || exponents[1] != exponents[2];
}

template <class Options>
void read_binary_options(const Importer& in, ops::Binary& op) {
  const auto* options = in.optional_options<Options>();
  if (!options) return;
  op.bounds = bounds_of(options->activation());
  if constexpr (requires { options->pot_scale_int16(); }) {
    if (options->pot_scale_int16() && shifts_an_operand(in)) {
      unsupported("it uses the old int16 arithmetic for power-of-two scales (pot_scale_int16)");
    }
  }
}

void binary(Importer& in, ops::Binary::Kind kind, ValueId second) {
  ops::Binary op;
  op.kind = kind;
  read_binary_options<fb::AddOptions>(in, op);
  read_binary_options<fb::SubOptions>(in, op);
  read_binary_options<fb::MulOptions>(in, op);
  read_binary_options<fb::DivOptions>(in, op);
  in.finish(op, {in.input(0), second});
}

void unary(Importer& in, ops::Unary::Kind kind) {
  using Kind = ops::Unary::Kind;
  ops::Unary op;
  op.kind = kind;
  if (kind == Kind::Elu) op.alpha = 1;
  if (const auto* leaky = in.optional_options<fb::LeakyReluOptions>();
      leaky && kind == Kind::LeakyRelu) {
    op.alpha = leaky->alpha();
  }
  if (const auto* gelu = in.optional_options<fb::GeluOptions>(); gelu && kind == Kind::Gelu) {
    op.kind = gelu->approximate() ? Kind::GeluTanh : Kind::Gelu;
  }
  in.finish(op, {in.input(0)});
}

void clamp(Importer& in, ops::Bounds bounds) {
  ops::Clamp op;
  op.bounds = bounds;
  in.finish(op, {in.input(0)});
}

void reduce(Importer& in, ops::Reduce::Kind kind) {
  ops::Reduce op;
  op.kind = kind;
  const auto* options = in.optional_options<fb::ReducerOptions>();
  op.keep_axes = options && options->keep_dims();
  const int rank = in.input_type(0).rank();
  if (rank > 0) op.axes = in.ints(1);
  for (int64_t& axis : op.axes) axis = resolve_axis(axis, rank);
  std::sort(op.axes.begin(), op.axes.end());
  op.axes.erase(std::unique(op.axes.begin(), op.axes.end()), op.axes.end());
  in.finish(op, {in.input(0)});
}

/// Numbers in the opposite order. Narrow integers go through int32: floats would be quantised.
ValueId negated(Importer& in, ValueId x) {
  if (byte_width(in.type(x).dtype) < 4) x = in.add(ops::Cast{}, {x}, {DType::I32});
  ops::Unary negate;
  negate.kind = ops::Unary::Kind::Neg;
  return in.add(negate, {x});
}

void arg_max(Importer& in) {
  ops::ArgMax op;
  op.axis = resolve_axis(in.ints(1, 1)[0], in.input_type(0).rank());
  in.finish(op, {in.code() == Code::ARG_MIN ? negated(in, in.input(0)) : in.input(0)});
}

void softmax(Importer& in) {
  ops::Softmax op;
  op.beta = in.options<fb::SoftmaxOptions>().beta();
  in.finish(op, {in.input(0)});
}

template <class Options>
void resize(Importer& in, ops::Resize::Mode mode) {
  ops::Resize op;
  op.mode = mode;
  if (const auto* options = in.optional_options<Options>()) {
    if (options->align_corners() && options->half_pixel_centers()) {
      unsupported("it has both align_corners and half_pixel_centers");
    }
    if (options->align_corners()) op.grid = ops::Resize::Grid::AlignCorners;
    if (options->half_pixel_centers()) op.grid = ops::Resize::Grid::HalfPixel;
  }
  const Shape size = in.ints(1, 2);
  op.height = size[0];
  op.width = size[1];
  in.finish(op, {in.input(0)});
}

using Import = void (*)(Importer&);

constexpr std::pair<Code, Import> kArithmeticImports[] = {
    {Code::CONV_2D, conv},
    {Code::DEPTHWISE_CONV_2D, depthwise_conv},
    {Code::TRANSPOSE_CONV, transpose_conv},
    {Code::CONV_3D, conv_3d},
    {Code::CONV_3D_TRANSPOSE, transpose_conv_3d},
    {Code::L2_POOL_2D, l2_pool},
    {Code::FULLY_CONNECTED, fully_connected},
    {Code::BATCH_MATMUL, batch_matmul},
    {Code::MAX_POOL_2D, [](Importer& in) { pool(in, ops::Pool::Kind::Max); }},
    {Code::AVERAGE_POOL_2D, [](Importer& in) { pool(in, ops::Pool::Kind::Average); }},
    {Code::SQUARE, [](Importer& in) { binary(in, ops::Binary::Kind::Mul, in.input(0)); }},
    {Code::RELU, [](Importer& in) { clamp(in, {.min = 0}); }},
    {Code::RELU6, [](Importer& in) { clamp(in, {0, 6}); }},
    {Code::RELU_N1_TO_1, [](Importer& in) { clamp(in, {-1, 1}); }},
    {Code::RELU_0_TO_1, [](Importer& in) { clamp(in, {0, 1}); }},
    {Code::ARG_MAX, arg_max},
    {Code::ARG_MIN, arg_max},
    {Code::SOFTMAX, softmax},
    {Code::QUANTIZE, [](Importer& in) { in.finish(ops::Convert{}, {in.input(0)}); }},
    {Code::DEQUANTIZE, [](Importer& in) { in.finish(ops::Convert{}, {in.input(0)}); }},
    {Code::CAST, [](Importer& in) { in.finish(ops::Cast{}, {in.input(0)}); }},
    {Code::RESIZE_BILINEAR,
     [](Importer& in) { resize<fb::ResizeBilinearOptions>(in, ops::Resize::Mode::Linear); }},
    {Code::RESIZE_NEAREST_NEIGHBOR,
     [](Importer& in) {
       resize<fb::ResizeNearestNeighborOptions>(in, ops::Resize::Mode::Nearest);
     }},
};

}  // namespace

bool import_arithmetic(Importer& in) {
  if (const auto function = kind_of(kArithmeticImports, in.code())) {
    (*function)(in);
  } else if (const auto binary_kind = kind_of(kBinaryCodes, in.code())) {
    binary(in, *binary_kind, in.input(1));
  } else if (const auto unary_kind = kind_of(kUnaryCodes, in.code())) {
    unary(in, *unary_kind);
  } else if (const auto reduce_kind = kind_of(kReduceCodes, in.code())) {
    reduce(in, *reduce_kind);
  } else {
    return false;
  }
  return true;
}

}  // namespace tg::tflite
