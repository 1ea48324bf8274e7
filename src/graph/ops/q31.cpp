#include "graph/ops/q31.hpp"

#include <cmath>

namespace tg::ops {

int64_t fixed(double real, int fraction_bits) {
  return std::llround(std::ldexp(real, fraction_bits));
}

namespace {

/// For -1/4 <= x < 0, all in Q0.31: the Taylor series around -1/8, to the fourth power.
int64_t exp_near_zero(int64_t x) {
  const int64_t d = x + fixed(0.125, 31);
  const int64_t square = tg_q31_multiply(d, d);
  const int64_t cube = tg_q31_multiply(square, d);
  const int64_t fourth = tg_q31_multiply(square, square);
  const int64_t high_terms =
      tg_q31_multiply(divide_half_away(fourth, 4) + cube, fixed(1.0 / 3, 31));
  const int64_t centre = fixed(std::exp(-0.125), 31);
  return centre + tg_q31_multiply(centre, d + divide_half_away(high_terms + square, 2));
}

}  // namespace

int32_t q31_exp(int32_t x) {
  if (x == 0) return INT32_MAX;
  constexpr int64_t kQuarter = 1 << 24;
  const int64_t rest = (x & (kQuarter - 1)) - kQuarter;
  const int64_t quarters = (rest - x) / kQuarter;
  int64_t result = exp_near_zero(rest << 5);
  for (int bit = 0; bit < 7; ++bit) {
    if (quarters >> bit & 1)
      result = tg_q31_multiply(result, fixed(std::exp(-0.25 * (1 << bit)), 31));
  }
  return static_cast<int32_t>(result);
}

int64_t q20_inverse_sqrt(int64_t x) {
  const tg_scale scale = tg_inverse_sqrt(x);
  return rescale(1, {scale.multiplier, scale.shift - 20}, Rounding::Double);
}

}  // namespace tg::ops
