#include <cmath>

#include "formats/tosa/call.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/table.hpp"

namespace tg::tosa {
namespace {

using Binary = ops::Binary::Kind;
using Unary = ops::Unary::Kind;
using Compare = ops::Compare::Kind;
using Rescaled = ops::RescaledBinary::Kind;

template <Binary kKind>
Imported binary(const Call& call) {
  return call.builder.binary(kKind, call.plain(0), call.plain(1));
}

template <Unary kKind>
Imported unary(const Call& call) {
  return call.builder.unary(kKind, call.plain());
}

template <Compare kKind>
Imported compare(const Call& call) {
  return call.builder.compare(kKind, call.plain(0), call.plain(1));
}

template <Binary kKind>
Imported extreme(const Call& call) {
  Builder& b = call.builder;
  ValueId left = call.x(0);
  ValueId right = call.like(1, left);
  if (call.is_real() && call.attributes<fb::Extreme>().nans() == fb::Nans::IGNORE) {
    left = b.select(b.compare(Compare::Equal, left, left), left, right);
    right = b.select(b.compare(Compare::Equal, right, right), right, left);
  }
  return b.binary(kKind, left, right);
}

/// Nothing if a RescaledBinary cannot take these operands.
std::optional<Imported> on_narrow(const Call& call, Rescaled kind, const Widened& a,
                                  const Widened& b) {
  if (!a.summed_axes.empty() || !b.summed_axes.empty()) return std::nullopt;
  const auto finished = [=,
                         &builder = call.builder](const Finish& finish) -> std::optional<ValueId> {
    ops::RescaledBinary op;
    op.kind = kind;
    op.left = a.rescaling;
    op.right = b.rescaling;
    op.result = finish.op.of(0);
    const std::array types{builder.type(a.narrow), builder.type(b.narrow)};
    if (finish.op.is_per_channel() || op.obstacle(types, {&finish.type, 1})) return std::nullopt;
    return builder.add(op, {a.narrow, b.narrow}, finish.type);
  };
  const std::optional<ValueId> wide = finished({{}, call.result()});
  if (!wide) return std::nullopt;
  Imported result = *wide;
  result.finished = finished;
  return result;
}

template <Rescaled kKind, Binary kPlain>
Imported arithmetic(const Call& call) {
  const std::optional<Widened>& a = call.imported(0).widened;
  const std::optional<Widened>& b = call.imported(1).widened;
  const std::optional<Imported> narrow = a && b ? on_narrow(call, kKind, *a, *b) : std::nullopt;
  return narrow ? *narrow : binary<kPlain>(call);
}

Imported multiply(const Call& call) {
  Builder& b = call.builder;
  if (call.is_real()) return binary<Binary::Mul>(call);
  const Shape shift = call.constants(2);
  if (shift.size() != 1) bad_input("it has {} shifts", shift.size());
  if (b.type(call.x()).quant) {
    const auto stored = [&](size_t i) {
      return Widened{cast_to(b, call.x(i), labelled(b.type(call.x(i))))};
    };
    const std::optional<Imported> product = on_narrow(call, Rescaled::Mul, stored(0), stored(1));
    if (!product || shift[0] != 0) bad_input("its types or its shift do not fit");
    return *product;
  }
  if (shift[0] == 0) return arithmetic<Rescaled::Mul, Binary::Mul>(call);
  ops::expect_range("shift", shift[0], 0, 63);
  if (shift[0] < 63) {
    ops::RescaledBinary op;
    op.kind = Rescaled::Mul;
    op.result.scale.shift = static_cast<int>(shift[0]);
    return b.add(op, {call.x(0), call.x(1)});
  }
  // The product and the half that rounds it would pass 64 bits together.
  const ValueId product =
      b.binary(Binary::Mul, b.cast(call.x(0), DType::I64), b.cast(call.x(1), DType::I64));
  const ValueId half = b.add(ops::Rescale::by({{1, 1}, Rounding::Floor}), {product});
  return b.add(ops::Rescale::by({{1, 62}}), {half}, call.result());
}

/// The stored numbers of 8, 16 or 32 bits as int32.
ValueId as_int32(Builder& b, ValueId x) {
  const TensorType type = b.type(x);
  if (!type.quant) return x;
  return b.add(ops::Rescale(), {cast_to(b, x, labelled(type))}, TensorType{DType::I32, type.shape});
}

Imported shift_right_arithmetically(const Call& call) {
  Builder& b = call.builder;
  ops::RescaledBinary op;
  op.kind = Rescaled::ShiftRight;
  if (!call.attributes<fb::Shifting>().rounds()) op.result.rounding = Rounding::Floor;
  const ValueId x = as_int32(b, call.x(0));
  const ValueId wide = b.add(op, {x, as_int32(b, call.x(1))});
  const TensorType type = labelled(call.result());
  return type.quant ? b.add(ops::Rescale(), {wide}, type) : wide;
}

ValueId as_unsigned(Builder& b, ValueId x) {
  const DType dtype = b.dtype(x);
  return b.cast(x, dtype == DType::I8 ? DType::U8 : dtype == DType::I16 ? DType::U16 : DType::U32);
}

Imported shift_right_logically(const Call& call) {
  Builder& b = call.builder;
  const ValueId bits =
      b.binary(Binary::ShiftRight, as_unsigned(b, call.x(0)), as_unsigned(b, call.x(1)));
  return b.cast(bits, call.result().dtype);
}

/// A binary search for the highest bit.
Imported count_leading_zeros(const Call& call) {
  Builder& b = call.builder;
  ValueId rest = as_unsigned(b, call.x());
  ValueId count = b.scalar(32, rest);
  for (int bits = 16; bits > 0; bits /= 2) {
    const ValueId step = b.scalar(bits, rest);
    const ValueId high = b.binary(Binary::ShiftRight, rest, step);
    const ValueId is_zero = b.compare(Compare::Equal, high, b.scalar(0, rest));
    count = b.select(is_zero, count, b.binary(Binary::Sub, count, step));
    rest = b.select(is_zero, rest, high);
  }
  return b.cast(b.binary(Binary::Sub, count, rest), DType::I32);
}

template <int kOnes>
Imported invert(const Call& call) {
  const ValueId x = call.plain();
  return call.builder.binary(Binary::Xor, x, call.builder.scalar(kOnes, x));
}

Imported negate(const Call& call) {
  Builder& b = call.builder;
  if (call.is_real()) return unary<Unary::Neg>(call);
  const ValueId x = call.centred(0, 1);
  if (!b.type(x).quant) return b.binary(Binary::Sub, b.scalar(0, x), x);
  ops::RescaledBinary op;
  op.kind = Rescaled::Sub;
  return b.add(op, {b.filled(labelled({b.dtype(x)}), 0), x},
               labelled(call.result(), {call.zero_point(2)}));
}

Imported clamp(const Call& call) {
  Builder& b = call.builder;
  const auto& limits = call.attributes<fb::Clamping>();
  ValueId x = call.x();
  const TensorType type = b.type(x);
  const auto number = [&](const flatbuffers::Vector<uint8_t>* bytes) {
    const int width = byte_width(type.dtype);
    if (!bytes || static_cast<int64_t>(bytes->size()) < width) bad_input("it lacks a limit");
    return Tensor::from_bytes({type.dtype}, {bytes->data(), bytes->data() + width}).doubles()[0];
  };
  const double min = number(limits.min());
  const double max = number(limits.max());
  if (!(min <= max)) bad_input("its limits are {} and {}", min, max);
  if (!call.is_real() && !type.quant)
    return b.binary(Binary::Min, b.binary(Binary::Max, x, b.scalar(min, x)), b.scalar(max, x));
  if (call.is_real() && limits.nans() == fb::Nans::IGNORE)
    x = b.select(b.compare(Compare::Equal, x, x), x, b.scalar(min, x));
  const int32_t zero = type.quant ? type.quant->zero_point() : 0;
  return b.clamp(x, {static_cast<float>(min - zero), static_cast<float>(max - zero)});
}

Imported cast(const Call& call) {
  Builder& b = call.builder;
  const DType dtype = call.result().dtype;
  const ValueId x = call.x();
  if (call.is_real() && !is_float(dtype) && dtype != DType::Bool)
    return b.cast(b.unary(Unary::Round, x), dtype);
  if (!b.type(x).quant || dtype != DType::I32) return b.cast(x, dtype);
  const ValueId narrow = cast_to(b, x, labelled(b.type(x)));
  Imported wide = as_int32(b, narrow);
  wide.widened = {narrow};
  return wide;
}

Imported table(const Call& call) {
  Builder& b = call.builder;
  const ValueId x = call.x();
  if (!b.is_constant(call.x(1))) unsupported("its table is no constant");
  ops::Table op;
  op.entries = call.constants(1);
  Imported result =
      b.add(op, {x}, labelled(call.result(), {call.wanted.zero_point * !call.wanted.is_unsigned}));
  if (b.dtype(x) != DType::I16) return result;
  result.finished = [=, &b](const Finish& finish) -> std::optional<ValueId> {
    if (finish.op.is_per_channel() || finish.type != labelled(b.type(x)) ||
        !finish.op.of(0).is_power_of_two(-ops::kTableFractionBits))
      return std::nullopt;
    return b.add(op, {x}, finish.type);
  };
  return result;
}

Finish finish_of(const Call& call) {
  const auto& how = call.attributes<fb::Scaling>();
  if (how.rounds() == fb::Rounds::UNKNOWN || how.rounds() > fb::Rounds::DOUBLE)
    bad_input("its rounding is not known");
  const bool is_unsigned = how.output_unsigned();
  Finish finish{{}, labelled(call.result(), {call.zero_point(4, is_unsigned), is_unsigned})};
  finish.op.multipliers = call.constants(1);
  finish.op.shifts = call.constants(2);
  if (how.rounds() == fb::Rounds::DOUBLE) finish.op.rounding = Rounding::Double;
  if (finish.op.infer(std::array{call.builder.type(call.x())})[0].shape != finish.type.shape)
    bad_input("its output {} has another shape than its input", describe(finish.type));
  return finish;
}

Imported rescale(const Call& call) {
  Builder& b = call.builder;
  const Finish finish = finish_of(call);
  const Imported& input = call.imported(0);
  const bool is_unsigned = call.attributes<fb::Scaling>().input_unsigned();
  const Label label{call.zero_point(3, is_unsigned), is_unsigned};
  if (input.finished) {
    const std::string own = b.layer();
    const size_t first = b.graph().nodes.size();
    b.start_layer(std::string(call.name(0)));
    const std::optional<ValueId> fused = input.finished(finish);
    for (Node& node : std::span(b.graph().nodes).subspan(first)) node.sources.push_back(own);
    if (fused) return *fused;
    b.start_layer(own);
  }
  const ValueId x = cast_to(b, input.value, labelled(call.declared.type(call.name(0)), label));
  Imported result = b.add(finish.op, {x}, finish.type);
  if (ops::is_quantised(b.type(x)) && finish.type.dtype == DType::I32 &&
      !finish.op.is_per_channel())
    result.widened = {x, finish.op.of(0)};
  return result;
}

Imported select(const Call& call) {
  const ValueId chosen = call.x(1);
  return call.builder.select(call.x(0), chosen, call.like(2, chosen));
}

Imported reciprocal(const Call& call) {
  return call.builder.binary(Binary::Div, call.builder.scalar(1, call.plain()), call.plain());
}

}  // namespace

std::span<const Operator> elementwise_operators() {
  static const Operator kOperators[] = {
      {11, "CLAMP", clamp, true},
      {12, "ERF", unary<Unary::Erf>},
      {13, "SIGMOID", unary<Unary::Sigmoid>},
      {14, "TANH", unary<Unary::Tanh>},
      {15, "ADD", arithmetic<Rescaled::Add, Binary::Add>},
      {16, "ARITHMETIC_RIGHT_SHIFT", shift_right_arithmetically},
      {17, "BITWISE_AND", binary<Binary::And>},
      {18, "BITWISE_OR", binary<Binary::Or>},
      {19, "BITWISE_XOR", binary<Binary::Xor>},
      {20, "INTDIV", binary<Binary::Div>},
      {21, "LOGICAL_AND", binary<Binary::And>},
      {22, "LOGICAL_LEFT_SHIFT", binary<Binary::ShiftLeft>},
      {23, "LOGICAL_RIGHT_SHIFT", shift_right_logically},
      {24, "LOGICAL_OR", binary<Binary::Or>},
      {25, "LOGICAL_XOR", binary<Binary::Xor>},
      {26, "MAXIMUM", extreme<Binary::Max>},
      {27, "MINIMUM", extreme<Binary::Min>},
      {28, "MUL", multiply},
      {29, "POW", binary<Binary::Pow>},
      {30, "SUB", arithmetic<Rescaled::Sub, Binary::Sub>},
      {31, "TABLE", table},
      {32, "ABS", unary<Unary::Abs>},
      {33, "BITWISE_NOT", invert<-1>},
      {34, "CEIL", unary<Unary::Ceil>},
      {35, "CLZ", count_leading_zeros},
      {36, "COS", unary<Unary::Cos>},
      {37, "EXP", unary<Unary::Exp>},
      {38, "FLOOR", unary<Unary::Floor>},
      {39, "LOG", unary<Unary::Log>},
      {40, "LOGICAL_NOT", invert<1>},
      {41, "NEGATE", negate, false, {1}},
      {42, "RECIPROCAL", reciprocal},
      {43, "RSQRT", unary<Unary::Rsqrt>},
      {44, "SIN", unary<Unary::Sin>},
      {45, "SELECT", select},
      {46, "EQUAL", compare<Compare::Equal>},
      {47, "GREATER", compare<Compare::Greater>},
      {48, "GREATER_EQUAL", compare<Compare::GreaterEqual>},
      {65, "CAST", cast},
      {66, "RESCALE", rescale, false, {3}},
  };
  return kOperators;
}

}  // namespace tg::tosa
