// Convolutions, products, pools and reductions.
#include <algorithm>
#include <bit>
#include <cmath>

#include "formats/tosa/call.hpp"
#include "graph/ops/arg_max.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/rules.hpp"

namespace tg::tosa {
namespace {

using Reduction = ops::Reduce::Kind;

/// Each list ends with the numbers for the rows and the columns. `pad` has two for each.
ops::Window window_of(const Shape& pad, const Shape& stride, const Shape& dilation = {1, 1}) {
  return {{stride.end()[-2], dilation.end()[-2], pad.end()[-4], pad.end()[-3]},
          {stride.back(), dilation.back(), pad.end()[-2], pad.back()}};
}

ValueId ranked(const Call& call, ValueId x, int rank) {
  ops::expect_rank("operand", call.builder.type(x), rank);
  return x;
}

/// One bias may stand for all.
ValueId bias_of(const Call& call, ValueId weights) {
  return call.builder.broadcast(call.plain(2), {call.builder.shape(weights)[0]});
}

template <class Layer>
Imported weighted(const Call& call, const Layer& op, ValueId x, ValueId weights) {
  Builder& b = call.builder;
  const ValueId bias = bias_of(call, weights);
  if (call.is_real()) return b.add(op, {x, weights, bias});
  return with_sums(call, [=, &b](const Finish& finish) {
    return b.add(op, {x, with_exact_scales(b, weights, finish), bias}, finish.type);
  });
}

ops::Conv conv_of(const Call& call, size_t axes) {
  const auto& how = call.attributes<fb::Convolution>();
  ops::Conv op;
  op.window =
      window_of(list_of(how.pad(), 2 * axes, "padding"), list_of(how.stride(), axes, "stride"),
                list_of(how.dilation(), axes, "dilation"));
  return op;
}

Imported conv2d(const Call& call) {
  Builder& b = call.builder;
  const ops::Conv op = conv_of(call, 2);
  const ValueId x = ranked(call, call.centred(0, 3), 4);
  const ValueId weights = ranked(call, call.centred(1, 4), 4);
  const Shape kernel = b.shape(weights);
  // A linear layer arrives as a batch of single pixels.
  if (kernel[1] * kernel[2] == 1 && b.shape(x)[1] * b.shape(x)[2] == 1 && !op.window.is_padded())
    return weighted(call, ops::FullyConnected(), x, b.reshape(weights, {kernel[0], kernel[3]}));
  return weighted(call, op, x, weights);
}

Imported depthwise_conv2d(const Call& call) {
  Builder& b = call.builder;
  const ValueId given = ranked(call, call.centred(1, 4), 4);
  const Shape kernel = b.shape(given);
  ops::Conv op = conv_of(call, 2);
  op.groups = kernel[2];
  const ValueId taps = b.reshape(given, {kernel[0], kernel[1], kernel[2] * kernel[3], 1});
  return weighted(call, op, call.centred(0, 3), b.transpose(taps, {2, 0, 1, 3}));
}

Imported transpose_conv2d(const Call& call) {
  const auto& how = call.attributes<fb::TransposedConvolution>();
  Shape pad = list_of(how.pad(), 4, "padding");
  for (int64_t& added : pad) added = -added;
  ops::ConvTranspose op;
  op.window = window_of(pad, list_of(how.stride(), 2, "stride"));
  return weighted(call, op, call.centred(0, 3), ranked(call, call.centred(1, 4), 4));
}

/// The slices that the kernel covers along the depth become the channels of a 2-D convolution.
Imported conv3d(const Call& call) {
  Builder& b = call.builder;
  const auto& how = call.attributes<fb::Convolution>();
  const ops::Conv op = conv_of(call, 3);
  const ops::Window depth{
      {how.stride()->Get(0), how.dilation()->Get(0), how.pad()->Get(0), how.pad()->Get(1)}};
  depth.verify();
  const ValueId given = ranked(call, call.centred(1, 4), 5);
  const ValueId x = ranked(call, call.centred(0, 3), 5);
  const Shape in = b.shape(x);
  const Shape kernel = b.shape(given);
  const int64_t slices = depth.y.positions(in[1], kernel[1]);
  const int64_t channels = element_count(std::array{kernel[1], in[4]});
  const ValueId covered = b.pick(
      b.pad(x, 1, depth.y.pad_before, depth.y.pad_after), 1,
      element_count(std::array{slices, kernel[1]}),
      [&](int64_t i) { return depth.y.source(i / kernel[1], i % kernel[1]) + depth.y.pad_before; });
  const auto deepened = [&](ValueId value, const Shape& shape) {
    const ValueId moved = b.move_axis(b.reshape(value, shape), 1, 3);
    return b.reshape(moved, {shape[0], shape[2], shape[3], channels});
  };
  const ValueId images =
      deepened(covered, {element_count(std::array{in[0], slices}), kernel[1], in[2], in[3], in[4]});
  const ValueId weights = deepened(given, kernel);
  const ValueId bias = bias_of(call, weights);
  const Shape flat = op.infer(std::array{b.type(images), b.type(weights)})[0].shape;
  const Shape shape{in[0], slices, flat[1], flat[2], flat[3]};
  if (call.is_real()) return b.reshape(b.add(op, {images, weights, bias}), shape);
  return with_sums(call, [=, &b](const Finish& finish) {
    const ValueId scaled = with_exact_scales(b, weights, finish);
    return b.reshape(b.add(op, {images, scaled, bias}, finish.type.with_shape(flat)), shape);
  });
}

Imported matmul(const Call& call) {
  Builder& b = call.builder;
  const ValueId left = call.centred(0, 2);
  const ValueId right = call.centred(1, 3);
  if (call.is_real()) {
    const DType dtype = call.result().dtype;
    return b.add(ops::MatMul(), {b.cast(left, dtype), b.cast(right, dtype)});
  }
  const auto make = [=, &b](const Finish& finish) {
    return b.add(ops::MatMul(), {left, with_exact_scales(b, right, finish)}, finish.type);
  };
  return with_sums(call, make, false);
}

/// Rescales the sum under a window, channel by channel. That is a convolution with ones.
ValueId window_sums(Builder& b, ValueId x, int64_t height, int64_t width, const ops::Window& window,
                    const Finish& finish) {
  ops::Conv op;
  op.window = window;
  op.groups = b.shape(x)[3];
  const ValueId ones = b.filled(labelled({DType::I8, {op.groups, height, width, 1}}), 1);
  const std::vector operands{x, with_exact_scales(b, ones, finish)};
  return b.add(op, operands, finish.type.with_shape(op.infer(b.graph().types(operands))[0].shape));
}

ops::Pool pool_of(const Call& call, ops::Pool::Kind kind) {
  const auto& how = call.attributes<fb::Pooling>();
  const Shape kernel = list_of(how.kernel(), 2, "kernel");
  ops::Pool op;
  op.kind = kind;
  op.kernel_height = kernel[0];
  op.kernel_width = kernel[1];
  op.window = window_of(list_of(how.pad(), 4, "padding"), list_of(how.stride(), 2, "stride"));
  op.infer(std::array{call.builder.type(call.x())});
  return op;
}

Imported max_pool(const Call& call) {
  const ops::Pool op = pool_of(call, ops::Pool::Kind::Max);
  const auto pool = [&](ValueId x) { return call.builder.add(op, {x}); };
  if (call.is_real() && call.attributes<fb::Pooling>().nans() == fb::Nans::IGNORE)
    return ignoring_nans(call.builder, call.x(), false, pool);
  return pool(call.x());
}

/// TOSA multiplies a centred sum by a reciprocal that is a little too large. For sums under 2^29
/// that rounds halves away from zero, as a Pool does with the stored numbers.
Imported average_pool(const Call& call) {
  Builder& b = call.builder;
  const ops::Pool op = pool_of(call, ops::Pool::Kind::Average);
  if (call.is_real()) return b.add(op, {call.x()});
  const ValueId x = call.centred(0, 1);
  const TensorType in = b.type(x);
  if (!in.quant) bad_input("its input {} must have 8 or 16 bits", describe(in));
  const TensorType out = labelled(call.result(), {call.zero_point(2)});
  const int64_t taps = op.kernel_height * op.kernel_width;
  const bool has_small_sums = taps < int64_t{1} << (in.dtype == DType::I8 ? 21 : 14);
  if (has_small_sums && in.same_encoding(out) && in.quant->zero_point() == 0) return b.add(op, {x});
  if (!op.window.is_padded() && taps <= INT32_MAX) {
    const auto bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(taps - 1)));
    const Scale reciprocal{(((int64_t{1} << 30) + 1) << bits) / taps, 30 + bits};
    return window_sums(b, x, op.kernel_height, op.kernel_width, op.window,
                       {ops::Rescale::by({reciprocal}), out});
  }
  if (!has_small_sums) unsupported("its padded window has {} elements", taps);
  const ValueId centred = b.add(ops::Rescale(), {x}, labelled({DType::I16, in.shape}));
  return b.add(ops::Rescale(), {b.add(op, {centred})}, out);
}

