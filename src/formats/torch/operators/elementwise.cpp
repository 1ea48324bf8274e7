// Arithmetic, activations, changes of type, and new tensors.
#include <cmath>
#include <numbers>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/torch/call.hpp"
#include "graph/ops/rules.hpp"

namespace tg::torch {
namespace {

using enum ops::Binary::Kind;
using enum ops::Unary::Kind;
using ops::Compare;

/// A string that can be a template's argument.
template <size_t kSize>
struct Word {
  constexpr Word(const char (&text)[kSize]) { std::copy_n(text, kSize, letters); }
  char letters[kSize];
};

template <Word kName>
Results like_onnx(const Call& call) {
  return call.onnx(kName.letters, {call.promoted_x()});
}

template <ops::Unary::Kind kKind>
Results function(const Call& call) {
  const ValueId x = call.promoted_x();
  const bool rounds = kKind == Floor || kKind == Ceil || kKind == Round;
  return {rounds && !is_float(call.result_dtype()) ? x : call.builder.unary(kKind, x)};
}

ValueId second(const Call& call) { return call.operand(call.name_at(1)); }

template <ops::Binary::Kind kKind>
Results arithmetic(const Call& call) {
  const ValueId x = call.promoted_x();
  const ValueId other = second(call);
  return {call.builder.binary(kKind, x, call.builder.times(other, call.real("alpha", 1)))};
}

Results rsub(const Call& call) {
  const ValueId x = call.builder.times(call.promoted_x(), call.real("alpha", 1));
  return {call.builder.binary(Sub, second(call), x)};
}

ValueId truncated(Builder& builder, ValueId x) {
  const ValueId size = builder.unary(Floor, builder.unary(Abs, x));
  return builder.binary(Mul, builder.unary(Sign, x), size);
}

Results divide(const Call& call) {
  Builder& builder = call.builder;
  const std::string mode =
      call.type.starts_with("aten.floor") ? "floor" : call.text("rounding_mode");
  ValueId a = call.promoted_x();
  const ValueId b = second(call);
  const bool is_real = is_float(call.result_dtype());
  if (mode == "floor" && !is_real) a = builder.binary(Sub, a, builder.binary(Mod, a, b));
  const ValueId quotient = builder.binary(Div, a, b);
  if (mode.empty() || !is_real) return {quotient};
  return {mode == "floor" ? builder.unary(Floor, quotient) : truncated(builder, quotient)};
}

Results power(const Call& call) {
  const ValueId x = call.promoted_x();
  if (!call.is_tensor("exponent") && call.real("exponent") == 2)
    return {call.builder.binary(Mul, x, x)};
  return {call.builder.binary(Pow, x, call.operand("exponent"))};
}

template <ops::Binary::Kind kKind>
Results add_product(const Call& call) {
  Builder& builder = call.builder;
  const ValueId a = call.operand("tensor1");
  const ValueId term = builder.binary(kKind, a, call.operand("tensor2"));
  return {builder.binary(Add, call.promoted_x(), builder.times(term, call.real("value", 1)))};
}

Results lerp(const Call& call) {
  Builder& builder = call.builder;
  const ValueId x = call.promoted_x();
  const ValueId step = builder.binary(Sub, call.operand("end"), x);
  return {builder.binary(Add, x, builder.binary(Mul, step, call.operand("weight")))};
}

Results clamp(const Call& call) {
  Builder& builder = call.builder;
  ValueId x = call.promoted_x();
  const auto bound = [&](const char* name) {
    return call.has(name) ? std::optional(call.operand(name)) : std::nullopt;
  };
  const auto min = bound("min");
  const auto max = bound("max");
  if (!call.is_tensor("min") && !call.is_tensor("max")) return call.onnx("Clip", {x, min, max});
  if (min) x = builder.binary(Max, x, *min);
  return {max ? builder.binary(Min, x, *max) : x};
}

float coefficient(const Call& call, const char* name, double fallback) {
  return static_cast<float>(call.real(name, fallback));
}

Results hardtanh(const Call& call) {
  return {call.builder.clamp(call.x(),
                             {coefficient(call, "min_val", -1), coefficient(call, "max_val", 1)})};
}

Results prelu(const Call& call) {
  Builder& builder = call.builder;
  ValueId slopes = call.tensor("weight");
  if (call.type == "aten.prelu") {
    Shape shape(std::max(builder.rank(call.x()) - 1, 0), 1);
    if (!shape.empty()) shape[0] = builder.type(slopes).elements();
    slopes = builder.reshape(slopes, shape);
  }
  return {builder.binary(Prelu, call.x(), slopes)};
}

Results elu(const Call& call) {
  if (call.real("input_scale", 1) != 1) unsupported("it has an input scale");
  const ValueId y = call.builder.unary(Elu, call.x(), coefficient(call, "alpha", 1));
  return {call.builder.times(y, call.real("scale", 1))};
}

Results softplus(const Call& call) {
  Builder& builder = call.builder;
  // Past the default threshold, the function is its argument to float32's precision.
  constexpr double kDefaultThreshold = 20;
  const double beta = call.real("beta", 1);
  const double threshold = call.real("threshold", kDefaultThreshold);
  const ValueId scaled = builder.times(call.x(), beta);
  const ValueId y = builder.times(call.onnx_value("Softplus", {scaled}), 1 / beta);
  if (threshold >= kDefaultThreshold) return {y};
  const ValueId is_linear =
      builder.compare(Compare::Kind::Greater, scaled, builder.scalar(threshold, scaled));
  return {builder.select(is_linear, call.x(), y)};
}

Results glu(const Call& call) {
  const Results halves = call.onnx(
      "Split", {call.x()}, {{"axis", call.axis("dim", -1)}, {"num_outputs", int64_t{2}}}, 2);
  return {call.builder.binary(Mul, halves[0], call.builder.unary(Sigmoid, halves[1]))};
}

/// A type that holds both operands of a comparison. A tensor of floats prevails over a number.
DType compared_type(const Call& call) {
  const DType own = call.builder.dtype(call.x());
  const std::string_view name = call.name_at(1);
  if (!call.is_tensor(name)) {
    const Number number = call.number(name);
    if (is_float(own)) return own;
    if (!number.integer) return DType::F32;
    return *number.integer >= lowest(own) && *number.integer <= highest(own) ? own : DType::I64;
  }
  const DType other = call.builder.dtype(call.tensor(name));
  if (is_float(own) != is_float(other)) return is_float(own) ? own : other;
  if (own == other) return own;
  return !is_float(own) ? DType::I64 : byte_width(own) > byte_width(other) ? own : other;
}

template <Compare::Kind kKind>
Results comparison(const Call& call) {
  const DType dtype = compared_type(call);
  const ValueId x = call.operand(call.name_at(0), dtype);
  return {call.builder.compare(kKind, x, call.operand(call.name_at(1), dtype))};
}

Results where(const Call& call) {
  const ValueId chosen = call.operand("self");
  return {call.builder.select(call.x(), chosen, call.operand("other"))};
}

Results masked_fill(const Call& call) {
  const ValueId value = call.operand("value");
  return {call.builder.select(call.tensor("mask"), value, call.x())};
}

/// Gives its input in the type of its result.
Results converted(const Call& call) {
  call.ignore({"copy", "other"});
  return {call.promoted_x()};
}

Results dropout(const Call& call) {
  const bool trains = call.flag("train");
  if (call.real("p") > 0 && trains) refuse_training();
  return {call.x()};
}

Results copy(const Call& call) {
  return {call.builder.broadcast(call.operand(call.name_at(1)), call.builder.shape(call.x()))};
}

/// Serves the forms with a size, with a model for the type, and with a model for both.
Results filled(const Call& call) {
  call.ignore({"self", "stride"});
  const Shape shape = call.has("size") ? call.integers("size") : call.builder.shape(call.x());
  const Number number = call.has("fill_value")
                            ? call.number("fill_value")
                            : Number::of(call.type.find("ones") != std::string::npos);
  return {full(call.builder, {call.result_dtype(), shape}, number)};
}

Results arange(const Call& call) {
  const double start = call.real("start", 0);
  const double step = call.real("step", 1);
  const double count = std::ceil((call.real("end") - start) / step);
  if (!(count >= 0 && count <= kMaxTensorBytes)) bad_input("it would have {} elements", count);
  return {call.builder.table({call.result_dtype(), {static_cast<int64_t>(count)}},
                             [&](int64_t i) { return start + static_cast<double>(i) * step; })};
}

Results linspace(const Call& call) {
  const double start = call.real("start");
  const int64_t count = call.integer("steps");
  ops::expect_range("count of steps", count, 0, kMaxTensorBytes);
  const double step =
      (call.real("end") - start) / static_cast<double>(std::max<int64_t>(count - 1, 1));
  return {call.builder.table({call.result_dtype(), {count}},
                             [&](int64_t i) { return start + static_cast<double>(i) * step; })};
}

Results eye(const Call& call) {
  const int64_t columns = call.integer("m", call.integer("n"));
  return {call.builder.table({call.result_dtype(), {call.integer("n"), columns}},
                             [&](int64_t i) { return i / columns == i % columns; })};
}

/// The scale and the zero point of a quantised operator, for the stored type.
onnx::Operands quantised_operands(const Call& call, ValueId x, DType stored) {
  const bool by_channel = call.has("scales");
  call.ignore({"out_dtype"});
  const ValueId scale = call.operand(by_channel ? "scales" : "scale", DType::F32);
  const char* zero = by_channel ? "zero_points" : "zero_point";
  if (!call.has(zero)) return {x, scale};
  return {x, scale, call.operand(zero, stored)};
}

Results quantize(const Call& call) {
  Builder& builder = call.builder;
  const DType stored = call.result_dtype();
  onnx::Operands operands = quantised_operands(call, call.x(), stored);
  const int64_t least = call.integer("quant_min");
  const int64_t most = call.integer("quant_max");
  const bool is_narrowed = least > lowest(stored) || most < highest(stored);
  // A narrower range is a clamp on the real numbers, which the layer before can take over.
  const bool clamps_reals = is_narrowed && !call.has("scales");
  if (clamps_reals) {
    const auto real = [&](int64_t end) {
      return static_cast<float>((static_cast<double>(end) - call.real("zero_point")) *
                                call.real("scale"));
    };
    operands[0] = builder.clamp(call.x(), {real(least), real(most)});
  }
  if (operands.size() < 3)
    operands.push_back(builder.filled({stored, builder.shape(*operands[1])}, 0));
  const ValueId y =
      call.onnx_value("QuantizeLinear", operands, {{"axis", call.integer("axis", 0)}});
  if (!is_narrowed || clamps_reals) return {y};
  return {builder.clamp(builder.cast(y, stored),
                        {static_cast<float>(least), static_cast<float>(most)})};
}

Results dequantize(const Call& call) {
  call.ignore({"quant_min", "quant_max"});
  return call.onnx("DequantizeLinear",
                   quantised_operands(call, call.x(), call.builder.dtype(call.x())),
                   {{"axis", call.integer("axis", 0)}});
}

template <int kBase>
Results logarithm(const Call& call) {
  return {call.builder.times(function<Log>(call)[0], 1 / std::log(kBase))};
}

constexpr Operator kAtenElementwise[] = {
    {"add", arithmetic<Add>},
    {"sub subtract", arithmetic<Sub>},
    {"rsub", rsub},
    {"mul multiply", arithmetic<Mul>},
    {"div divide true_divide floor_divide", divide},
    {"remainder", arithmetic<Mod>},
    {"fmod", arithmetic<Remainder>},
    {"pow", power},
    {"maximum", arithmetic<Max>},
    {"minimum", arithmetic<Min>},
    {"bitwise_and logical_and __and__ __iand__", arithmetic<And>},
    {"bitwise_or logical_or __or__ __ior__", arithmetic<Or>},
    {"bitwise_xor logical_xor __xor__", arithmetic<Xor>},
    {"bitwise_not logical_not __invert__", like_onnx<"Not">},
    {"addcmul", add_product<Mul>},
    {"addcdiv", add_product<Div>},
    {"lerp", lerp},
    {"abs", function<Abs>},
    {"neg", function<Neg>},
    {"exp", function<Exp>},
    {"expm1", [](const Call& c) { return Results{c.builder.plus(function<Exp>(c)[0], -1)}; }},
    {"log", function<Log>},
    {"log2", logarithm<2>},
    {"log10", logarithm<10>},
    {"log1p",
     [](const Call& c) {
       return Results{c.builder.unary(Log, c.builder.plus(c.promoted_x(), 1))};
     }},
    {"sqrt", function<Sqrt>},
    {"rsqrt", function<Rsqrt>},
    {"reciprocal", like_onnx<"Reciprocal">},
    {"square",
     [](const Call& c) { return Results{c.builder.binary(Mul, c.promoted_x(), c.promoted_x())}; }},
    {"sin", function<Sin>},
    {"cos", function<Cos>},
    {"tan", function<Tan>},
    {"asin", function<Asin>},
    {"acos", function<Acos>},
    {"atan", function<Atan>},
    {"sinh", function<Sinh>},
    {"cosh", function<Cosh>},
    {"asinh", function<Asinh>},
    {"acosh", function<Acosh>},
    {"atanh", function<Atanh>},
    {"erf", function<Erf>},
    {"floor", function<Floor>},
    {"ceil", function<Ceil>},
    {"round", function<Round>},
    {"trunc", [](const Call& c) { return Results{truncated(c.builder, c.x())}; }},
    {"sign", like_onnx<"Sign">},
    {"isnan", [](const Call& c) { return c.onnx("IsNaN", {c.x()}); }},
    {"isinf", [](const Call& c) { return c.onnx("IsInf", {c.x()}); }},
    {"tanh", function<Tanh>},
    {"sigmoid", function<Sigmoid>},
    {"silu", like_onnx<"Swish">},
    {"hardswish", function<HardSwish>},
    {"hardsigmoid",
     [](const Call& c) { return Results{c.builder.unary(HardSigmoid, c.x(), 1.F / 6, 0.5F)}; }},
    {"relu", like_onnx<"Relu">},
    {"relu6", [](const Call& c) { return Results{c.builder.clamp(c.x(), {0, 6})}; }},
    {"hardtanh", hardtanh},
    {"clamp clip clamp_min clamp_max", clamp},
    {"leaky_relu",
     [](const Call& c) {
       return Results{c.builder.unary(LeakyRelu, c.x(), coefficient(c, "negative_slope", 0.01))};
     }},
    {"prelu _prelu_kernel", prelu},
    {"elu", elu},
    {"selu", like_onnx<"Selu">},
    {"celu",
     [](const Call& c) {
       return c.onnx("Celu", {c.x()}, {{"alpha", coefficient(c, "alpha", 1)}});
     }},
    {"gelu",
     [](const Call& c) {
       return Results{c.builder.unary(c.text("approximate") == "tanh" ? GeluTanh : Gelu, c.x())};
     }},
    {"mish", like_onnx<"Mish">},
    {"softplus", softplus},
    {"log_sigmoid",
     [](const Call& c) {
       return Results{
           c.builder.unary(Neg, c.onnx_value("Softplus", {c.builder.unary(Neg, c.x())}))};
     }},
    {"glu", glu},
    {"eq", comparison<Compare::Kind::Equal>},
    {"ne", comparison<Compare::Kind::NotEqual>},
    {"lt", comparison<Compare::Kind::Less>},
    {"le", comparison<Compare::Kind::LessEqual>},
    {"gt", comparison<Compare::Kind::Greater>},
    {"ge", comparison<Compare::Kind::GreaterEqual>},
    {"where", where},
    {"masked_fill", masked_fill},
    {"clone _to_copy lift_fresh", converted},
    {"to type_as contiguous", converted, Aliasing::ViewIfPossible},
    {"alias detach", [](const Call& c) { return Results{c.x()}; }, Aliasing::View},
    {"dropout feature_dropout alpha_dropout feature_alpha_dropout", dropout, Aliasing::View},
    {"copy fill", copy},
    {"zeros ones full empty zeros_like ones_like full_like empty_like new_zeros new_ones new_full "
     "new_empty empty_strided zero",
     filled},
    {"scalar_tensor", converted},
    {"arange", arange},
    {"linspace", linspace},
    {"eye", eye},
    {"quantized_decomposed.quantize_per_tensor quantized_decomposed.quantize_per_channel",
     quantize},
    {"quantized_decomposed.dequantize_per_tensor quantized_decomposed.dequantize_per_channel",
     dequantize},
};

}  // namespace

std::span<const Operator> elementwise_operators() { return kAtenElementwise; }

}  // namespace tg::torch
