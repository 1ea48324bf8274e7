// The layers that come down to convolutions.
#include "deploy/c/layers/convolution.hpp"
#include "deploy/c/layers/elements.hpp"
#include "deploy/c/layers/layers.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/hybrid.hpp"
#include "graph/ops/matmul.hpp"

namespace tg::c {
namespace {

/// Gives a matrix, or a stack of them, as one row of pixels.
TensorType as_pixels(const TensorType& type) {
  return type.with_shape(
      {1, 1, element_count(std::span(type.shape).first(type.rank() - 1)), type.shape.back()});
}

Parameter as_one_tap(Parameter weights) {
  Shape& shape = weights.tensor.type.shape;
  shape = {shape[0], 1, 1, shape[1]};
  return weights;
}

/// Has what Conv, ConvTranspose and FullyConnected share.
Convolution weighted(Layer& layer, const ops::Bounds& bounds) {
  Convolution all{.x = layer.input(),
                  .y = layer.output(),
                  .weights = Parameter::of(layer, 1),
                  .bounds = bounds};
  if (layer.node.inputs.size() > 2) all.bias = Parameter::of(layer, 2);
  if (!layer.in().quant) return all;
  const ops::SumScales scales(*layer.node.op, layer.in(), layer.in(1),
                              all.bias ? &layer.in(2) : nullptr, layer.out());
  for (int64_t channel = 0; channel < layer.in(1).shape[0]; ++channel)
    all.scales.push_back(scales.of(channel));
  all.rounding = scales.rounding();
  return all;
}

void make_fully_connected(Convolution& convolution) {
  convolution.x.type = as_pixels(convolution.x.type);
  convolution.y.type = as_pixels(convolution.y.type);
  convolution.weights = as_one_tap(convolution.weights);
}

/// One phase of one axis of a transposed convolution, as a plain convolution.
struct Phase {
  Phase(const ops::WindowAxis& whole, int64_t kernel, int64_t extent, int64_t phase)
      : outputs((extent - phase - 1) / whole.stride + 1) {
    const std::map<int64_t, int64_t> by_offset = ops::phase_taps(whole, kernel, phase);
    taps = std::ssize(by_offset);
    if (taps == 0) return;
    const auto first = by_offset.begin();
    axis.pad_before = -first->first;
    first_tap = first->second;
    if (taps == 1) return;
    axis.dilation = std::next(first)->first - first->first;
    tap_step = std::next(first)->second - first_tap;
  }

