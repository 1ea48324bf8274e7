/* TFLite's two pairs of a sigmoid and a tanh in 16-bit fixed point, with its rounding steps, for
   the firmware and the reference evaluation. All results are in Q0.15. */
#ifndef TG_Q15_H
#define TG_Q15_H

#include "tg_q31.h"

TG_RULE int64_t tg_q15_multiply(int64_t a, int64_t b) {
  return tg_round_shift(a * b, 15, TG_ROUND_HALF_UP);
}

TG_RULE int64_t tg_saturate16(int64_t value) { return tg_limit(value, INT16_MIN, INT16_MAX); }

/* exp(-size): a Taylor series around -1/8, times a factor for each bit of the whole quarters. */
TG_RULE int64_t tg_q15_decay(int64_t size, int integer_bits) {
  if (size == 0) return INT16_MAX;
  const int quarter_bits = 13 - integer_bits;
  if (size > 128 << quarter_bits) return 0;
  const int64_t quarters = (size - 1) >> quarter_bits;
  const int64_t d = TG_FIXED(0.125, 15) - ((size - (quarters << quarter_bits)) << integer_bits);
  const int64_t square = tg_q15_multiply(d, d);
  const int64_t high_terms = tg_q15_multiply(
      tg_divide_half_away(tg_q15_multiply(square, square), 4) + tg_q15_multiply(square, d),
      TG_FIXED(1.0 / 3, 15));
  /* These are exp(-1/8), and exp(-1/4), exp(-1/2), exp(-1) and so on. */
  const int64_t centre = 28918;
  const int16_t factors[7] = {25520, 19875, 12055, 4435, 600, 11, 0};
  int64_t result = tg_saturate16(
      centre + tg_q15_multiply(centre, d + tg_divide_half_away(high_terms + square, 2)));
  for (int bit = 0; bit < 7; ++bit) {
    if (quarters >> bit & 1) result = tg_q15_multiply(result, factors[bit]);
  }
  return result;
}

/* 2 / (1 + x) in Q2.13, by three steps of Newton's method. */
TG_RULE int64_t tg_two_over_one_plus(int64_t x) {
  const int64_t half = tg_divide_half_away(x + INT16_MAX, 2);
  int64_t guess = TG_FIXED(48.0 / 17, 13) + tg_q15_multiply(half, TG_FIXED(-32.0 / 17, 13));
  for (int step = 0; step < 3; ++step)
    guess += tg_saturate16(4 * tg_q15_multiply(guess, (1 << 13) - tg_q15_multiply(half, guess)));
  return guess;
}

/* The gates of LiteRT's integer LSTM. `x` has `integer_bits`, from 0 to 6, before its point. */

TG_RULE int64_t tg_q15_sigmoid(int64_t x, int integer_bits) {
  if (x == 0) return TG_FIXED(0.5, 15);
  const int64_t upper =
      tg_saturate16(2 * tg_two_over_one_plus(tg_q15_decay(x < 0 ? -x : x, integer_bits)));
  return x > 0 ? upper : INT16_MAX - upper;
}

TG_RULE int64_t tg_q15_tanh(int64_t x, int integer_bits) {
  if (x == 0) return 0;
  const int64_t size = tg_saturate16(
      4 * (tg_two_over_one_plus(tg_q15_decay(x < 0 ? -x : x, integer_bits + 1)) - (1 << 13)));
  return x > 0 ? size : -size;
}

/* The operators on int16. `x` counts 1 / (3 * 4096). Entry i of the table's 256 is near
   sigmoid(i / 24), in Q0.16. */

/* Gives the table at |x| / 2^bits, with `bits` more fraction bits, or `beyond` past its end. */
TG_RULE int32_t tg_sigmoid_entry(const uint16_t* table, int32_t x, int bits, int32_t beyond) {
  const uint32_t distance = x < 0 ? 0 - (uint32_t)x : (uint32_t)x;
  const uint32_t index = distance >> bits;
  if (index >= 255) return beyond << bits;
  const int32_t fraction = (int32_t)(distance - (index << bits));
  return (table[index] << bits) + fraction * (table[index + 1] - table[index]);
}

TG_RULE int32_t tg_sigmoid16(const uint16_t* table, int32_t x) {
  const int32_t upper_half = (tg_sigmoid_entry(table, x, 9, UINT16_MAX - 1) + 512) >> 10;
  return x >= 0 ? upper_half : 32768 - upper_half;
}

TG_RULE int32_t tg_tanh16(const uint16_t* table, int32_t x) {
  /* tanh(x) = 2 sigmoid(2x) - 1. */
  const int32_t magnitude = ((tg_sigmoid_entry(table, x, 8, UINT16_MAX) + 128) >> 8) - 32768;
  return x >= 0 ? magnitude : -magnitude;
}

#endif