template <Reduction kKind>
Imported reduce(const Call& call) {
  Builder& b = call.builder;
  const auto along = [&](ValueId x) { return b.reduce(kKind, x, {call.axis()}, true); };
  const bool is_extreme = kKind == Reduction::Max || kKind == Reduction::Min;
  if (is_extreme && call.is_real() && call.attributes<fb::AlongAxis>().nans() == fb::Nans::IGNORE)
    return ignoring_nans(b, call.x(), kKind == Reduction::Min, along);
  return along(is_extreme ? call.x() : call.plain());
}

/// Sums of narrow numbers along neighbouring axes are one layer with weights of 1.
Imported reduce_sum(const Call& call) {
  Builder& b = call.builder;
  const int64_t axis = call.axis();
  std::optional<Widened> source = call.imported(0).widened;
  if (!source || !source->rescaling.is_power_of_two(0)) return reduce<Reduction::Sum>(call);
  Shape& axes = source->summed_axes;
  axes.insert(std::ranges::upper_bound(axes, axis), axis);
  if (std::ranges::adjacent_find(axes, [](int64_t a, int64_t next) { return next != a + 1; }) !=
      axes.end())
    return reduce<Reduction::Sum>(call);
  const Shape shape = b.shape(source->narrow);
  const int64_t outer = onnx::span_count(shape, 0, axes.front());
  const int64_t count = onnx::span_count(shape, axes.front(), axes.back() + 1);
  const int64_t inner = onnx::span_count(shape, axes.back() + 1);
  // Longer sums of int16 could pass 32 bits.
  if (count == 0 || inner == 0 || count > UINT16_MAX) return reduce<Reduction::Sum>(call);
  const auto make = [=, &b, x = source->narrow](const Finish& finish) {
    if (inner > 1) {
      const ValueId rows = b.reshape(x, {1, outer, count, inner});
      return b.reshape(window_sums(b, rows, 1, count, {}, finish), finish.type.shape);
    }
    const ValueId ones =
        with_exact_scales(b, b.filled(labelled({DType::I8, {1, count}}), 1), finish);
    const ValueId sums = b.add(ops::FullyConnected(), {b.reshape(x, {outer, count}), ones},
                               finish.type.with_shape({outer, 1}));
    return b.reshape(sums, finish.type.shape);
  };
  Imported sums = with_sums(call, make, false);
  sums.widened = source;
  return sums;
}

