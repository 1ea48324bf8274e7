/* Tensorglass's integer rounding rules. The firmware, the reference evaluation, the compiler and
   the simulator all take them from here. Signed numbers must shift right arithmetically. */
#ifndef TG_FIXED_POINT_H
#define TG_FIXED_POINT_H

#include <stdint.h>

#ifdef __cplusplus
#define TG_RULE constexpr
#else
#define TG_RULE static inline
#endif

/* How a product is rounded when its low bits are dropped. */
enum tg_rounding {
  /* TFLite's 8-bit rule: half up at bit 31, then half away from zero for the rest of the shift. */
  TG_ROUND_DOUBLE,
  /* One step, half towards +infinity: TFLite's rule for 64-bit accumulators. */
  TG_ROUND_HALF_UP,
  /* Towards -infinity. */
  TG_ROUND_FLOOR,
  /* One step, half away from zero. */
  TG_ROUND_HALF_AWAY
};

/* The real number multiplier / 2^shift, with 0 <= shift < 64. */
struct tg_scale {
  uint32_t multiplier;
  int32_t shift;
};

/* If min > max, then max wins. */
TG_RULE int64_t tg_limit(int64_t value, int64_t min, int64_t max) {
  const int64_t raised = value < min ? min : value;
  return raised > max ? max : raised;
}

TG_RULE int32_t tg_limit32(int32_t value, int32_t min, int32_t max) {
  const int32_t raised = value < min ? min : value;
  return raised > max ? max : raised;
}

/* Unlike <<, this is defined for negative numbers. */
TG_RULE int64_t tg_shift_left(int64_t value, int bits) { return value * ((int64_t)1 << bits); }

/* How many bits a number takes, from its highest 1. */
TG_RULE int tg_bit_width(uint64_t value) {
#ifdef __GNUC__
  return value == 0 ? 0 : 64 - __builtin_clzll(value);
#else
  int bits = 0;
  for (; value != 0; value >>= 1) ++bits;
  return bits;
#endif
}

/* What is added to a product before its low `shift` bits are dropped. It is never negative. */
TG_RULE int64_t tg_nudge(int is_negative, int shift, enum tg_rounding rounding) {
  if (shift == 0 || rounding == TG_ROUND_FLOOR) return 0;
  const int64_t half = (int64_t)1 << (shift - 1);
  /* Adding both steps' halves at once equals rounding twice. */
  if (rounding == TG_ROUND_DOUBLE && shift > 31) return half + (is_negative ? -(1 << 30) : 1 << 30);
  return half - (rounding == TG_ROUND_HALF_AWAY && is_negative);
}

/* Gives product / 2^shift, rounded. */
TG_RULE int64_t tg_round_shift(int64_t product, int shift, enum tg_rounding rounding) {
  return (product + tg_nudge(product < 0, shift, rounding)) >> shift;
}

/* Gives value * scale, rounded. It saturates at the limits of int64_t. */
TG_RULE int64_t tg_rescale(int64_t value, struct tg_scale scale, enum tg_rounding rounding) {
  const int64_t word = (int64_t)1 << 32;
  if (value > -word / 4 && value < word / 4)
    return tg_round_shift((int64_t)(int32_t)value * scale.multiplier, scale.shift, rounding);
  /* The product has 96 bits, so it is held as high * 2^32 + the lower half of low. */
  const int64_t nudge = tg_nudge(value < 0, scale.shift, rounding);
  const uint64_t low = (uint64_t)(uint32_t)value * scale.multiplier + (uint32_t)nudge;
  const int64_t high = (value >> 32) * scale.multiplier + (int64_t)(low >> 32) + (nudge >> 32);
  if (scale.shift >= 32) return high >> (scale.shift - 32);
  const int64_t beyond = high >> (31 + scale.shift);
  if (beyond != 0 && beyond != -1) return beyond > 0 ? INT64_MAX : INT64_MIN;
  return high * (word >> scale.shift) + ((uint32_t)low >> scale.shift);
}

/* Divides, and rounds half away from zero. The denominator must be positive. */
TG_RULE int64_t tg_divide_half_away(int64_t numerator, int64_t denominator) {
  return (numerator + (numerator >= 0 ? denominator : -denominator) / 2) / denominator;
}

/* Looks `input` up in a table over all of int16 that is linear between every 128th value: `base`
   is the entry at or below `input`, and `slope` is the step to the next one. */
TG_RULE int32_t tg_interpolate(int32_t input, int32_t base, int32_t slope) {
  return base + ((slope * (input & 127) + 64) >> 7);
}

/* Does so in such a table, which has 513 entries. */
TG_RULE int32_t tg_look_up(const int16_t* table, int32_t input) {
  const int16_t* entry = table + (input >> 7) + 256;
  return tg_interpolate(input, entry[0], entry[1] - entry[0]);
}

#endif
