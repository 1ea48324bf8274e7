#include "cpu/convolutions.hpp"

#include <cmath>
#include <map>

#include "base/math.hpp"
#include "base/text.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/hybrid.hpp"
#include "graph/ops/requantisation.hpp"
#include "kernels/conv_method.hpp"
#include "kernels/float_conv.hpp"
#include "kernels/integer_conv.hpp"

namespace tg::cpu {
namespace {

using kernels::ConvArithmetic;
using kernels::ConvGeometry;

/// What the weighted operators have in common. A FullyConnected has no window.
struct Weighted {
  std::optional<ops::Window> window;
  int64_t groups = 1;
  ops::Bounds bounds;
  bool is_transposed = false;
};

std::optional<Weighted> weighted(const Work& work) {
  const auto* hybrid = work.as<ops::Hybrid>();
  if (hybrid && hybrid->kind == ops::Hybrid::Kind::FullyConnected)
    return {{.bounds = hybrid->conv.bounds}};
  if (const auto* conv = hybrid ? &hybrid->conv : work.as<ops::Conv>())
    return {{conv->window, conv->groups, conv->bounds}};
  if (const auto* conv = work.as<ops::ConvTranspose>())
    return {{conv->window, 1, conv->bounds, true}};
  if (const auto* full = work.as<ops::FullyConnected>()) return {{.bounds = full->bounds}};
  return std::nullopt;
}

/// The geometry of one image. For a ConvTranspose, only its tensors' and its kernel's sizes mean
/// anything.
ConvGeometry geometry_of(const Graph& graph, const Work& work, const Weighted& op) {
  const auto n = [](int64_t value) { return static_cast<int>(value); };
  const Shape& in = graph.type(work.inputs[0]).shape;
  const Shape& weights = graph.type(work.inputs[1]).shape;
  const Shape& out = graph.type(work.outputs[0]).shape;
  if (!op.window) {
    const int rows = n(element_count(in) / weights[1]);
    return {rows, 1, n(weights[1]), rows, 1, n(weights[0]), 1, 1};
  }
  const auto& [y, x] = *op.window;
  return {n(in[1]),        n(in[2]),        n(in[3]),
          n(out[1]),       n(out[2]),       n(out[3]),
          n(weights[1]),   n(weights[2]),   n(y.stride),
          n(x.stride),     n(y.dilation),   n(x.dilation),
          n(y.pad_before), n(x.pad_before), op.groups > 1 && op.groups == in[3] && in[3] == out[3]};
}

/// The plain convolution that gives one phase of a transposed one.
struct Phase {
  Phase(const ops::WindowAxis& axis, int64_t kernel, int64_t phase) {
    for (const auto& [offset, tap] : ops::phase_taps(axis, kernel, phase)) {
      if (taps.empty()) pad = static_cast<int>(-offset);
      if (taps.size() == 1) dilation = static_cast<int>(offset + pad);
      taps.push_back(tap);
    }
  }

