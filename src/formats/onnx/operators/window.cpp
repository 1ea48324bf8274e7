// Convolutions and pools. Those along three axes are made of planar ones.
#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/onnx/operators.hpp"
#include "formats/onnx/windows.hpp"
#include "graph/ops/arg_max.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/scatter.hpp"

namespace tg::onnx {
namespace {

using namespace ops;
using enum Binary::Kind;

/// Each group of a ConvTranspose becomes nodes of its own.
constexpr int64_t kMaxTransposedGroups = 4096;

/// The window over the last two axes, or over a row.
Window planar(const SpatialAxes& axes) {
  if (axes.size() > 3) unsupported("it has {} spatial axes; we take 1 to 3", axes.size());
  return {axes.size() > 1 ? axes.end()[-2].window : WindowAxis{}, axes.back().window};
}

Shape kernel_of(const Builder& builder, const Call& call, ValueId weights) {
  const Shape shape = builder.shape(weights);
  if (shape.size() < 3 || (call.has("kernel_shape") && call.integers("kernel_shape") !=
                                                           Shape(shape.begin() + 2, shape.end()))) {
    bad_input("its weights {} do not fit its input or its kernel_shape", list_text(shape));
  }
  return {shape.begin() + 2, shape.end()};
}

/// Applies `layer` to [N, D, H, W, C] as a batch of planes.
ValueId on_planes(Builder& builder, ValueId volume, const std::function<ValueId(ValueId)>& layer) {
  const Shape in = builder.shape(volume);
  const ValueId planes = layer(builder.reshape(volume, {in[0] * in[1], in[2], in[3], in[4]}));
  const Shape out = builder.shape(planes);
  return builder.reshape(planes, {in[0], in[1], out[1], out[2], out[3]});
}

/// The sum over the kernel's depth of `term(tap)`, plus the bias, as [N, C, D, H, W].
ValueId sum_over_depth(Builder& builder, const Call& call, int64_t taps,
                       const std::function<ValueId(int64_t)>& term) {
  ValueId sum = term(0);
  for (int64_t tap = 1; tap < taps; ++tap) sum = builder.binary(Add, sum, term(tap));
  if (call.has_input(2))
    sum = builder.binary(Add, sum, builder.reshape(call.input(2), {builder.shape(sum)[4]}));
  return builder.move_axis(sum, 4, 1);
}

Results conv(Builder& builder, const Call& call) {
  const ValueId weights = call.input(1);
  const SpatialAxes axes =
      read_windows(call, builder.shape(call.input(0)), kernel_of(builder, call, weights));
  Conv op;
  op.window = planar(axes);
  op.groups = call.integer("group", 1);
  if (axes.size() < 3) {
    std::vector<ValueId> operands{to_channels_last(builder, call.input(0)),
                                  to_channels_last(builder, weights)};
    if (call.has_input(2)) operands.push_back(call.input(2));
    return {to_channels_first(builder, builder.add(op, operands), builder.rank(weights))};
  }
  const WindowAxis& depth = axes[0].window;
  const ValueId x =
      builder.pad(builder.move_axis(call.input(0), 1, 4), 1, depth.pad_before, depth.pad_after);
  return {sum_over_depth(builder, call, axes[0].kernel, [&](int64_t tap) {
    const ValueId filter = to_channels_last(builder, builder.at(weights, 2, tap));
    const ValueId met =
        builder.slice(x, 1, tap * depth.dilation, axes[0].positions(), depth.stride);
    return on_planes(builder, met,
                     [&](ValueId planes) { return builder.add(op, {planes, filter}); });
  })};
}

/// `x` is channels last, and `weights` are as ONNX has them for one or two spatial axes.
ValueId planar_conv_transpose(Builder& builder, const Call& call, const Window& window, ValueId x,
                              ValueId weights, bool adds_bias) {
  weights = builder.transpose(to_channels_last(builder, weights), {3, 1, 2, 0});
  const Shape kernel = builder.shape(weights);
  const int64_t groups = call.integer("group", 1);
  if (groups < 1 || groups > kernel[3] || kernel[3] % groups != 0 ||
      kernel[3] != builder.shape(x)[3] ||
      (adds_bias && builder.shape(call.input(2)) != Shape{groups * kernel[0]})) {
    bad_input("its weights and bias do not fit {} channels in {} groups", builder.shape(x)[3],
              groups);
  }
  if (groups > kMaxTransposedGroups) unsupported("it has over {} groups", kMaxTransposedGroups);
  ConvTranspose op;
  op.window = window;
  std::vector<ValueId> parts;
  for (int64_t group = 0; group < groups; ++group) {
    const auto share = [&](ValueId whole, int axis) {
      const int64_t size = builder.shape(whole)[axis] / groups;
      return builder.slice(whole, axis, group * size, size);
    };
    std::vector<ValueId> operands{share(x, 3), share(weights, 3)};
    if (adds_bias) operands.push_back(share(call.input(2), 0));
    parts.push_back(builder.add(op, operands));
  }
  return builder.concat(parts, 3);
}

Results conv_transpose(Builder& builder, const Call& call) {
  const ValueId weights = call.input(1);
  const SpatialAxes axes = read_transposed_windows(call, builder.shape(call.input(0)),
                                                   kernel_of(builder, call, weights));
  const Window window = planar(axes);
  if (axes.size() < 3) {
    const ValueId y =
        planar_conv_transpose(builder, call, window, to_channels_last(builder, call.input(0)),
                              weights, call.has_input(2));
    return {to_channels_first(builder, y, builder.rank(weights))};
  }
  const ValueId x = builder.move_axis(call.input(0), 1, 4);
  const WindowAxis& depth = axes[0].window;
  const int64_t inputs = axes[0].input;
  const int64_t outputs = depth.source(inputs - 1, axes[0].kernel - 1) + 1 - depth.pad_after;
  return {sum_over_depth(builder, call, axes[0].kernel, [&](int64_t tap) {
    const ValueId y = on_planes(builder, x, [&](ValueId planes) {
      return planar_conv_transpose(builder, call, window, planes, builder.at(weights, 2, tap),
                                   /*adds_bias=*/false);
    });
    // Output planes that this tap does not reach take an added plane of zeros.
    return builder.pick(builder.pad(y, 1, 0, 1), 1, outputs, [&](int64_t plane) {
      const int64_t distance = plane - depth.source(0, tap);
      return distance >= 0 && distance % depth.stride == 0
                 ? std::min(distance / depth.stride, inputs)
                 : inputs;
    });
  })};
}

/// Makes the window's padding part of x, as zeros.
ValueId absorb_padding(Builder& builder, ValueId x, Window& window) {
  if (!window.is_padded()) return x;
  Pad pad;
  pad.before = {0, std::exchange(window.y.pad_before, 0), std::exchange(window.x.pad_before, 0), 0};
  pad.after = {0, std::exchange(window.y.pad_after, 0), std::exchange(window.x.pad_after, 0), 0};
  return builder.add(pad, {x});
}

/// Which padding counts towards an average: none, what the node states, or also ceil_mode's.
enum class Counted : uint8_t { None, Stated, All };

ValueId planar_pool(Builder& builder, ValueId x, Pool::Kind kind, Counted counted,
                    const SpatialAxis& rows, const SpatialAxis& columns) {
  Pool op;
  op.kind = kind;
  op.kernel_height = rows.kernel;
  op.kernel_width = columns.kernel;
  op.window = {rows.window, columns.window};
  if (counted == Counted::Stated) x = absorb_padding(builder, x, op.window);
  op.window.y.pad_after += rows.overhang;
  op.window.x.pad_after += columns.overhang;
  if (counted == Counted::All) x = absorb_padding(builder, x, op.window);
  return builder.add(op, {x});
}

ValueId pool(Builder& builder, const Call& call, ValueId input, Pool::Kind kind, Counted counted) {
  const SpatialAxes axes = read_windows(call, builder.shape(input), call.integers("kernel_shape"));
  const auto last_two = [&](ValueId x) {
    return planar_pool(builder, x, kind, counted, axes.size() > 1 ? axes.end()[-2] : SpatialAxis{},
                       axes.back());
  };
  if (axes.size() != 3)
    return to_channels_first(builder, last_two(to_channels_last(builder, input)),
                             builder.rank(input));
  ValueId x = on_planes(builder, builder.move_axis(input, 1, 4), last_two);
  Shape shape = builder.shape(x);
  x = planar_pool(builder, builder.reshape(x, {shape[0], shape[1], shape[2] * shape[3], shape[4]}),
                  kind, counted, axes[0], {});
  shape[1] = builder.shape(x)[1];
  return builder.move_axis(builder.reshape(x, shape), 4, 1);
}

/// Where in the flattened input each window has its first maximum.
ValueId maximum_indices(Builder& builder, const Call& call) {
  const Shape shape = builder.shape(call.input(0));
  const SpatialAxes axes = read_windows(call, shape, call.integers("kernel_shape"));
  const int64_t planes = span_count(shape, 0, 2);
  const int64_t area = span_count(shape, 2);
  const ValueId offsets = window_offsets(builder, axes, std::nullopt);
  ArgMax op;
  op.axis = 1;
  const ValueId taps =
      builder.add(op, {builder.gather(builder.reshape(call.input(0), {planes, area}), 1, offsets)});
  ValueId places = gather_elements(builder, offsets, 0, taps);
  if (call.flag("storage_order")) {
    Shape order = axes_from(0, std::ssize(axes));
    std::reverse(order.begin(), order.end());
    const ValueId by_column = builder.transpose(
        builder.reshape(builder.iota(area), Shape(shape.rbegin(), shape.rend() - 2)), order);
    places = builder.gather(builder.reshape(by_column, {area}), 0, places);
  }
  places = builder.binary(Add, places,
                          builder.times(builder.iota(planes, 1), static_cast<double>(area)));
  return builder.reshape(places, with_positions({shape[0], shape[1]}, axes));
}

Results max_pool(Builder& builder, const Call& call) {
  const ValueId y = pool(builder, call, call.input(0), Pool::Kind::Max, Counted::None);
  return call.has_output(1) ? Results{y, maximum_indices(builder, call)} : Results{y};
}

Results max_unpool(Builder& builder, const Call& call) {
  Shape shape = builder.shape(call.input(0));
  const int64_t count = element_count(shape);
  const SpatialAxes axes = read_transposed_windows(call, shape, call.integers("kernel_shape"));
  for (size_t i = 0; i < axes.size(); ++i) {
    shape[i + 2] =
        axes[i].window.source(axes[i].input - 1, axes[i].kernel - 1) + 1 - axes[i].window.pad_after;
  }
  // As in ONNX Runtime and PyTorch, the indices then count within that shape.
  if (call.has_input(2)) shape = call.constant_ints(2, "output shape");
  const ValueId zeros = builder.filled({builder.dtype(call.input(0)), {element_count(shape)}}, 0);
  return {builder.reshape(builder.add(Scatter{}, {zeros, builder.reshape(call.input(1), {count}),
                                                  builder.reshape(call.input(0), {count})}),
                          shape)};
}

Results col2im(Builder& builder, const Call& call) {
  expect_rank("input", builder.type(call.input(0)), 3);
  const Shape in = builder.shape(call.input(0));
  const Shape kernel = call.constant_ints(2, "block shape");
  Shape shape = call.constant_ints(1, "image shape");
  const int64_t area = element_count(shape);
  shape.insert(shape.begin(), {in[0], in[1] / std::max<int64_t>(element_count(kernel), 1)});
  // What falls on padding goes to an added element.
  const ValueId offsets = window_offsets(builder, read_windows(call, shape, kernel), area);
  const int64_t count = builder.type(offsets).elements();
  const int64_t planes = shape[0] * shape[1];
  Scatter op;
  op.kind = Scatter::Kind::Add;
  const ValueId sums =
      builder.add(op, {builder.filled({builder.dtype(call.input(0)), {area + 1, planes}}, 0),
                       builder.reshape(offsets, {count}),
                       builder.transpose(builder.reshape(call.input(0), {planes, count}), {1, 0})});
  return {builder.reshape(builder.transpose(builder.slice(sums, 0, 0, area), {1, 0}), shape)};
}

Results average_pool(Builder& builder, const Call& call) {
  const Counted counted = call.flag("count_include_pad") ? Counted::Stated : Counted::None;
  return {pool(builder, call, call.input(0), Pool::Kind::Average, counted)};
}

/// (the sum of |x|^p)^(1/p), with the sum taken by `sum`.
ValueId lp_norm(Builder& builder, const Call& call, const std::function<ValueId(ValueId)>& sum) {
  expect_range("p", call.integer("p", 2), 1, kMaxAttribute);
  const auto p = static_cast<double>(call.integer("p", 2));
  const auto power = [&](ValueId x, double exponent) {
    return builder.binary(Pow, x, builder.scalar(exponent, x));
  };
  return power(sum(power(builder.unary(Unary::Kind::Abs, call.input(0)), p)), 1 / p);
}

Results lp_pool(Builder& builder, const Call& call) {
  return {lp_norm(builder, call, [&](ValueId x) {
    const ValueId mean = pool(builder, call, x, Pool::Kind::Average, Counted::All);
    return builder.times(mean, static_cast<double>(element_count(call.integers("kernel_shape"))));
  })};
}

ValueId reduce_space(Builder& builder, Reduce::Kind kind, ValueId x) {
  return builder.reduce(kind, x, axes_from(2, builder.rank(x)), /*keep_axes=*/true);
}

Results global_average_pool(Builder& builder, const Call& call) {
  return {reduce_space(builder, Reduce::Kind::Mean, call.input(0))};
}

Results global_max_pool(Builder& builder, const Call& call) {
  const int rank = builder.rank(call.input(0));
  if (rank != 3 && rank != 4) return {reduce_space(builder, Reduce::Kind::Max, call.input(0))};
  const ValueId x = to_channels_last(builder, call.input(0));
  Pool op;
  op.kernel_height = builder.shape(x)[1];
  op.kernel_width = builder.shape(x)[2];
  return {to_channels_first(builder, builder.add(op, {x}), rank)};
}

Results global_lp_pool(Builder& builder, const Call& call) {
  return {lp_norm(builder, call,
                  [&](ValueId x) { return reduce_space(builder, Reduce::Kind::Sum, x); })};
}

constexpr Operator kWindowOperators[] = {
    {"Conv", conv, 3, "auto_pad dilations group kernel_shape pads strides"},
    {"ConvTranspose", conv_transpose, 3,
     "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
    {"MaxPool", max_pool, 1,
     "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
    {"AveragePool", average_pool, 1,
     "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
    {"LpPool", lp_pool, 1, "auto_pad ceil_mode dilations kernel_shape p pads strides"},
    {"GlobalAveragePool", global_average_pool, 1},
    {"GlobalMaxPool", global_max_pool, 1},
    {"GlobalLpPool", global_lp_pool, 1, "p"},
    {"MaxUnpool", max_unpool, 3, "kernel_shape pads strides"},
    {"Col2Im", col2im, 3, "dilations pads strides"},
};

}  // namespace

ValueId exact_convolution(Builder& builder, const Call& call, ValueId x, ValueId weights) {
  const Shape shape = builder.shape(x);
  const SpatialAxes axes = read_windows(call, shape, kernel_of(builder, call, weights));
  const int64_t groups = call.integer("group", 1);
  expect_range("group count", groups, 1, shape[1]);
  const int64_t channels = builder.shape(weights)[0];
  const int64_t depth = span_count(builder.shape(weights), 1);
  const int64_t area = span_count(shape, 2);
  // Padding reads an added zero.
  x = builder.pad(builder.reshape(x, {shape[0], shape[1], area}), 2, 0, 1);
  x = builder.gather(x, 2, window_offsets(builder, axes, area));
  x = builder.reshape(x, {shape[0], groups, depth, builder.shape(x)[3]});
  const ValueId y =
      builder.add(MatMul{}, {builder.reshape(weights, {groups, channels / groups, depth}), x});
  return builder.reshape(y, with_positions({shape[0], channels}, axes));
}

std::span<const Operator> window_operators() { return kWindowOperators; }

}  // namespace tg::onnx
