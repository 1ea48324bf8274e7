/* Scalar functions that C lacks. Integers wrap on overflow. */
#ifndef TG_FUNCTIONS_H
#define TG_FUNCTIONS_H

#include "tg_base.h"

TG_KERNEL int64_t tg_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  uint64_t square = (uint64_t)base;
  for (uint64_t bits = (uint64_t)exponent; bits != 0; bits >>= 1, square *= square) {
    if (bits & 1) result *= square;
  }
  return (int64_t)result;
}

/* In the next three, b is not 0. */

TG_INLINE int64_t tg_divide(int64_t a, int64_t b) {
  return b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b;
}

/* The result has the sign of the dividend. */
TG_INLINE int64_t tg_remainder(int64_t a, int64_t b) { return b == -1 ? 0 : a % b; }

/* The result of this and of tg_real_modulo() has the sign of the divisor. */
TG_INLINE int64_t tg_modulo(int64_t a, int64_t b) {
  const int64_t rest = tg_remainder(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

TG_INLINE double tg_real_modulo(double a, double b) {
  const double rest = fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

#endif
