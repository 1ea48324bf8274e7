#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/onnx/tensors.hpp"
#include "formats/onnx/writer.hpp"
#include "formats/onnx/writer_graph.hpp"
#include "formats/operator_names.hpp"
#include "graph/ops/arg_max.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/compare.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/cumulative_sum.hpp"
#include "graph/ops/foreign.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/if.hpp"
#include "graph/ops/layer_norm.hpp"
#include "graph/ops/loop.hpp"
#include "graph/ops/non_max_suppression.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/resize.hpp"
#include "graph/ops/scatter.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/softmax.hpp"
#include "graph/ops/top_k.hpp"
#include "graph/ops/transpose.hpp"
#include "graph/ops/trim.hpp"
#include "graph/ops/unary.hpp"

namespace tg::onnx {
namespace {

using namespace ops;
using Attributes = std::vector<WrittenAttribute>;

/// One node that is being written.
struct Site {
  GraphWriter& out;
  const Graph& graph;
  const Node& node;
  const Op& op;  ///< The node's, or the one within its ChannelsFirst.
  const Names& in;

  template <class T>
  const T& as() const {
    return static_cast<const T&>(op);
  }
  const TensorType& input(size_t index = 0) const { return graph.type(node.inputs[index]); }
  const TensorType& output(size_t index = 0) const { return graph.type(node.outputs[index]); }
  std::string number(double value) const { return out.scalar(output().dtype, value); }
  std::string cast(const std::string& x, DType from, DType to) const {
    return from == to ? x : out.add("Cast", {x}, {{"to", element_type_of(to)}});
  }

  Names bounded(const std::string& x, const Bounds& bounds) const {
    if (bounds.is_open()) return {x};
    if (bounds == Bounds{0} && is_float(output().dtype)) return {out.add("Relu", {x})};
    const auto bound = [&](float value) {
      return std::isinf(value) ? std::string() : number(value);
    };
    return {out.add("Clip", {x, bound(bounds.min), bound(bounds.max)})};
  }

