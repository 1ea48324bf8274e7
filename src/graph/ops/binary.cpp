#include "graph/ops/binary.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "graph/ops/convert.hpp"
#include "graph/ops/elements.hpp"
#include "graph/ops/q31.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {
namespace {

constexpr const char* kBinaryKinds[] = {
    "add",   "sub", "mul",       "div", "min", "max", "pow",        "squared_difference",
    "prelu", "mod", "remainder", "and", "or",  "xor", "shift_left", "shift_right"};

int64_t apply(int64_t value, Scale scale) { return rescale(value, scale, Rounding::Double); }

/// a[i] = function(a[i], b[i]).
template <class T, class Function>
void combine(WorkVector<T>& a, const WorkVector<T>& b, const Function& function) {
  for (size_t i = 0; i < a.size(); ++i) a[i] = function(a[i], b[i]);
}

void combine_reals(Binary::Kind kind, WorkVector<double>& a, const WorkVector<double>& b) {
  switch (kind) {
    case Binary::Kind::Add:
      return combine(a, b, [](double x, double y) { return x + y; });
    case Binary::Kind::Sub:
      return combine(a, b, [](double x, double y) { return x - y; });
    case Binary::Kind::Mul:
      return combine(a, b, [](double x, double y) { return x * y; });
    case Binary::Kind::Div:
      return combine(a, b, [](double x, double y) { return x / y; });
    case Binary::Kind::Min:
      return combine(a, b, [](double x, double y) { return x < y || std::isnan(x) ? x : y; });
    case Binary::Kind::Max:
      return combine(a, b, [](double x, double y) { return x > y || std::isnan(x) ? x : y; });
    case Binary::Kind::Pow:
      return combine(a, b, [](double x, double y) { return std::pow(x, y); });
    case Binary::Kind::SquaredDifference:
      return combine(a, b, [](double x, double y) { return (x - y) * (x - y); });
    case Binary::Kind::Prelu:
      return combine(a, b, [](double x, double y) { return x >= 0 ? x : x * y; });
    case Binary::Kind::Mod:
      return combine(a, b, [](double x, double y) {
        const double rest = std::fmod(x, y);
        return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
      });
    default:
      TG_ASSERT(kind == Binary::Kind::Remainder);
      return combine(a, b, [](double x, double y) { return std::fmod(x, y); });
  }
}

uint64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  uint64_t square = base;
  for (uint64_t bits = exponent; bits != 0; bits >>= 1, square *= square) {
    if (bits & 1) result *= square;
  }
  return result;
}

/// Wraps on overflow.
uint64_t combine_integers(Binary::Kind kind, int64_t a, int64_t b) {
  const uint64_t x = a;
  const uint64_t y = b;
  switch (kind) {
    case Binary::Kind::Add:
      return x + y;
    case Binary::Kind::Sub:
      return x - y;
    case Binary::Kind::Mul:
      return x * y;
    case Binary::Kind::Div:
      if (b == 0) bad_input("it divides an integer by zero");
      return b == -1 ? -x : a / b;
    case Binary::Kind::Min:
      return std::min(a, b);
    case Binary::Kind::Max:
      return std::max(a, b);
    case Binary::Kind::Pow:
      return integer_power(a, b);
    case Binary::Kind::SquaredDifference:
      return (x - y) * (x - y);
    case Binary::Kind::Mod:
    case Binary::Kind::Remainder: {
      if (b == 0) bad_input("it divides an integer by zero");
      const int64_t rest = b == -1 ? 0 : a % b;
      return kind == Binary::Kind::Mod && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
    }
    case Binary::Kind::And:
      return x & y;
    case Binary::Kind::Or:
      return x | y;
    case Binary::Kind::Xor:
      return x ^ y;
    case Binary::Kind::ShiftLeft:
      return y < 64 ? x << y : 0;
    case Binary::Kind::ShiftRight:
      return y < 64 ? x >> y : 0;
    case Binary::Kind::Prelu:
      break;
  }
  return a >= 0 ? x : x * y;
}

void combine_quantised(const Binary& op, const TensorType& left, const TensorType& right,
                       const TensorType& output, WorkVector<int64_t>& a,
                       const WorkVector<int64_t>& b) {
  const Binary::Kind kind = op.kind;
  if (kind == Binary::Kind::Mul) {
    const Scale scale = op.product_scale(left, right, output);
    return combine(a, b, [&](int64_t x, int64_t y) { return apply(x * y, scale); });
  }
  if (kind == Binary::Kind::Div) {
    const Scale scale = div_scale(left, right, output);
    return combine(a, b, [&](int64_t x, int64_t y) { return tg_quotient(x, y, packed(scale)); });
  }
  if (kind == Binary::Kind::Prelu) {
    const PreluScales scales = prelu_scales(left, right, output);
    return combine(a, b, [&](int64_t x, int64_t y) {
      return x >= 0 ? apply(x, scales.positive) : apply(x * y, scales.negative);
    });
  }
  const bool squares = kind == Binary::Kind::SquaredDifference;
  const AddScales scales = (squares ? squared_difference_scales : add_scales)(left, right, output);
  combine(a, b, [&](int64_t x, int64_t y) {
    const int64_t p = apply(x << scales.left_shift, scales.a);
    const int64_t q = apply(y << scales.left_shift, scales.b);
    const int64_t sum = kind == Binary::Kind::Add ? p + q : p - q;
    return apply(squares ? sum * sum : sum, scales.output);
  });
}

