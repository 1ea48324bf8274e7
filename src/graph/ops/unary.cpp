// A new function takes these steps. Search for `Atanh` to see each one done.
//
// 1. In unary.hpp, add it to `Unary::Kind` and `kUnaryKinds`. It must go last in both, because
//    stored programs hold its index.
// 2. Add its formula here. Unless C has it by that name, add it to
//    `src/deploy/c/layers/elementwise.cpp` too.
// 3. In `src/formats/onnx/operators/elementwise.cpp`, add a row with its ONNX name. A custom name
//    starts with its domain, as `com.microsoft.Gelu` does.
// 4. If TFLite lacks it, spell it out in other operators in `src/legalise/host`, as
//    `trigonometry.cpp` does.
//
// A function that standard ONNX lacks cannot be written to an ONNX file, unless `unary` in
// `src/formats/onnx/writer_operators.cpp` spells it out.
//
// On integers, an NPU then runs it as a look-up table. If ONNX Runtime has it, add a case to
// `tests/outside/support/onnx_cases.py`, which is compared with that. Run `UPDATE_DOCS=1 make
// test` to list it in the reference.
#include "graph/ops/unary.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/sigmoid16.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/elements.hpp"
#include "graph/ops/q31.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/table16.hpp"

namespace tg::ops {
namespace {

template <class Real>
Real real_function(const Unary& unary, Real x) {
  constexpr Real kHalf = 0.5;
  switch (unary.kind) {
    case Unary::Kind::Abs:
      return std::abs(x);
    case Unary::Kind::Neg:
      return -x;
    case Unary::Kind::Sigmoid:
      return 1 / (1 + std::exp(-x));
    case Unary::Kind::Silu:
      return x / (1 + std::exp(-x));
    case Unary::Kind::Tanh:
      return std::tanh(x);
    case Unary::Kind::HardSwish:
      return x * limit<Real>(x + 3, 0, 6) / 6;
    case Unary::Kind::HardSigmoid:
      return limit<Real>(unary.alpha * x + unary.beta, 0, 1);
    case Unary::Kind::LeakyRelu:
      return x > 0 ? x : x * unary.alpha;
    case Unary::Kind::Elu:
      return x < 0 ? unary.alpha * std::expm1(x) : x;
    case Unary::Kind::Exp:
      return std::exp(x);
    case Unary::Kind::Log:
      return std::log(x);
    case Unary::Kind::Sqrt:
      return std::sqrt(x);
    case Unary::Kind::Rsqrt:
      return 1 / std::sqrt(x);
    case Unary::Kind::Erf:
      return std::erf(x);
    case Unary::Kind::Gelu:
      return kHalf * x * std::erfc(x * static_cast<Real>(-std::numbers::sqrt2 / 2));
    case Unary::Kind::GeluTanh: {
      constexpr auto kGain = static_cast<Real>(std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
      return kHalf * x * (1 + std::tanh(kGain * (x + static_cast<Real>(0.044715) * x * x * x)));
    }
    case Unary::Kind::Floor:
      return std::floor(x);
    case Unary::Kind::Round:
      return std::nearbyint(x);
    case Unary::Kind::Sign:
      return x > 0 ? 1 : x < 0 ? -1 : x;
    case Unary::Kind::Sin:
      return std::sin(x);
    case Unary::Kind::Cos:
      return std::cos(x);
    case Unary::Kind::Tan:
      return std::tan(x);
    case Unary::Kind::Asin:
      return std::asin(x);
    case Unary::Kind::Acos:
      return std::acos(x);
    case Unary::Kind::Atan:
      return std::atan(x);
    case Unary::Kind::Sinh:
      return std::sinh(x);
    case Unary::Kind::Cosh:
      return std::cosh(x);
    case Unary::Kind::Asinh:
      return std::asinh(x);
    case Unary::Kind::Acosh:
      return std::acosh(x);
    case Unary::Kind::Atanh:
      return std::atanh(x);
    case Unary::Kind::Ceil:
      break;
  }
  return std::ceil(x);
}

/// The function as tables hold it: outside its domain, the nearest end of the output's range.
float tabulated_function(const Unary& unary, float x, const TensorType& output) {
  const auto real = [&](int64_t stored) {
    return static_cast<float>(stored - output.quant->zero_point()) * output.quant->scale();
  };
  if (x <= 0 && unary.kind == Unary::Kind::Log) return real(lowest(output.dtype));
  if (x <= 0 && unary.kind == Unary::Kind::Rsqrt) return real(highest(output.dtype));
  if (x <= 0 && unary.kind == Unary::Kind::Sqrt) return 0;
  return real_function(unary, x);
}

/// TFLite's 8-bit hard swish, which works in Q0.15 on an input widened by 7 bits.
int64_t hard_swish8(int64_t x, float input_scale, float output_scale) {
  const auto times = [](int64_t value, Scale scale) {
    return round_shift(value * to_short_scale({scale.multiplier, 31}).multiplier, 15,
                       Rounding::HalfUp);
  };
  const auto saturate = [](int64_t value) { return limit<int64_t>(value, INT16_MIN, INT16_MAX); };
  const int64_t wide = x << 7;
  const float wide_scale = input_scale / 128;
  // The gate is x / 3 limited to [-1, 1], and then moved to [0, 1].
  const Scale to_gate = to_scale(wide_scale / (3.0F / 32768));
  int64_t gate = 0;
  if (to_gate.shift < 31) {
    gate = saturate(2 * times(saturate(wide << (30 - to_gate.shift)), to_gate));
  } else {
    gate = divide_half_away(times(wide, to_gate), int64_t{1} << (to_gate.shift - 31));
  }
  gate = (gate + 32768) >> 1;
  const Scale to_output = to_scale(wide_scale / output_scale);
  const int64_t product = gate * times(wide, to_output) / 32768;
  if (to_output.shift < 31) return product << (31 - to_output.shift);
  return divide_half_away(product, int64_t{1} << (to_output.shift - 31));
}

int64_t rsqrt8(int64_t x, float input_scale, float output_scale) {
  if (x <= 0) return INT32_MAX;
  const Scale scale = to_scale(1.0 / (std::sqrt(input_scale) * output_scale));
  return rescale(q20_inverse_sqrt(x), {scale.multiplier, std::min(scale.shift + 20, 63)},
                 Rounding::Double);
}

int64_t from_table8(const Unary& unary, int64_t x, float input_scale, const TensorType& output) {
  const float real = tabulated_function(unary, input_scale * static_cast<float>(x), output);
  const float steps = std::round(real * (1 / output.quant->scale()));
  return std::isnan(steps) ? 0 : static_cast<int64_t>(limit(steps, -0x1p30F, 0x1p30F));
}

/// The function between stored numbers less their zero points.
void map_quantised(const Unary& unary, const Tensor& from, const Tensor& to) {
  const TensorType& input = from.type;
  const TensorType& output = to.type;
  const auto map = [&](const auto& function) { map_centred(from, to, {}, function); };
  if (unary.kind == Unary::Kind::Abs) {
    return map([scale = clamp_scale(input, output)](int64_t x) {
      return rescale(std::abs(x), scale, Rounding::Double);
    });
  }
  if (unary.kind == Unary::Kind::LeakyRelu) {
    return map([&unary, scales = leaky_relu_scales(unary.alpha, input, output)](int64_t x) {
      if (x >= 0) return rescale(x, scales.positive, Rounding::Double);
      return rescale(unary.alpha < 0 ? -x : x, scales.negative, Rounding::Double);
    });
  }
  if (const std::optional<Scale> scale = sigmoid16_input_scale(unary, input, output)) {
    return map([scale, function = unary.kind == Unary::Kind::Tanh ? tanh16 : sigmoid16](int64_t x) {
      const int64_t scaled = rescale(x, *scale, Rounding::HalfUp);
      return function(static_cast<int32_t>(limit<int64_t>(scaled, INT32_MIN, INT32_MAX)));
    });
  }
  if (input.dtype == DType::I16) {
    return map([table = unary_table16(unary, input, output)](int64_t x) {
      return look_up(table, static_cast<int32_t>(x));
    });
  }
  map([&](int64_t x) {
    const float scale = input.quant->scale();
    if (unary.kind == Unary::Kind::HardSwish) return hard_swish8(x, scale, output.quant->scale());
    if (unary.kind == Unary::Kind::Rsqrt) return rsqrt8(x, scale, output.quant->scale());
    return from_table8(unary, x, scale, output);
  });
}

}  // namespace

LeakyReluScales leaky_relu_scales(float alpha, const TensorType& input, const TensorType& output) {
  return {clamp_scale(input, output),
          to_scale(input.quant->scale() * std::abs(alpha) / output.quant->scale())};
}

std::optional<Scale> sigmoid16_input_scale(const Unary& unary, const TensorType& input,
                                           const TensorType& output) {
  // TFLite takes a scale this near to a power of two for that power.
  const auto is_power = [](const TensorType& type, int exponent) {
    return type.dtype == DType::I16 &&
           std::abs(std::log2(type.quant->scale()) - static_cast<float>(exponent)) < 1e-3F;
  };
  const bool is_tanh = unary.kind == Unary::Kind::Tanh;
  if (!is_tanh && unary.kind != Unary::Kind::Sigmoid) return std::nullopt;
  if (input.dtype != DType::I16 || !is_power(output, -15)) return std::nullopt;
  if (is_power(input, -12)) return Scale{3, 0};
  if (is_tanh && is_power(input, -11)) return Scale{6, 0};
  double multiplier = input.quant->scale() * 4096.0 * 3;
  int shift = 0;
  for (; 2 * multiplier <= INT16_MAX && shift < 31; ++shift) multiplier *= 2;
  return Scale{static_cast<int64_t>(std::min<double>(multiplier, INT32_MAX)), shift};
}

Table16 unary_table16(const Unary& unary, const TensorType& input, const TensorType& output) {
  return make_table16(input.quant->scale(), 0, output.quant->scale(),
                      [&](float x) { return tabulated_function(unary, x, output); });
}

void Unary::fields(FieldVisitor& visitor) {
  visitor.field("kind", kind, kUnaryKinds);
  visitor.field("alpha", alpha);
  visitor.field("beta", beta);
}

std::vector<TensorType> Unary::infer(Types inputs) const {
  expect_inputs(inputs, 1);
  if (!std::isfinite(alpha) || !std::isfinite(beta)) {
    bad_input("its coefficients are {} and {}", alpha, beta);
  }
  return one_output(inputs[0], inputs[0].shape);
}

std::optional<std::string> Unary::obstacle(Types inputs, Types outputs) const {
  bool supported = all_float(inputs, outputs);
  if (all_are(is_plain_integer, inputs, outputs)) {
    supported = kind == Unary::Kind::Abs || kind == Unary::Kind::Neg;
  } else if (all_are(is_quantised, inputs, outputs)) {
    // Tables on int16 interpolate, which does not suit steps.
    supported =
        inputs[0].dtype != DType::I16 ||
        (outputs[0].dtype == DType::I16 && inputs[0].quant->zero_point() == 0 &&
         outputs[0].quant->zero_point() == 0 && kind != Unary::Kind::Floor &&
         kind != Unary::Kind::Ceil && kind != Unary::Kind::Round && kind != Unary::Kind::Sign);
  }
  return obstacle_unless(supported, inputs, outputs);
}

void Unary::evaluate(Tensors inputs, Tensors outputs) const {
  const TensorType& type = inputs[0].type;
  if (type.quant) {
    map_quantised(*this, inputs[0], outputs[0]);
  } else if (type.dtype == DType::F64) {
    WorkVector<double> values = doubles(inputs[0]);
    for (double& value : values) value = real_function(*this, value);
    outputs[0].set_doubles(values);
  } else if (is_float(type.dtype)) {
    WorkVector<float> values = reals(inputs[0]);
    for (float& value : values) value = real_function(*this, value);
    store_reals(values, outputs[0]);
  } else {
    WorkVector<int64_t> values = ints(inputs[0]);
    for (int64_t& value : values) {
      const bool negates = kind == Unary::Kind::Neg || (value < 0 && is_signed(type.dtype));
      if (negates) value = static_cast<int64_t>(-static_cast<uint64_t>(value));
    }
    outputs[0].set_ints(values);
  }
}

}  // namespace tg::ops