  /// `x`, whose first axis may be short, with zeros after it up to the shape of output `index`.
  std::string filled_up(const std::string& x, size_t index) const {
    const std::string longer =
        out.add("Concat", {x, out.constant(Tensor::zeros(output(index)))}, {{"axis", 0}});
    return out.add("Slice", {longer, out.integers({0}), out.integers({output(index).shape[0]})});
  }
};

template <class Enum>
const char* named(Enum value, std::initializer_list<const char*> names) {
  TG_ASSERT(static_cast<size_t>(value) < names.size());
  return names.begin()[static_cast<size_t>(value)];
}

Attributes window_attributes(const Window& window, int64_t height, int64_t width) {
  const auto& [y, x] = window;
  Attributes attributes{
      {"kernel_shape", Shape{height, width}},
      {"strides", Shape{y.stride, x.stride}},
      {"pads", Shape{y.pad_before, x.pad_before, std::max<int64_t>(y.pad_after, 0),
                     std::max<int64_t>(x.pad_after, 0)}}};
  if (y.dilation != 1 || x.dilation != 1)
    attributes.push_back({"dilations", Shape{y.dilation, x.dilation}});
  return attributes;
}

Names conv(const Site& s) {
  const auto& op = s.as<Conv>();
  Attributes attributes = window_attributes(op.window, s.input(1).shape[2], s.input(1).shape[3]);
  attributes.push_back({"group", op.groups});
  return s.bounded(s.out.add("Conv", s.in, attributes), op.bounds);
}

Names conv_transpose(const Site& s) {
  const auto& op = s.as<ConvTranspose>();
  Shape extra;
  for (const WindowAxis& axis : {op.window.y, op.window.x}) {
    extra.push_back(std::max<int64_t>(-axis.pad_after, 0));
    if (axis.pad_before < 0 || extra.back() >= std::max(axis.stride, axis.dilation))
      unsupported("its output reaches a stride or more past its result");
  }
  Attributes attributes = window_attributes(op.window, s.input(1).shape[2], s.input(1).shape[3]);
  attributes.push_back({"output_padding", extra});
  return s.bounded(s.out.add("ConvTranspose", s.in, attributes), op.bounds);
}

/// For each window along an axis: its taps, over those on real elements.
std::string padding_factors(const Site& s, int axis, const WindowAxis& window, int64_t taps) {
  std::vector<double> factors;
  for (int64_t place = 0; place < s.output().shape[axis]; ++place) {
    const Interval real = window.real_taps(place, s.input().shape[axis], taps);
    factors.push_back(static_cast<double>(taps) /
                      static_cast<double>(std::max<int64_t>(real.end - real.begin, 1)));
  }
  Shape shape(4 - axis, 1);
  shape[0] = std::ssize(factors);
  const Tensor tensor = Tensor::zeros({s.output().dtype, shape});
  tensor.set_doubles(factors);
  return s.out.constant(tensor);
}

/// ONNX Runtime refuses pads as large as the kernel, which a dilation or ceil_mode can lead to.
Names pool_after_pad(const Site& s) {
  const auto& op = s.as<Pool>();
  const auto& [y, x] = op.window;
  const bool is_max = op.kind == Pool::Kind::Max;
  // ONNX Runtime's optimiser would fold a Pad with positive zeros back into the pool.
  const std::string padded = s.out.add(
      "Pad",
      {s.in[0], s.out.integers({0, 0, y.pad_before, x.pad_before, 0, 0, y.pad_after, x.pad_after}),
       s.number(is_max ? -HUGE_VAL : -0.0)});
  std::string result = s.out.add(is_max ? "MaxPool" : "AveragePool", {padded},
                                 window_attributes({{y.stride, y.dilation}, {x.stride, x.dilation}},
                                                   op.kernel_height, op.kernel_width));
  if (!is_max) {
    result = s.out.add("Mul", {result, padding_factors(s, 2, y, op.kernel_height)});
    result = s.out.add("Mul", {result, padding_factors(s, 3, x, op.kernel_width)});
  }
  return s.bounded(result, op.bounds);
}

Names pool(const Site& s) {
  const auto& op = s.as<Pool>();
  if (op.kind == Pool::Kind::Average && (op.window.y.dilation != 1 || op.window.x.dilation != 1))
    s.out.need_opset(19);
  if (std::max(op.window.y.pad_before, op.window.y.pad_after) >= op.kernel_height ||
      std::max(op.window.x.pad_before, op.window.x.pad_after) >= op.kernel_width)
    return pool_after_pad(s);
  return s.bounded(s.out.add(named(op.kind, {"MaxPool", "AveragePool"}), s.in,
                             window_attributes(op.window, op.kernel_height, op.kernel_width)),
                   op.bounds);
}

Names resize(const Site& s) {
  const auto& op = s.as<Resize>();
  return {s.out.add(
      "Resize", {s.in[0], "", "", s.out.integers(s.output().shape)},
      {{"mode", named(op.mode, {"nearest", "linear"})},
       {"coordinate_transformation_mode",
        named(op.grid, {"asymmetric", "half_pixel", "align_corners"})},
       {"nearest_mode", op.grid == Resize::Grid::Asymmetric ? "floor" : "round_prefer_ceil"}})};
}

Names binary(const Site& s) {
  using enum Binary::Kind;
  const auto& op = s.as<Binary>();
  std::string type =
      named(op.kind, {"Add", "Sub", "Mul", "Div", "Min", "Max", "Pow", "Sub", "PRelu", "Mod", "Mod",
                      "And", "Or", "Xor", "BitShift", "BitShift"});
  Attributes attributes;
  if (op.kind == Remainder) attributes.push_back({"fmod", 1});
  if (op.kind == Mod && is_float(s.output().dtype)) {
    // For floats ONNX has only the remainder with the dividend's sign.
    const std::string times = s.out.add("Floor", {s.out.add("Div", s.in)});
    return s.bounded(s.out.add("Sub", {s.in[0], s.out.add("Mul", {times, s.in[1]})}), op.bounds);
  }
  if (op.kind == ShiftLeft || op.kind == ShiftRight) {
    attributes.push_back({"direction", op.kind == ShiftLeft ? "LEFT" : "RIGHT"});
    // ONNX shifts only unsigned numbers. In 64 bits, those that come in from above are the sign's.
    if (const DType dtype = s.output().dtype; is_signed(dtype)) {
      const Names wide{s.cast(s.in[0], dtype, DType::U64), s.cast(s.in[1], dtype, DType::U64)};
      return {s.cast(s.out.add(type, wide, attributes), DType::U64, dtype)};
    }
  }
  if ((op.kind == And || op.kind == Or || op.kind == Xor) && s.output().dtype != DType::Bool) {
    s.out.need_opset(18);
    type = "Bitwise" + type;
  }
  const std::string result = s.out.add(type, s.in, attributes);
  return s.bounded(op.kind == SquaredDifference ? s.out.add("Mul", {result, result}) : result,
                   op.bounds);
}

/// In the form that exporters gave it before opset 20, and that compilers recognise.
Names gelu_from_erf(const Site& s) {
  const std::string erf =
      s.out.add("Erf", {s.out.add("Div", {s.in[0], s.number(std::numbers::sqrt2)})});
  const std::string twice = s.out.add("Mul", {s.in[0], s.out.add("Add", {erf, s.number(1)})});
  return {s.out.add("Mul", {twice, s.number(0.5)})};
}

Names unary(const Site& s) {
  using enum Unary::Kind;
  const auto& op = s.as<Unary>();
  if (op.kind == Gelu && !s.out.model.allows(20)) return gelu_from_erf(s);
  if (op.kind == HardSwish) s.out.need_opset(14);
  const Unary::Kind core = op.kind == Rsqrt      ? Sqrt
                           : op.kind == GeluTanh ? Gelu
                           : op.kind == Silu     ? Sigmoid
                                                 : op.kind;
  // ONNX has our name for the function, in camel case.
  std::string type;
  for (char before = '_'; const char c : std::string_view(kUnaryKinds[static_cast<size_t>(core)])) {
    if (c != '_') type += before == '_' ? static_cast<char>(c - 'a' + 'A') : c;
    before = c;
  }
  static const Names kStandard = operator_names();
  if (std::ranges::count(kStandard, type) == 0) unsupported("ONNX has no {}", type);
  Attributes attributes;
  if (op.kind == HardSigmoid || op.kind == LeakyRelu || op.kind == Elu)
    attributes.push_back({"alpha", op.alpha});
  if (op.kind == HardSigmoid) attributes.push_back({"beta", op.beta});
  if (op.kind == GeluTanh) attributes.push_back({"approximate", "tanh"});
  if (op.kind == Gelu || op.kind == GeluTanh) s.out.need_opset(20);
  const std::string result = s.out.add(type.c_str(), s.in, attributes);
  return {op.kind == Rsqrt  ? s.out.add("Reciprocal", {result})
          : op.kind == Silu ? s.out.add("Mul", {s.in[0], result})
                            : result};
}

Names reduce(const Site& s) {
  const auto& op = s.as<Reduce>();
  if (op.kind == Reduce::Kind::Mean && op.keep_axes && op.axes == Shape{2, 3} &&
      s.input().rank() == 4 && is_float(s.input().dtype)) {
    return {s.out.add("GlobalAveragePool", s.in)};
  }
  if (s.input().dtype == DType::Bool) s.out.need_opset(20);
  const char* type =
      named(op.kind, {"ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceProd"});
  const WrittenAttribute keeps{"keepdims", int64_t{op.keep_axes}};
  if (!s.out.model.allows(18) && op.kind != Reduce::Kind::Sum)
    return op.axes.empty() ? s.in : Names{s.out.add(type, s.in, {{"axes", op.axes}, keeps})};
  return {
      s.out.add(type, {s.in[0], s.out.integers(op.axes)}, {keeps, {"noop_with_empty_axes", 1}})};
}

/// The scale, the zero point and the axis of QuantizeLinear or DequantizeLinear.
std::string write_conversion(GraphWriter& out, const char* op_type, const std::string& x,
                             const TensorType& type) {
  const Quantisation& quant = *type.quant;
  if (byte_width(type.dtype) == 2) out.need_opset(21);
  const Shape shape = quant.is_per_axis() ? Shape{std::ssize(quant.scales)} : Shape{};
  const Names inputs{
      x, out.constant(Tensor::from_floats(shape, quant.scales)),
      out.constant(Tensor::from_ints({type.dtype, shape},
                                     Shape(quant.zero_points.begin(), quant.zero_points.end())))};
  return out.add(op_type, inputs,
                 quant.is_per_axis() ? Attributes{{"axis", quant.axis}} : Attributes{});
}

Names convert(const Site& s) {
  const TensorType& from = s.input();
  const TensorType& to = s.output();
  if ((to.quant && byte_width(to.dtype) > 2) || (from.quant && byte_width(from.dtype) > 4))
    unsupported("ONNX does not quantise {} to {}", describe(from), describe(to));
  const std::string real = from.quant ? write_dequantise(s.out, s.in[0], from) : s.in[0];
  const std::string result =
      s.cast(real, from.quant ? DType::F32 : from.dtype, to.quant ? DType::F32 : to.dtype);
  return {to.quant ? write_conversion(s.out, "QuantizeLinear", result, to) : result};
}

Names slice(const Site& s) {
  const auto& op = s.as<Slice>();
  Shape starts, ends, axes, steps;
  for (size_t axis = 0; axis < op.start.size(); ++axis) {
    if (op.size[axis] == s.input().shape[axis] && op.step[axis] == 1) continue;
    const int64_t end = op.start[axis] + op.size[axis] * op.step[axis];
    starts.push_back(op.start[axis]);
    ends.push_back(end < 0 ? INT64_MIN : end);
    axes.push_back(static_cast<int64_t>(axis));
    steps.push_back(op.step[axis]);
  }
  if (axes.empty()) return s.in;
  return {s.out.add("Slice", {s.in[0], s.out.integers(starts), s.out.integers(ends),
                              s.out.integers(axes), s.out.integers(steps)})};
}

Names pad(const Site& s) {
  const auto& op = s.as<Pad>();
  if (op.mode == Pad::Mode::Symmetric) {
    std::string result = s.in[0];
    for (int axis = 0; axis < s.input().rank(); ++axis) {
      const int64_t extent = s.input().shape[axis];
      Shape indices;
      for (int64_t i = -op.before[axis]; i < extent + op.after[axis]; ++i) {
        const int64_t place = (i % (2 * extent) + 2 * extent) % (2 * extent);
        indices.push_back(std::min(place, 2 * extent - 1 - place));
      }
      if (std::ssize(indices) != extent)
        result = s.out.add("Gather", {result, s.out.integers(indices)}, {{"axis", axis}});
    }
    return {result};
  }
  Shape pads = op.before;
  pads.insert(pads.end(), op.after.begin(), op.after.end());
  Names inputs{s.in[0], s.out.integers(pads)};
  if (s.in.size() > 1)
    inputs.push_back(s.input(1).rank() == 0 ? s.in[1] : s.out.add("Squeeze", {s.in[1]}));
  if (s.in.size() == 1 && s.output().quant)
    inputs.push_back(s.number(s.output().quant->zero_point()));
  return {
      s.out.add("Pad", inputs, {{"mode", named(op.mode, {"constant", "reflect", "", "edge"})}})};
}

Names compare(const Site& s) {
  const Compare::Kind kind = s.as<Compare>().kind;
  const std::string result = s.out.add(
      named(kind, {"Equal", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}), s.in);
  return {kind == Compare::Kind::NotEqual ? s.out.add("Not", {result}) : result};
}

/// ONNX Runtime ranks and selects no narrower integers than int32.
DType ranked_type(DType dtype) {
  return !is_float(dtype) && byte_width(dtype) < 4 ? DType::I32 : dtype;
}

Names choice(const Site& s) {
  const DType dtype = s.output().dtype;
  const DType wide = ranked_type(dtype);
  const Names operands{s.in[0], s.cast(s.in[1], dtype, wide), s.cast(s.in[2], dtype, wide)};
  return {s.cast(s.out.add("Where", operands), wide, dtype)};
}

Names top_k(const Site& s) {
  const auto& op = s.as<TopK>();
  const DType dtype = s.input().dtype;
  const DType wide = ranked_type(dtype);
  const Names results =
      s.out.add_node("TopK", {s.cast(s.in[0], dtype, wide), s.out.integers({op.count})}, 2,
                     {{"axis", op.axis}, {"largest", int64_t{op.largest}}});
  return {s.cast(results[0], wide, dtype), s.cast(results[1], DType::I64, s.output(1).dtype)};
}

Names non_max_suppression(const Site& s) {
  const auto& op = s.as<NonMaxSuppression>();
  Names inputs{s.in[0], s.in[1], s.out.integers({op.most}),
               s.out.scalar(DType::F32, op.iou_threshold)};
  if (std::isfinite(op.score_threshold))
    inputs.push_back(s.out.scalar(DType::F32, op.score_threshold));
  const std::string rows = s.out.add("NonMaxSuppression", inputs);
  return {s.filled_up(rows, 0), s.out.add("Div", {s.out.add("Size", {rows}), s.number(3)})};
}

Names non_zero(const Site& s) {
  const std::string indices =
      s.out.add("Squeeze", {s.out.add("NonZero", s.in), s.out.integers({0})});
  return {s.filled_up(indices, 0), s.out.add("Size", {indices})};
}

Names scatter(const Site& s) {
  const std::string rows =
      s.out.add("Unsqueeze", {s.cast(s.in[1], s.input(1).dtype, DType::I64), s.out.integers({1})});
  const Scatter::Kind kind = s.as<Scatter>().kind;
  if (kind == Scatter::Kind::Replace) return {s.out.add("ScatterND", {s.in[0], rows, s.in[2]})};
  s.out.need_opset(kind < Scatter::Kind::Min ? 16 : 18);
  return {s.out.add("ScatterND", {s.in[0], rows, s.in[2]},
                    {{"reduction", named(kind, {"", "add", "mul", "min", "max"})}})};
}

/// Adds a sub-graph's nodes to `inner`, with outputs that `inner` itself makes, as ONNX requires.
Names add_body(GraphWriter& inner, const Graph& body, const Names& inputs) {
  Names wanted;
  for (const ValueId id : body.outputs) wanted.push_back(inner.fresh_name(body.values[id].name));
  return inner.add_graph(body, inputs, wanted);
}

Names branch(const Site& s) {
  const auto encoded = [&](const Graph& body) {
    GraphWriter inner(s.out.model);
    const Names outputs = add_body(inner, body, {s.in.begin() + 1, s.in.end()});
    for (size_t i = 0; i < outputs.size(); ++i) inner.add_output(outputs[i], s.output(i));
    return inner.finish();
  };
  const auto& op = s.as<If>();
  return s.out.add_node(
      "If", {s.in[0]}, s.node.outputs.size(),
      {{"then_branch", encoded(*op.then_graph)}, {"else_branch", encoded(*op.else_graph)}});
}

/// The count of iterations is one more carried value.
Names loop(const Site& s) {
  const auto& op = s.as<Loop>();
  const Graph& body = *op.body;
  const auto carried = static_cast<size_t>(op.carried);
  const TensorType counter{DType::I64};
  GraphWriter inner(s.out.model);
  const auto input = [&](const TensorType& type) {
    std::string name = inner.fresh_name("carried");
    inner.add_input(name, type);
    return name;
  };
  Names body_inputs{input(counter)};
  input({DType::Bool});
  for (size_t i = 0; i < carried; ++i) body_inputs.push_back(input(s.output(i)));
  const std::string count = input(counter);
  body_inputs.insert(body_inputs.end(), s.in.begin() + 2 + op.carried, s.in.end());
  Names outputs = add_body(inner, body, body_inputs);
  outputs[0] = inner.add("Reshape", {outputs[0], inner.integers({})});
  for (size_t i = 0; i < outputs.size(); ++i) {
    inner.add_output(outputs[i], i == 0 ? TensorType{DType::Bool} : body.type(body.outputs[i]));
    if (i == carried)
      inner.add_output(inner.add("Add", {count, inner.scalar(DType::I64, 1)}), counter);
  }
  Names inputs(s.in.begin(), s.in.begin() + 2 + op.carried);
  inputs[1] = s.out.add("Reshape", {inputs[1], s.out.integers({})});
  inputs.push_back(s.out.scalar(DType::I64, 0));
  Names results = s.out.add_node("Loop", inputs, s.node.outputs.size(), {{"body", inner.finish()}});
  std::rotate(results.begin() + op.carried, results.begin() + op.carried + 1, results.end());
  for (size_t i = carried; i + 1 < results.size(); ++i) results[i] = s.filled_up(results[i], i);
  return results;
}

Names softmax(const Site& s) {
  const float beta = s.as<Softmax>().beta;
  return {
      s.out.add("Softmax", {beta == 1 ? s.in[0] : s.out.add("Mul", {s.in[0], s.number(beta)})})};
}

Names l2_normalisation(const Site& s) {
  const std::string squares = s.out.add("Mul", {s.in[0], s.in[0]});
  const std::string length =
      s.out.add("Sqrt", {s.out.add("ReduceSum", {squares, s.out.integers({-1})})});
  return {s.out.add("Div", {s.in[0], s.out.add("Max", {length, s.number(1e-6)})})};
}

Names trim(const Site& s) {
  const std::string end =
      s.out.add("Reshape", {s.cast(s.in[1], s.input(1).dtype, DType::I64), s.out.integers({1})});
  return {
      s.out.add("Slice", {s.in[0], s.out.integers({0}), end, s.out.integers({s.as<Trim>().axis})})};
}

Names one(const Site& s, const char* type, const Attributes& attributes = {}) {
  return {s.out.add(type, s.in, attributes)};
}

}  // namespace

std::string write_dequantise(GraphWriter& out, const std::string& x, const TensorType& type) {
  return write_conversion(out, "DequantizeLinear", x, type);
}

Names write_node(GraphWriter& out, const Graph& graph, const Node& node, const Names& inputs) {
  using S = const Site&;
  static const std::map<std::string_view, Names (*)(S)> kWriters = {
      {"ArgMax",
       [](S s) {
         return Names{s.cast(one(s, "ArgMax", {{"axis", s.as<ArgMax>().axis}, {"keepdims", 0}})[0],
                             DType::I64, s.output().dtype)};
       }},
      {"Bfloat16",
       [](S s) {
         const std::string narrow = one(s, "Cast", {{"to", int64_t{kBfloat16}}})[0];
         return Names{s.out.add("Cast", {narrow}, {{"to", element_type_of(DType::F32)}})};
       }},
      {"Binary", binary},
      {"Cast", [](S s) { return Names{s.cast(s.in[0], s.input().dtype, s.output().dtype)}; }},
      {"Clamp", [](S s) { return s.bounded(s.in[0], s.as<Clamp>().bounds); }},
      {"Compare", compare},
      {"Concat", [](S s) { return one(s, "Concat", {{"axis", s.as<Concat>().axis}}); }},
      {"Conv", conv},
      {"ConvTranspose", conv_transpose},
      {"Convert", convert},
      {"CumulativeSum",
       [](S s) {
         return Names{s.out.add(
             "CumSum",
             {s.in[0], s.out.scalar(DType::I64, static_cast<double>(s.as<CumulativeSum>().axis))})};
       }},
      {"FullyConnected",
       [](S s) {
         return s.bounded(one(s, "Gemm", {{"transB", 1}})[0], s.as<FullyConnected>().bounds);
       }},
      {"Gather", [](S s) { return one(s, "Gather", {{"axis", s.as<Gather>().axis}}); }},
      {"If", branch},
      {"L2Normalisation", l2_normalisation},
      {"LayerNorm",
       [](S s) {
         s.out.need_opset(17);
         // RKNN-Toolkit2 does not know the default axis.
         return one(s, "LayerNormalization",
                    {{"axis", int64_t{-1}}, {"epsilon", s.as<LayerNorm>().epsilon}});
       }},
      {"LogSoftmax", [](S s) { return one(s, "LogSoftmax"); }},
      {"Loop", loop},
      {"MatMul", [](S s) { return one(s, "MatMul"); }},
      {"NonMaxSuppression", non_max_suppression},
      {"NonZero", non_zero},
      {"Pad", pad},
      {"Pool", pool},
      {"Reduce", reduce},
      {"Reshape",
       [](S s) {
         const Names operands{s.in[0], s.out.integers(s.output().shape)};
         if (s.output().elements() > 0) return Names{s.out.add("Reshape", operands)};
         s.out.need_opset(14);
         return Names{s.out.add("Reshape", operands, {{"allowzero", 1}})};
       }},
      {"Resize", resize},
      {"Scatter", scatter},
      {"Select", choice},
      {"Slice", slice},
      {"Softmax", softmax},
      {"TopK", top_k},
      {"Transpose",
       [](S s) {
         return s.input().rank() == 0 ? s.in
                                      : one(s, "Transpose", {{"perm", s.as<Transpose>().order}});
       }},
      {"Trim", trim},
      {"Unary", unary},
  };
  if (const auto* foreign = node.as<Foreign>())
    unsupported("{} exists only in {}: {}", printable(foreign->type), foreign->format,
                foreign->reason);
  const Op& op = node.as<ChannelsFirst>() ? *node.as<ChannelsFirst>()->inner : *node.op;
  const auto writer = kWriters.find(op.name());
  if (writer == kWriters.end()) unsupported("ONNX has no such operator");
  return writer->second({out, graph, node, op, inputs});
}

}  // namespace tg::onnx