  Shape taps;
  int pad = 0;
  int dilation = 1;
};

/// A kernel's geometry, with the taps of the operator's weights that it takes. An empty list stands
/// for all taps.
struct Piece {
  ConvGeometry geometry;
  Shape taps;
  int64_t first_pixel = 0;
};

/// Gives no pieces if some phase has no tap.
std::vector<Piece> pieces_of(const ConvGeometry& whole, const Weighted& op, int64_t pixel_step) {
  ConvGeometry g = whole;
  g.out_pixel_step = pixel_step;
  if (!op.is_transposed) return {{g}};
  if (whole.stride_y > whole.kernel_height || whole.stride_x > whole.kernel_width) return {};
  g.stride_y = g.stride_x = 1;
  g.out_pixel_step = pixel_step * whole.stride_x;
  g.out_row_step = pixel_step * whole.out_width * whole.stride_y;
  std::vector<Piece> pieces;
  for (int row = 0; row < std::min(whole.stride_y, whole.out_height); ++row) {
    for (int column = 0; column < std::min(whole.stride_x, whole.out_width); ++column) {
      const Phase y(op.window->y, whole.kernel_height, row);
      const Phase x(op.window->x, whole.kernel_width, column);
      if (y.taps.empty() || x.taps.empty()) return {};
      g.out_height = ceil_div(whole.out_height - row, whole.stride_y);
      g.out_width = ceil_div(whole.out_width - column, whole.stride_x);
      g.kernel_height = static_cast<int>(y.taps.size());
      g.kernel_width = static_cast<int>(x.taps.size());
      g.dilation_y = y.dilation, g.dilation_x = x.dilation;
      g.pad_top = y.pad, g.pad_left = x.pad;
      Piece& piece = pieces.emplace_back(Piece{g, {}, int64_t{row} * whole.out_width + column});
      for (const int64_t down : y.taps) {
        for (const int64_t across : x.taps)
          piece.taps.push_back(down * whole.kernel_width + across);
      }
    }
  }
  return pieces;
}

/// The weights of a piece that lists its taps. Each weight takes `width` items of `all`.
template <class T>
std::vector<T> taps_of(const Piece& piece, std::span<const T> all, int64_t width = 1) {
  const int64_t depth = piece.geometry.in_channels * width;
  const int64_t size = std::ssize(all) / piece.geometry.out_channels;
  std::vector<T> own;
  for (int64_t first = 0; first < std::ssize(all); first += size) {
    for (const int64_t tap : piece.taps)
      own.insert(own.end(), &all[first + tap * depth], &all[first + tap * depth] + depth);
  }
  return own;
}

Tensor float_weights_of(const Piece& piece, const Tensor& all) {
  if (piece.taps.empty()) return all;
  const ConvGeometry& g = piece.geometry;
  const TensorType type{DType::F32, {g.out_channels, std::ssize(piece.taps), g.in_channels}};
  return {type, TensorBytes::deferred(
                    "taps " + list_text(piece.taps) + describe(all.type) + all.storage->identity(),
                    type.bytes(), [=] { return taps_of(piece, all.bytes(), sizeof(float)); })};
}

/// The only groups that integer kernels support are depthwise ones. Other grouped weights become
/// dense, with zeros between the groups.
std::vector<int16_t> ungrouped(std::vector<int16_t> weights, const ConvGeometry& g,
                               int64_t groups) {
  if (groups == 1 || g.depthwise) return weights;
  const int64_t depth = g.in_channels / groups;
  const int64_t group_size = std::ssize(weights) / groups;
  std::vector<int16_t> dense(weights.size() * groups);
  for (int64_t first = 0; first < std::ssize(weights); first += depth)
    std::copy_n(&weights[first], depth, &dense[first * groups + first / group_size * depth]);
  return dense;
}

bool has_constant_weights(const Graph& graph, const Work& work) {
  return std::all_of(work.inputs.begin() + 1, work.inputs.end(),
                     [&](ValueId id) { return graph.values[id].is_constant(); });
}

bool has_kernels(const Graph& graph, const Work& work, const Weighted& op, bool is_integer) {
  if (!has_constant_weights(graph, work) || graph.type(work.inputs[0]).elements() == 0 ||
      graph.type(work.outputs[0]).elements() == 0) {
    return false;
  }
  const ConvGeometry whole = geometry_of(graph, work, op);
  // With more groups, the zeros between them cost more than the reference evaluation does.
  constexpr int64_t kMostGroups = 64;
  if (is_integer && !whole.depthwise && op.groups > kMostGroups) return false;
  const std::vector<Piece> pieces = pieces_of(whole, op, whole.out_channels);
  return !pieces.empty() &&
         std::ranges::none_of(pieces, kernels::is_mostly_padding, &Piece::geometry);
}

std::vector<float> real_bias(const Graph& graph, const Work& work) {
  if (work.inputs.size() > 2) return graph.values[work.inputs[2]].constant().reals();
  return std::vector<float>(graph.type(work.inputs[1]).shape[0]);
}

ConvArithmetic stated_arithmetic(const Graph& graph, const Work& work, const ops::Bounds& bounds) {
  const TensorType& in = graph.type(work.inputs[0]);
  const TensorType& out = graph.type(work.outputs[0]);
  const Quantisation& weights = *graph.values[work.inputs[1]].origin->type.quant;
  const float step = out.quant ? out.quant->scale() : 1;
  ConvArithmetic a{in.dtype, out.dtype, in.quant->zero_point(),
                   out.quant ? out.quant->zero_point() : 0};
  a.real = {{}, real_bias(graph, work), bounds.min, bounds.max};
  for (float& shift : a.real->shifts) {
    a.real->scales.push_back(in.quant->scale() * weights.scale(std::ssize(a.real->scales)) / step);
    shift /= step;
  }
  if (!out.quant) return a;
  for (float* end : {&a.real->min, &a.real->max}) {
    *end = ops::limit(*end / step, static_cast<float>(lowest(out.dtype) - a.output_zero_point),
                      static_cast<float>(highest(out.dtype) - a.output_zero_point));
  }
  return a;
}

ConvArithmetic fixed_arithmetic(const Graph& graph, const Work& work, const ops::Bounds& bounds) {
  const TensorType& in = graph.type(work.inputs[0]);
  const TensorType& out = graph.type(work.outputs[0]);
  std::vector<Tensor> operands;
  for (const ValueId id : work.inputs) operands.push_back(graph.values[id].constant());
  ops::Requantisation rule = ops::requantisation(*work.op, operands, out);
  const ops::IntRange range = bounds.stored(out);
  return {in.dtype,
          out.dtype,
          in.quant->zero_point(),
          out.quant->zero_point(),
          static_cast<int32_t>(range.min),
          static_cast<int32_t>(range.max),
          rule.rounding,
          std::move(rule.bias),
          std::move(rule.scales)};
}

}  // namespace

bool has_convolutions(const Graph& graph, const Work& work) {
  const std::optional<Weighted> op = weighted(work);
  if (!op || work.as<ops::Hybrid>()) return false;
  if (work.is_stated) return true;
  const auto is_single = [&](ValueId id) { return graph.type(id).dtype == DType::F32; };
  const bool is_integer = graph.type(work.inputs[0]).quant.has_value();
  if (graph.type(work.outputs[0]).dtype == DType::I64) return false;
  return (is_integer ||
          (std::ranges::all_of(work.inputs, is_single) && is_single(work.outputs[0]))) &&
         has_kernels(graph, work, *op, is_integer);
}

bool has_stated_convolution(const Graph& graph, const Work& work) {
  const std::optional<Weighted> op = weighted(work);
  if (!op || work.as<ops::Hybrid>() || !has_kernels(graph, work, *op, true)) return false;
  const Value& weights = graph.values[work.inputs[1]];
  const std::optional<Tensor>& origin = weights.origin;
  if (!origin || byte_width(origin->type.dtype) != 1 || !origin->type.quant ||
      origin->type.quant->axis != 0 || origin->type.shape != weights.type.shape ||
      weights.type.dtype != DType::F32 ||
      !std::ranges::equal(origin->reals(), weights.constant().as<float>())) {
    return false;
  }
  const ConvArithmetic::Real real = *stated_arithmetic(graph, work, op->bounds).real;
  const auto is_finite = [](float number) { return std::isfinite(number); };
  return std::ranges::all_of(real.scales, is_finite) && std::ranges::all_of(real.shifts, is_finite);
}

int64_t image_count(const Graph& graph, const Work& work) {
  return weighted(work)->window ? graph.type(work.inputs[0]).shape[0] : 1;
}

std::vector<PlacedConvolution> convolutions(const Context& context, const Work& work,
                                            int64_t pixel_step) {
  const Graph& graph = context.graph;
  const Weighted op = *weighted(work);
  const Value& weights = graph.values[work.inputs[1]];
  const ConvGeometry whole = geometry_of(graph, work, op);
  std::vector<PlacedConvolution> placed;
  const auto place = [&](const auto& make) {
    for (const Piece& piece : pieces_of(whole, op, pixel_step)) {
      placed.push_back(
          {make(piece), piece.first_pixel * pixel_step * byte_width(context.out(work).dtype)});
    }
  };
  if (!context.in(work).quant) {
    const std::vector<float> bias = real_bias(graph, work);
    place([&](const Piece& piece) {
      const Tensor own = float_weights_of(piece, weights.constant());
      return kernels::FloatConv(piece.geometry,
                                {kernels::FloatWeights(own), bias, static_cast<int>(op.groups),
                                 op.bounds.min, op.bounds.max},
                                context.table);
    });
    return placed;
  }
  const ConvArithmetic arithmetic =
      (work.is_stated ? stated_arithmetic : fixed_arithmetic)(graph, work, op.bounds);
  const std::vector<int16_t> centred =
      ungrouped(ops::centred_weights(work.is_stated ? *weights.origin : weights.constant()), whole,
                op.groups);
  place([&](const Piece& piece) {
    const std::span all(centred);
    return kernels::IntegerConv(piece.geometry, arithmetic,
                                piece.taps.empty() ? all : taps_of(piece, all), context.table);
  });
  return placed;
}

Step hybrid_step(const Context& context, const Work& work) {
  const auto* hybrid = work.as<ops::Hybrid>();
  if (!hybrid || !has_kernels(context.graph, work, *weighted(work), true)) return {};
  const Weighted op = *weighted(work);
  const ConvGeometry g = geometry_of(context.graph, work, op);
  const Tensor weights = context.graph.values[work.inputs[1]].constant();
  const std::span<int8_t> bytes = weights.as<int8_t>();
  ConvArithmetic arithmetic{DType::I16, DType::F32};
  arithmetic.real = {std::vector<float>(g.out_channels, 1), std::vector<float>(g.out_channels),
                     -INFINITY, INFINITY};
  arithmetic.largest_input = UINT8_MAX;
  const kernels::IntegerConv conv(
      g, arithmetic, ungrouped({bytes.begin(), bytes.end()}, g, op.groups), context.table);
  context.workers.reserve(conv.scratch_bytes());
  std::vector<float> scales;
  for (int c = 0; c < g.out_channels; ++c) scales.push_back(weights.type.quant->scale(c));
  const int64_t images = image_count(context.graph, work);
  const int64_t parts = op.window ? images : g.out_height;
  const int64_t elements = context.in(work).elements();
  return [=, how = *hybrid, bias = real_bias(context.graph, work), &workers = context.workers,
          reals = std::vector<float>(elements / parts), whole = std::vector<int16_t>(elements),
          steps = std::vector<float>(parts)](Buffers inputs, Buffers outputs) mutable {
    for (int64_t part = 0; part < parts; ++part) {
      std::memcpy(reals.data(), &inputs[0][part * reals.size() * sizeof(float)],
                  reals.size() * sizeof(float));
      steps[part] = ops::quantise_over_own_range(reals, how.is_symmetric);
      std::ranges::transform(reals, &whole[part * reals.size()],
                             [](float x) { return static_cast<int16_t>(std::isnan(x) ? 0 : x); });
    }
    const int64_t size = std::ssize(outputs[0]);
    for (int64_t image = 0; image < images; ++image)
      conv.run(reinterpret_cast<uint8_t*>(&whole[elements / images * image]),
               &outputs[0][size / images * image], workers);
    for (int64_t part = 0; part < parts; ++part)
      how.scale_back(outputs[0].subspan(size / parts * part, size / parts), steps[part], scales,
                     bias);
  };
}

}  // namespace tg::cpu