Imported arg_max(const Call& call) {
  Builder& b = call.builder;
  ops::ArgMax op;
  op.axis = call.axis();
  ValueId x = call.x();
  if (call.is_real() && call.attributes<fb::AlongAxis>().nans() == fb::Nans::IGNORE)
    x = b.select(b.compare(ops::Compare::Kind::Equal, x, x), x, b.scalar(-INFINITY, x));
  return b.add(op, {x}, TensorType{DType::I32, op.infer(std::array{b.type(x)})[0].shape});
}

}  // namespace

std::span<const Operator> layer_operators() {
  static const Operator kOperators[] = {
      {1, "ARGMAX", arg_max},
      {2, "AVG_POOL2D", average_pool, false, {1}},
      {3, "CONV2D", conv2d, false, {3, 4}},
      {4, "CONV3D", conv3d, false, {3, 4}},
      {5, "DEPTHWISE_CONV2D", depthwise_conv2d, false, {3, 4}},
      {7, "MATMUL", matmul, false, {2, 3}},
      {8, "MAX_POOL2D", max_pool, true},
      {10, "TRANSPOSE_CONV2D", transpose_conv2d, false, {3, 4}},
      {49, "REDUCE_ALL", reduce<Reduction::Min>},
      {50, "REDUCE_ANY", reduce<Reduction::Max>},
      {51, "REDUCE_MAX", reduce<Reduction::Max>, true},
      {52, "REDUCE_MIN", reduce<Reduction::Min>, true},
      {53, "REDUCE_PRODUCT", reduce<Reduction::Product>},
      {54, "REDUCE_SUM", reduce_sum},
  };
  return kOperators;
}

}  // namespace tg::tosa
