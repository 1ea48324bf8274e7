#pragma once

#include "kernels/simd/vectors.hpp"

namespace tg::kernels::simd {

/// Functions of floats, from minimax polynomials. NaN gives NaN.
template <class Isa>
class FloatMath {
 public:
  using Floats = typename Isa::Floats;

  TG_INLINE static Floats magnitude(Floats x) { return as<Floats>(as<Unsigned>(x) & ~kSign); }

  TG_INLINE static Floats exp(Floats x) {
    const Split split = split_exp(clamped<Isa>(x, -104, 89));
    // The exponent is applied in two steps, so that the result can overflow or be subnormal.
    const Ints half = split.exponent >> 1;
    return (split.rest + 1) * power_of_two(half) * power_of_two(split.exponent - half);
  }

  /// Gives exp(x) for x <= 0, with zero in place of subnormal numbers, which are slow.
  TG_INLINE static Floats decay(Floats x) {
    const Split split = split_exp(x);
    const Floats power = power_of_two(split.exponent);
    return x < kLeastNormal ? Floats{} : Isa::multiply_add(split.rest, power, power);
  }

  TG_INLINE static Floats sigmoid(Floats x) {
    const Floats small = decay(-magnitude(x));
    return (x < 0 ? small : all<Floats>(1.0F)) / (1 + small);
  }

  TG_INLINE static Floats tanh(Floats x) {
    const Floats less = decay_less_one(-2 * magnitude(x));
    return with_sign(less / (less + 2), x);
  }

  TG_INLINE static Floats erf(Floats x) {
    return with_sign(decay_less_one(log_erfc(magnitude(x))), x);
  }

  TG_INLINE static Floats gelu(Floats x) {
    const Floats distance = magnitude(x) * 0.707106781F;
    const Floats tail = distance > kErfcEnd ? Floats{} : 0.5F * decay(log_erfc(distance));
    return x * (x < 0 ? tail : 1 - tail);
  }

  TG_INLINE static Floats gelu_tanh(Floats x) {
    constexpr float kGain = 1.59576912F;  // 2 * sqrt(2 / pi)
    return x * sigmoid(x * polynomial(x * x, kGain * 0.044715F, kGain));
  }

 private:
  using Ints = typename Isa::Ints;
  using Unsigned = typename Isa::Unsigned;
  static constexpr uint32_t kSign = 1U << 31;
  /// The logarithm of the least normal float, rounded up.
  static constexpr float kLeastNormal = -87;
  static constexpr float kErfcEnd = 4;  ///< From here on, erf rounds to 1.

  /// exp(x) = (1 + rest) * 2^exponent
  struct Split {
    Ints exponent;
    Floats rest;
  };

  /// The highest power's coefficient comes first.
  template <class... Rest>
  TG_INLINE static Floats polynomial(Floats x, float highest, Rest... rest) {
    Floats sum = all<Floats>(highest);
    ((sum = Isa::multiply_add(sum, x, all<Floats>(rest))), ...);
    return sum;
  }

  TG_INLINE static Split split_exp(Floats x) {
    const Floats shifted = polynomial(x, 1.44269504F, kWhole);
    const Floats whole = shifted - kWhole;
    // The constant ln 2 is split into two parts, of which the first multiplies exactly.
    Floats r = Isa::multiply_add(whole, all<Floats>(-0x1.62e4p-1F), x);
    r = Isa::multiply_add(whole, all<Floats>(-0x1.7f7d1cp-20F), r);
    return {
        as<Ints>(as<Unsigned>(shifted) - as<uint32_t>(kWhole)),
        r * polynomial(r, 0.00139485835F, 0.00836915057F, 0.0416662395F, 0.166665047F, 0.5F, 1.0F)};
  }

  TG_INLINE static Floats power_of_two(Ints exponent) {
    return as<Floats>((as<Unsigned>(exponent) + 127) << 23);
  }

  TG_INLINE static Floats decay_less_one(Floats x) {
    const Split split = split_exp(Isa::at_least(x, all<Floats>(kLeastNormal)));
    const Floats power = power_of_two(split.exponent);
    return Isa::multiply_add(split.rest, power, power - 1);
  }

  TG_INLINE static Floats log_erfc(Floats x) {
    x = Isa::at_most(x, all<Floats>(kErfcEnd));
    return x * polynomial(x, -4.06546205e-05F, 0.000380669138F, -0.00125096622F, -0.000206590412F,
                          0.019322196F, -0.102814533F, -0.636616468F, -1.12837923F);
  }

  TG_INLINE static Floats with_sign(Floats value, Floats of) {
    return as<Floats>(as<Unsigned>(magnitude(value)) | (as<Unsigned>(of) & kSign));
  }
};

}  // namespace tg::kernels::simd
