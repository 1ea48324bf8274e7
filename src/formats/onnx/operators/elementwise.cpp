// Arithmetic, activations, and changes of element type.
#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "formats/onnx/operators.hpp"
#include "graph/ops/bfloat16.hpp"

namespace tg::onnx {
namespace {

using namespace ops;
using enum Binary::Kind;
using enum Unary::Kind;

template <Binary::Kind kKind>
Results binary(Builder& builder, const Call& call) {
  return {builder.binary(kKind, call.input(0), call.input(1))};
}

template <Binary::Kind kKind>
Results variadic(Builder& builder, const Call& call) {
  const std::vector<ValueId> inputs = call.inputs();
  ValueId result = inputs[0];
  for (size_t i = 1; i < inputs.size(); ++i) result = builder.binary(kKind, result, inputs[i]);
  return {result};
}

Results mean(Builder& builder, const Call& call) {
  const auto count = static_cast<double>(call.inputs().size());
  return {builder.times(variadic<Add>(builder, call)[0], 1 / count)};
}

template <Unary::Kind kKind>
Results unary(Builder& builder, const Call& call) {
  return {builder.unary(kKind, call.input(0))};
}

Results reciprocal(Builder& builder, const Call& call) {
  return {builder.binary(Div, builder.scalar(1, call.input(0)), call.input(0))};
}

Results relu(Builder& builder, const Call& call) { return {builder.clamp(call.input(0), {0})}; }

Results leaky_relu(Builder& builder, const Call& call) {
  return {builder.unary(LeakyRelu, call.input(0), call.real("alpha", 0.01F))};
}

Results hard_sigmoid(Builder& builder, const Call& call) {
  return {
      builder.unary(HardSigmoid, call.input(0), call.real("alpha", 0.2F), call.real("beta", 0.5F))};
}

Results elu(Builder& builder, const Call& call) {
  return {builder.unary(Elu, call.input(0), call.real("alpha", 1))};
}

Results selu(Builder& builder, const Call& call) {
  const ValueId unscaled = builder.unary(Elu, call.input(0), call.real("alpha", 1.6732632F));
  return {builder.times(unscaled, call.real("gamma", 1.050701F))};
}

Results celu(Builder& builder, const Call& call) {
  const double alpha = call.real("alpha", 1);
  if (!(alpha > 0)) unsupported("its alpha is {}; we take only positive ones", alpha);
  return {builder.times(builder.unary(Elu, builder.times(call.input(0), 1 / alpha), 1), alpha)};
}

Results gelu(Builder& builder, const Call& call) {
  const bool exact = call.choice("approximate", {"none", "tanh"}) == "none";
  return {builder.unary(exact ? Gelu : GeluTanh, call.input(0))};
}

Results swish(Builder& builder, const Call& call) {
  const ValueId x = call.input(0);
  return {builder.binary(Mul, x, builder.unary(Sigmoid, builder.times(x, call.real("alpha", 1))))};
}

/// As max(x, 0) + log(1 + exp(-|x|)), which cannot overflow.
Results softplus(Builder& builder, const Call& call) {
  const ValueId x = call.input(0);
  const ValueId decay = builder.unary(Exp, builder.unary(Neg, builder.unary(Abs, x)));
  const ValueId tail = builder.unary(Log, builder.binary(Add, decay, builder.scalar(1, x)));
  return {builder.binary(Add, builder.clamp(x, {0}), tail)};
}

Results mish(Builder& builder, const Call& call) {
  return {builder.binary(Mul, call.input(0), builder.unary(Tanh, softplus(builder, call)[0]))};
}

Results softsign(Builder& builder, const Call& call) {
  const ValueId x = call.input(0);
  const ValueId magnitude = builder.unary(Abs, x);
  return {builder.binary(Div, x, builder.binary(Add, magnitude, builder.scalar(1, x)))};
}

/// A limit of Clip that Bounds can hold exactly, or nothing.
std::optional<float> clip_limit(const Builder& builder, const Call& call, size_t index,
                                float fallback) {
  if (!call.has_input(index)) return call.real(index == 1 ? "min" : "max", fallback);
  const ValueId limit = call.input(index);
  if (builder.type(limit).elements() != 1) {
    bad_input("its limit is {}, expected one number", describe(builder.type(limit)));
  }
  if (!builder.is_constant(limit)) return std::nullopt;
  const float value = builder.contents(limit).reals()[0];
  return value == builder.contents(limit).doubles()[0] ? std::optional(value) : std::nullopt;
}

Results clip(Builder& builder, const Call& call) {
  const std::optional<float> low = clip_limit(builder, call, 1, Bounds{}.min);
  const std::optional<float> high = clip_limit(builder, call, 2, Bounds{}.max);
  ValueId x = call.input(0);
  if (low && high) return {builder.clamp(x, {std::min(*low, *high), *high})};
  if (call.has_input(1)) x = builder.binary(Max, x, builder.reshape(call.input(1), {}));
  if (call.has_input(2)) x = builder.binary(Min, x, builder.reshape(call.input(2), {}));
  return {x};
}

Results identity(Builder&, const Call& call) { return {call.input(0)}; }

Results dropout(Builder& builder, const Call& call) {
  if (call.has_input(2) && call.whole_number(2, "training_mode") != 0) {
    unsupported("it is in training mode; export for inference");
  }
  const ValueId x = call.input(0);
  if (!call.has_output(1) || builder.padding(x)) return {x};
  return {x, builder.broadcast(
                 builder.filled({call.opset() < 10 ? builder.dtype(x) : DType::Bool, {}}, 1),
                 builder.shape(x))};
}

Results cast(Builder& builder, const Call& call) {
  if (const int bits = narrow_bits(call.integer("to"))) unsupported("it casts to {} bits", bits);
  const ValueId result = builder.cast(call.input(0), dtype_of(call.integer("to")));
  return {call.integer("to") == kBfloat16 ? builder.add(Bfloat16{}, {result}) : result};
}

Results cast_like(Builder& builder, const Call& call) {
  if (const int bits = builder.narrow_bits(call.input(1))) unsupported("it casts to {} bits", bits);
  return {builder.cast(call.input(0), builder.dtype(call.input(1)))};
}

Results power(Builder& builder, const Call& call) {
  const ValueId x = call.input(0);
  if (is_float(builder.dtype(x)) || !is_float(builder.dtype(call.input(1))))
    return binary<Pow>(builder, call);
  return {builder.cast(builder.binary(Pow, builder.cast(x, DType::F64), call.input(1)),
                       builder.dtype(x))};
}

Results mod(Builder& builder, const Call& call) {
  return {builder.binary(call.flag("fmod") ? Remainder : Mod, call.input(0), call.input(1))};
}

Results bit_shift(Builder& builder, const Call& call) {
  if (!call.has("direction")) bad_input("its attribute 'direction' is missing");
  const bool left = call.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return {builder.binary(left ? ShiftLeft : ShiftRight, call.input(0), call.input(1))};
}

/// Serves Bool too, which stores any number but 0 as true.
Results invert(Builder& builder, const Call& call) {
  const ValueId ones =
      builder.constant(Tensor::from_ints({builder.dtype(call.input(0)), {}}, Shape{-1}));
  return {builder.binary(Xor, call.input(0), ones)};
}

template <Compare::Kind kKind>
Results compare(Builder& builder, const Call& call) {
  return {builder.compare(kKind, call.input(0), call.input(1))};
}

Results where(Builder& builder, const Call& call) {
  return {builder.select(call.input(0), call.input(1), call.input(2))};
}

Results is_nan(Builder& builder, const Call& call) {
  return {builder.compare(Compare::Kind::NotEqual, call.input(0), call.input(0))};
}

Results is_inf(Builder& builder, const Call& call) {
  const auto equals = [&](std::string_view wanted, double infinity) {
    const ValueId other =
        builder.scalar(call.flag(wanted, true) ? infinity : std::nan(""), call.input(0));
    return builder.compare(Compare::Kind::Equal, call.input(0), other);
  };
  const ValueId positive = equals("detect_positive", HUGE_VAL);
  return {builder.binary(Or, positive, equals("detect_negative", -HUGE_VAL))};
}

Results sign(Builder& builder, const Call& call) {
  const ValueId x = call.input(0);
  if (is_float(builder.dtype(x))) return {builder.unary(Sign, x)};
  return {builder.cast(builder.unary(Sign, builder.cast(x, DType::F32)), builder.dtype(x))};
}

Results thresholded_relu(Builder& builder, const Call& call) {
  const ValueId x = call.input(0);
  const ValueId passes =
      builder.compare(Compare::Kind::Greater, x, builder.scalar(call.real("alpha", 1), x));
  return {builder.select(passes, x, builder.scalar(0, x))};
}

Results shrink(Builder& builder, const Call& call) {
  const ValueId x = call.input(0);
  const double limit = call.real("lambd", 0.5F);
  const double bias = call.real("bias", 0);
  const ValueId above = builder.compare(Compare::Kind::Greater, x, builder.scalar(limit, x));
  const ValueId below = builder.compare(Compare::Kind::Less, x, builder.scalar(-limit, x));
  const ValueId upper = builder.select(above, builder.plus(x, -bias), builder.scalar(0, x));
  return {builder.select(below, builder.plus(x, bias), upper)};
}

// `saturate` and `round_mode` concern only 8-bit floats, which are declined by type.
constexpr Operator kElementwiseOperators[] = {
    {"Add", binary<Add>, 2},
    {"Sub", binary<Sub>, 2},
    {"Mul", binary<Mul>, 2},
    {"Div", binary<Div>, 2},
    {"Pow", power, 2},
    {"PRelu", binary<Prelu>, 2},
    {"Sum", variadic<Add>, kAnyCount},
    {"Min", variadic<Min>, kAnyCount},
    {"Max", variadic<Max>, kAnyCount},
    {"Mean", mean, kAnyCount},
    {"Abs", unary<Abs>, 1},
    {"Neg", unary<Neg>, 1},
    {"Sigmoid", unary<Sigmoid>, 1},
    {"Tanh", unary<Tanh>, 1},
    {"HardSwish", unary<HardSwish>, 1},
    {"Exp", unary<Exp>, 1},
    {"Log", unary<Log>, 1},
    {"Sqrt", unary<Sqrt>, 1},
    {"Erf", unary<Erf>, 1},
    {"Floor", unary<Floor>, 1},
    {"Ceil", unary<Ceil>, 1},
    {"Reciprocal", reciprocal, 1},
    {"Relu", relu, 1},
    {"LeakyRelu", leaky_relu, 1, "alpha"},
    {"HardSigmoid", hard_sigmoid, 1, "alpha beta"},
    {"Elu", elu, 1, "alpha"},
    {"Selu", selu, 1, "alpha gamma"},
    {"Celu", celu, 1, "alpha"},
    {"Gelu", gelu, 1, "approximate"},
    {"Swish", swish, 1, "alpha"},
    {"Softplus", softplus, 1},
    {"Mish", mish, 1},
    {"Softsign", softsign, 1},
    {"Clip", clip, 3, "min max"},
    {"Identity", identity, 1},
    {"Dropout", dropout, 3, "ratio seed"},
    {"Cast", cast, 1, "to saturate round_mode"},
    {"CastLike", cast_like, 2, "saturate round_mode"},
    {"Round", unary<Round>, 1},
    {"Sin", unary<Sin>, 1},
    {"Cos", unary<Cos>, 1},
    {"Tan", unary<Tan>, 1},
    {"Asin", unary<Asin>, 1},
    {"Acos", unary<Acos>, 1},
    {"Atan", unary<Atan>, 1},
    {"Sinh", unary<Sinh>, 1},
    {"Cosh", unary<Cosh>, 1},
    {"Asinh", unary<Asinh>, 1},
    {"Acosh", unary<Acosh>, 1},
    {"Atanh", unary<Atanh>, 1},
    {"And", binary<And>, 2},
    {"BitwiseAnd", binary<And>, 2},
    {"Or", binary<Or>, 2},
    {"BitwiseOr", binary<Or>, 2},
    {"Xor", binary<Xor>, 2},
    {"BitwiseXor", binary<Xor>, 2},
    {"Equal", compare<Compare::Kind::Equal>, 2},
    {"Less", compare<Compare::Kind::Less>, 2},
    {"Greater", compare<Compare::Kind::Greater>, 2},
    {"LessOrEqual", compare<Compare::Kind::LessEqual>, 2},
    {"GreaterOrEqual", compare<Compare::Kind::GreaterEqual>, 2},
    {"Not", invert, 1},
    {"BitwiseNot", invert, 1},
    {"BitShift", bit_shift, 2, "direction"},
    {"Mod", mod, 2, "fmod"},
    {"Where", where, 3},
    {"IsNaN", is_nan, 1},
    {"IsInf", is_inf, 1, "detect_negative detect_positive"},
    {"Sign", sign, 1},
    {"ThresholdedRelu", thresholded_relu, 1, "alpha"},
    {"Shrink", shrink, 1, "bias lambd"},
    {"com.microsoft.Gelu", gelu, 1},
};

}  // namespace

std::span<const Operator> elementwise_operators() { return kElementwiseOperators; }

}  // namespace tg::onnx
