#include "graph/ops/q31.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace tg::ops {

int64_t fixed(double real, int fraction_bits) {
  return std::llround(std::ldexp(real, fraction_bits));
}

namespace {

int64_t shift_left_saturating(int64_t value, int bits) {
  return std::clamp<int64_t>(value << bits, INT32_MIN, INT32_MAX);
}

/// For -1/4 <= x < 0, all in Q0.31: the Taylor series around -1/8, to the fourth power.
int64_t exp_near_zero(int64_t x) {
  const int64_t d = x + fixed(0.125, 31);
  const int64_t square = q31_multiply(d, d);
  const int64_t cube = q31_multiply(square, d);
  const int64_t fourth = q31_multiply(square, square);
  const int64_t high_terms = q31_multiply(divide_half_away(fourth, 4) + cube, fixed(1.0 / 3, 31));
  const int64_t centre = fixed(std::exp(-0.125), 31);
  return centre + q31_multiply(centre, d + divide_half_away(high_terms + square, 2));
}

}  // namespace

int32_t q31_exp(int32_t x) {
  if (x == 0) return INT32_MAX;
  constexpr int64_t kQuarter = 1 << 24;
  const int64_t rest = (x & (kQuarter - 1)) - kQuarter;
  const int64_t quarters = (rest - x) / kQuarter;
  int64_t result = exp_near_zero(rest << 5);
  for (int bit = 0; bit < 7; ++bit) {
    if (quarters >> bit & 1) result = q31_multiply(result, fixed(std::exp(-0.25 * (1 << bit)), 31));
  }
  return static_cast<int32_t>(result);
}

int32_t q31_reciprocal(int64_t x) {
  // Three steps of Newton's method in Q2.29, on x scaled into [1/2, 1).
  const int64_t scaled = (x << std::countl_zero(static_cast<uint32_t>(x))) >> 1;
  int64_t guess = fixed(48.0 / 17, 29) + q31_multiply(scaled, fixed(-32.0 / 17, 29));
  for (int step = 0; step < 3; ++step) {
    const int64_t error = (1 << 29) - q31_multiply(scaled, guess);
    guess += shift_left_saturating(q31_multiply(guess, error), 2);
  }
  return static_cast<int32_t>(shift_left_saturating(guess, 1));
}

int64_t q20_inverse_sqrt(int64_t x) {
  if (x == 1) return 1 << 20;
  // Five steps of Newton's method in Q3.28, on x scaled by a power of four into [1/4, 1).
  const int pairs = (std::countl_zero(static_cast<uint32_t>(x)) - 1) / 2 - 1;
  const int64_t half = divide_half_away(x << 2 * pairs >> 1, 2);
  int64_t guess = 1 << 28;
  for (int step = 0; step < 5; ++step) {
    const int64_t cube = shift_left_saturating(q31_multiply(q31_multiply(guess, guess), guess), 6);
    guess = shift_left_saturating(q31_multiply(3 << 27, guess) - q31_multiply(half, cube), 3);
  }
  return rescale(1, {q31_multiply(guess, fixed(std::sqrt(0.5), 31)), 22 - pairs}, Rounding::Double);
}

}  // namespace tg::ops