/// Brings both inputs to twice the larger scale; the result is that unit to the power `degree`.
AddScales common_scales(const TensorType& left, const TensorType& right, const TensorType& output,
                        int left_shift, int degree) {
  const double a = left.quant->scale();
  const double b = right.quant->scale();
  const double common = 2 * std::max(a, b);
  const double unit = std::ldexp(common, -left_shift);
  return {left_shift, to_scale(a / common), to_scale(b / common),
          to_scale((degree == 2 ? unit * unit : unit) / output.quant->scale())};
}

bool has_int16(const TensorType& left, const TensorType& right) {
  return left.dtype == DType::I16 || right.dtype == DType::I16;
}

}  // namespace

AddScales add_scales(const TensorType& left, const TensorType& right, const TensorType& output) {
  return common_scales(left, right, output, has_int16(left, right) ? 15 : 20, 1);
}

AddScales squared_difference_scales(const TensorType& left, const TensorType& right,
                                    const TensorType& output) {
  return common_scales(left, right, output, has_int16(left, right) ? 0 : 7, 2);
}

// TFLite derives the next three in single precision.
Scale mul_scale(const TensorType& left, const TensorType& right, const TensorType& output) {
  return to_scale(left.quant->scale() * right.quant->scale() / output.quant->scale());
}

Scale div_scale(const TensorType& left, const TensorType& right, const TensorType& output) {
  return to_scale(left.quant->scale() / (right.quant->scale() * output.quant->scale()));
}

PreluScales prelu_scales(const TensorType& left, const TensorType& right,
                         const TensorType& output) {
  return {to_scale(left.quant->scale() / output.quant->scale()), mul_scale(left, right, output)};
}

Scale Binary::product_scale(const TensorType& left, const TensorType& right,
                            const TensorType& output) const {
  if (!is_micro) return mul_scale(left, right, output);
  return to_scale(double{left.quant->scale()} * right.quant->scale() / output.quant->scale());
}

void Binary::fields(FieldVisitor& visitor) {
  visitor.field("kind", kind, kBinaryKinds);
  bounds.fields(visitor);
  visitor.field("is_micro", is_micro);
}

std::vector<TensorType> Binary::infer(Types inputs) const {
  expect_inputs(inputs, 2);
  bounds.verify();
  return one_output(inputs[0], broadcast_shape(inputs[0].shape, inputs[1].shape));
}

std::optional<std::string> Binary::obstacle(Types inputs, Types outputs) const {
  if (kind >= Binary::Kind::Mod) {
    return obstacle_unless(all_are(is_plain_integer, inputs, outputs) ||
                               (kind < Binary::Kind::And && all_float(inputs, outputs)),
                           inputs, outputs);
  }
  const bool plain_power = kind == Binary::Kind::Pow && is_float(inputs[0].dtype) &&
                           is_float(outputs[0].dtype) && !inputs[1].quant;
  const bool one_dtype = inputs[0].dtype == inputs[1].dtype && inputs[0].dtype == outputs[0].dtype;
  const bool copies = kind == Binary::Kind::Min || kind == Binary::Kind::Max;
  return obstacle_unless(all_float(inputs, outputs) || all_are(is_plain_integer, inputs, outputs) ||
                             plain_power ||
                             (all_are(is_quantised, inputs, outputs) && (one_dtype || !copies)),
                         inputs, outputs);
}

void Binary::evaluate(Tensors inputs, Tensors outputs) const {
  const Tensor& output = outputs[0];
  const auto operand = [&](size_t index, auto read) {
    return broadcast(read(inputs[index]), inputs[index].type.shape, output.type.shape);
  };
  if (is_float(output.type.dtype)) {
    WorkVector<double> values = operand(0, doubles);
    combine_reals(kind, values, operand(1, doubles));
    store_bounded(std::move(values), output, bounds);
  } else if (!output.type.quant || kind == Binary::Kind::Min || kind == Binary::Kind::Max) {
    WorkVector<int64_t> values = operand(0, ints);
    const IntRange range =
        bounds.is_open() ? IntRange{INT64_MIN, INT64_MAX} : bounds.stored(output.type);
    combine(values, operand(1, ints), [&](int64_t x, int64_t y) {
      return range.clamp(static_cast<int64_t>(combine_integers(kind, x, y)));
    });
    output.set_ints(values);
  } else if (kind == Binary::Kind::Pow) {
    WorkVector<float> values = operand(0, reals);
    combine(values, operand(1, reals),
            [&](float x, float y) { return limit(std::pow(x, y), bounds.min, bounds.max); });
    store_reals(values, output);
  } else {
    WorkVector<int64_t> values = operand(0, centred);
    combine_quantised(*this, inputs[0].type, inputs[1].type, output.type, values,
                      operand(1, centred));
    store_centred(std::move(values), output, bounds);
  }
}

}  // namespace tg::ops