  int64_t outputs;
  ops::WindowAxis axis;
  int64_t taps = 0;
  int64_t first_tap = 0;
  int64_t tap_step = 0;
};

void write_conv_transpose(Layer& layer, const ops::ConvTranspose& op) {
  const Convolution whole = weighted(layer, op.bounds);
  const Shape& kernel = layer.in(1).shape;
  const Shape& out = layer.out().shape;
  const Shape taps = strides_of(kernel);
  const Shape steps = strides_of(out);
  const int64_t row_phases = std::min(op.window.y.stride, out[1]);
  const int64_t column_phases = std::min(op.window.x.stride, out[2]);
  for (int64_t row = 0; row < row_phases; ++row) {
    for (int64_t column = 0; column < column_phases; ++column) {
      const Phase y(op.window.y, kernel[1], out[1], row);
      const Phase x(op.window.x, kernel[2], out[2], column);
      Convolution part = whole;
      part.window = {y.axis, x.axis};
      part.y.pointer += fmt::format(" + {}", row * steps[1] + column * steps[2]);
      part.y.type.shape = {out[0], y.outputs, x.outputs, out[3]};
      part.strides = {steps[0], row_phases * steps[1], column_phases * steps[2]};
      part.weights =
          whole.weights.arranged(layer, {kernel[0], y.taps, x.taps, kernel[3]},
                                 {taps[0], y.tap_step * taps[1], x.tap_step * taps[2], 1},
                                 y.first_tap * taps[1] + x.first_tap * taps[2]);
      write_convolution(layer, part);
      // The next phase may have this one's scratch memory.
      layer.unit.tick();
    }
  }
}

void write_hybrid(Layer& layer, const ops::Hybrid& op) {
  Convolution sums{layer.input(), layer.output(), Parameter::of(layer, 1)};
  const Quantisation quant = *sums.weights.tensor.type.quant;
  sums.weights.tensor.type = {DType::I8, layer.in(1).shape};
  if (!sums.weights.is_constant()) sums.weights.pointer = "((const int8_t*)" + layer.x(1) + ')';
  // Each image, or each row of a matrix, is quantised by itself.
  int part_axis = 0;
  if (op.kind == ops::Hybrid::Kind::FullyConnected) {
    make_fully_connected(sums);
    part_axis = 2;
  } else {
    sums.window = op.conv.window;
    sums.groups = op.conv.groups;
  }
  const int64_t parts = std::exchange(sums.x.type.shape[part_axis], 1);
  sums.y.type.shape[part_axis] = 1;
  const int64_t length = sums.x.type.elements();
  const int64_t channels = sums.y.type.shape[3];
  sums.x = {layer.scratch(DType::I16, length), {DType::I16, sums.x.type.shape}};
  std::vector<float> scales(channels);
  for (int64_t channel = 0; channel < channels; ++channel) scales[channel] = quant.scale(channel);
  layer.unit.use("tg_hybrid.h");
  const std::string record = layer.record(
      "tg_hybrid", {{"pixels", sums.y.type.elements() / channels},
                    {"channels", channels},
                    {"scales_first", op.kind == ops::Hybrid::Kind::Conv && !op.is_symmetric},
                    {"min", op.conv.bounds.min},
                    {"max", op.conv.bounds.max},
                    {"scales", layer.unit.array(Tensor::from_floats({channels}, scales))}});
  layer.loop(parts, [&](const std::string& i) {
    layer.line("const float step = tg_quantise_own_range({} + {} * {}, {}, {:d}, {});", layer.x(),
               i, length, length, op.is_symmetric, sums.x.pointer);
    sums.y.pointer += fmt::format(" + {} * {}", i, sums.y.type.elements());
    write_convolution(layer, sums);
    layer.line("tg_scale_back({}, step, {}, {});", record,
               layer.node.inputs.size() > 2 ? layer.x(2) : "NULL", sums.y.pointer);
  });
}

/// For the types that the convolutions lack. Integers wrap.
void write_plain_matmul(Layer& layer, const Indices& at) {
  const TensorType& out = layer.out();
  const int64_t depth = layer.in().shape.back();
  const int64_t columns = out.shape.back();
  const char* sum = is_float(out.dtype) ? "double" : "uint64_t";
  layer.loops({out.shape.end()[-2], columns},
              {{{depth, 0}, at[0]}, {{0, 1}, at[1]}, {{columns, 1}, at[2]}},
              [&](const Indices& cell) {
                layer.line("{} sum = 0;", sum);
                layer.loops({depth}, {{{1}, cell[0]}, {{columns}, cell[1]}}, [&](const Indices& k) {
                  layer.line("sum += ({0}){1}[{2}] * ({0}){3}[{4}];", sum, layer.x(0), k[0],
                             layer.x(1), k[1]);
                });
                layer.line("{}[{}] = {};", layer.y(), cell[2], Element{out}.from_integer("sum"));
              });
}

void write_matmul(Layer& layer) {
  const TensorType& a = layer.in(0);
  const TensorType& b = layer.in(1);
  const TensorType& out = layer.out();
  const int64_t depth = a.shape.back();
  const int64_t columns = out.shape.back();
  const auto is_single = [](const TensorType& type) { return type.dtype == DType::F32; };
  const bool convolves = out.quant || (is_single(a) && is_single(b) && is_single(out));
  Convolution product{{layer.x(0), as_pixels(a)}, {layer.y(), as_pixels(out)}};
  if (out.quant) {
    product.scales = {ops::matmul_scale(a, b, out)};
    product.rounding = ops::matmul_rounding(a, b);
  }
  const auto multiply = [&](const Parameter& matrix) {
    product.weights = as_one_tap(matrix.arranged(layer, {columns, depth}, {1, columns}));
    write_convolution(layer, product);
  };
  const Shape batches(out.shape.begin(), out.shape.end() - 2);
  if (convolves && element_count(std::span(b.shape).first(b.rank() - 2)) == 1)
    return multiply(Parameter::of(layer, 1));
  std::vector<Walk> walks;
  for (const TensorType* type : {&a, &b, &out}) {
    walks.push_back(Walk::broadcasting({type->shape.begin(), type->shape.end() - 2}, batches));
    for (int64_t& stride : walks.back().strides)
      stride *= element_count(std::span(type->shape).last(2));
  }
  layer.loops(batches, walks, [&](const Indices& at) {
    if (!convolves) return write_plain_matmul(layer, at);
    product.x.pointer += " + " + at[0];
    product.y.pointer += " + " + at[2];
    product.x.type.shape[2] = product.y.type.shape[2] = out.shape.end()[-2];
    multiply({{b.with_shape({depth, columns})}, fmt::format("({} + {})", layer.x(1), at[1])});
  });
}

}  // namespace

bool write_product(Layer& layer) {
  const Node& node = layer.node;
  if (const auto* conv = node.as<ops::Conv>()) {
    Convolution convolution = weighted(layer, conv->bounds);
    convolution.window = conv->window;
    convolution.groups = conv->groups;
    write_convolution(layer, convolution);
  } else if (const auto* dense = node.as<ops::FullyConnected>()) {
    Convolution convolution = weighted(layer, dense->bounds);
    make_fully_connected(convolution);
    write_convolution(layer, convolution);
  } else if (const auto* transposed = node.as<ops::ConvTranspose>()) {
    write_conv_transpose(layer, *transposed);
  } else if (const auto* hybrid = node.as<ops::Hybrid>()) {
    write_hybrid(layer, *hybrid);
  } else if (node.as<ops::MatMul>()) {
    write_matmul(layer);
  } else {
    return false;
  }
  return true;
}

}  // namespace tg::c
