/* Elementary functions in 32-bit fixed point, for the firmware and the reference evaluation. Every
   rounding step is where TFLite's kernels have one, since results must agree in the last bit. Qm.n
   has m integer and n fraction bits. */
#ifndef TG_Q31_H
#define TG_Q31_H

#include "tg_fixed_point.h"

/* The nearest number with that many fraction bits. It is a constant if the arguments are. */
#define TG_FIXED(real, bits) ((int64_t)((real) * ((int64_t)1 << (bits)) + ((real) < 0 ? -.5 : .5)))
#define TG_ROOT_HALF 0.7071067811865476
#define TG_LOG_TWO 0.6931471805599453

/* a * b / 2^31, half up. */
TG_RULE int64_t tg_q31_multiply(int64_t a, int64_t b) {
  return tg_round_shift(a * b, 31, TG_ROUND_HALF_UP);
}

TG_RULE int64_t tg_q31_shift_left(int64_t value, int bits) {
  return tg_limit(tg_shift_left(value, bits), INT32_MIN, INT32_MAX);
}

TG_RULE int tg_leading_zeros(int64_t value) { return 32 - tg_bit_width((uint32_t)value); }

/* 2^floor(log2 x) / x in Q0.31, for 0 < x < 2^32. */
TG_RULE int32_t tg_q31_reciprocal(int64_t x) {
  /* Three steps of Newton's method in Q2.29, on x scaled into [1/2, 1). */
  const int64_t scaled = (x << tg_leading_zeros(x)) >> 1;
  int64_t guess = TG_FIXED(48.0 / 17, 29) + tg_q31_multiply(scaled, TG_FIXED(-32.0 / 17, 29));
  for (int step = 0; step < 3; ++step) {
    const int64_t error = (1 << 29) - tg_q31_multiply(scaled, guess);
    guess += tg_q31_shift_left(tg_q31_multiply(guess, error), 2);
  }
  return (int32_t)tg_q31_shift_left(guess, 1);
}

/* log(x) in Q5.26, for x >= 1 in Q12.19. */
TG_RULE int64_t tg_q26_log(int64_t x) {
  /* x is m * 2^e, with m from sqrt(1/2) to 1 and e a multiple of 1/2. Of the two candidates, the
     one that does not fit has the larger m and the smaller e. */
  const int64_t root_half = TG_FIXED(TG_ROOT_HALF, 31);
  const int whole = tg_leading_zeros(x) - 1;
  const int halved = tg_leading_zeros(tg_q31_multiply(x, root_half)) - 1;
  const int64_t m = tg_limit(tg_q31_shift_left(tg_q31_multiply(x << whole, root_half), 1),
                             INT64_MIN, tg_q31_shift_left(x, halved));
  const int64_t exponent = tg_shift_left(tg_limit(45 - 4 * whole, 47 - 4 * halved, INT64_MAX), 23);

  /* A rational function gives the logarithm of m over the middle of its range, 2^(-1/4). */
  const double root = 1.189207115002721;
  const int64_t middle = TG_FIXED(1 / root, 31);
  const int64_t d = 2 * (m - middle);
  const int64_t square = tg_q31_multiply(d, d);
  const int64_t numerator = tg_q31_multiply(d, m) + tg_q31_multiply(tg_q31_multiply(d, square),
                                                                    TG_FIXED(root * 11 / 240, 31));
  const int64_t series =
      TG_FIXED(2 / root - root, 31) + d + tg_q31_multiply(square, TG_FIXED(root / 20, 31));
  const int64_t denominator = ((int64_t)1 << 31) + tg_q31_multiply((m + middle + 1) / 2, series) +
                              tg_q31_multiply(d, TG_FIXED(root / 4, 31));
  return tg_q31_shift_left(
      tg_q31_multiply(exponent, TG_FIXED(TG_LOG_TWO, 31)) +
          tg_q31_multiply(tg_divide_half_away(numerator, 64), tg_q31_reciprocal(denominator)),
      1);
}

/* 1 / sqrt(x), for x >= 0. It takes 0 as 1. */
TG_RULE struct tg_scale tg_inverse_sqrt(int64_t x) {
  struct tg_scale scale = {INT32_MAX, 31};
  if (x <= 1) return scale;
  for (scale.shift = 42; x >= 1 << 29; x /= 4) ++scale.shift;
  /* Five steps of Newton's method in Q3.28, on x scaled by a power of four into [1/4, 1). */
  const int pairs = (tg_leading_zeros(x) - 1) / 2 - 1;
  const int64_t half = tg_divide_half_away(x << 2 * pairs >> 1, 2);
  int64_t guess = 1 << 28;
  for (int step = 0; step < 5; ++step) {
    const int64_t cube =
        tg_q31_shift_left(tg_q31_multiply(tg_q31_multiply(guess, guess), guess), 6);
    guess = tg_q31_shift_left(tg_q31_multiply(3 << 27, guess) - tg_q31_multiply(half, cube), 3);
  }
  scale.multiplier = (uint32_t)tg_q31_multiply(guess, TG_FIXED(TG_ROOT_HALF, 31));
  scale.shift -= pairs;
  return scale;
}

/* a / b * scale, by way of the reciprocal of b. Dividing by zero saturates. */
TG_RULE int64_t tg_quotient(int64_t a, int64_t b, struct tg_scale scale) {
  if (b == 0 || a == 0) return a * INT32_MAX;
  if (b < 0) a = -a, b = -b;
  const int headroom = tg_leading_zeros(a < 0 ? ~a : a) - 1;
  const int64_t quotient = tg_q31_multiply(tg_shift_left(a, headroom), tg_q31_reciprocal(b));
  scale.shift += headroom + tg_bit_width((uint64_t)b) - 1;
  return scale.shift < 64 ? tg_rescale(quotient, scale, TG_ROUND_DOUBLE) : 0;
}

#endif
