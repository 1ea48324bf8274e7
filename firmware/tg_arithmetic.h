/* Elementwise arithmetic on quantised numbers. */
#ifndef TG_ARITHMETIC_H
#define TG_ARITHMETIC_H

#include "tg_helium.h"
#include "tg_q31.h"

enum tg_operation { TG_ADD, TG_SUB, TG_SQUARED_DIFFERENCE, TG_MUL, TG_DIV, TG_PRELU };

struct tg_arithmetic {
  enum tg_operation operation;
  enum tg_type a_type, b_type, y_type;
  int32_t a_zero_point, b_zero_point;
  struct tg_result result;
  /* The first three operations shift both operands left, and scale them to one unit. PReLU has
     `a_scale` for inputs from 0 up. */
  int32_t left_shift;
  struct tg_scale a_scale, b_scale, scale;
};

/* The operands and the result are less their zero points. */
TG_INLINE int64_t tg_combine(const struct tg_arithmetic* op, int64_t a, int64_t b) {
  if (op->operation == TG_DIV) return tg_quotient(a, b, op->scale);
  if (op->operation == TG_PRELU && a >= 0) return tg_rescale(a, op->a_scale, TG_ROUND_DOUBLE);
  if (op->operation >= TG_MUL) return tg_rescale(a * b, op->scale, TG_ROUND_DOUBLE);
  const int64_t p = tg_rescale(tg_shift_left(a, op->left_shift), op->a_scale, TG_ROUND_DOUBLE);
  const int64_t q = tg_rescale(tg_shift_left(b, op->left_shift), op->b_scale, TG_ROUND_DOUBLE);
  const int64_t sum = op->operation == TG_ADD ? p + q : p - q;
  return tg_rescale(op->operation == TG_SQUARED_DIFFERENCE ? sum * sum : sum, op->scale,
                    TG_ROUND_DOUBLE);
}

#if TG_HELIUM
/* Bounds the size of a stored number less its zero point. */
TG_INLINE int64_t tg_reach(enum tg_type type, int32_t zero_point) {
  const int32_t lowest = type == TG_INT16 ? INT16_MIN : type == TG_INT8 ? INT8_MIN : 0;
  const int32_t highest = lowest + (type == TG_INT16 ? UINT16_MAX : UINT8_MAX);
  return tg_limit((int64_t)zero_point - lowest, (int64_t)highest - zero_point, INT64_MAX);
}

/* Whether every step of tg_combine() fits a lane. */
TG_INLINE int tg_combines_in_lanes(const struct tg_arithmetic* op) {
  const int64_t a = tg_reach(op->a_type, op->a_zero_point),
                b = tg_reach(op->b_type, op->b_zero_point);
  if (op->operation == TG_DIV || !tg_fits_lanes(op->scale, TG_ROUND_DOUBLE)) return 0;
  if (op->operation == TG_MUL) return a * b <= INT32_MAX;
  if (!tg_fits_lanes(op->a_scale, TG_ROUND_DOUBLE)) return 0;
  if (op->operation == TG_PRELU) return a * b <= INT32_MAX;
  const int64_t shifted = tg_shift_left(a > b ? a : b, op->left_shift);
  return tg_fits_lanes(op->b_scale, TG_ROUND_DOUBLE) && op->a_scale.shift >= 31 &&
         op->b_scale.shift >= 31 &&
         shifted <= (op->operation == TG_SQUARED_DIFFERENCE ? 1 << 15 : 1 << 30) &&
         op->a_scale.multiplier <= (uint64_t)1 << (op->a_scale.shift - 1) &&
         op->b_scale.multiplier <= (uint64_t)1 << (op->b_scale.shift - 1);
}

TG_INLINE int32x4_t tg_combine4(const struct tg_arithmetic* op, int32x4_t a, int32x4_t b) {
  if (op->operation >= TG_MUL) {
    const int32x4_t product = tg_rescale4_by(vmulq_s32(a, b), op->scale, TG_ROUND_DOUBLE);
    if (op->operation == TG_MUL) return product;
    return vpselq_s32(tg_rescale4_by(a, op->a_scale, TG_ROUND_DOUBLE), product,
                      vcmpgeq_n_s32(a, 0));
  }
  const int32x4_t p = tg_rescale4_by(vshlq_r_s32(a, op->left_shift), op->a_scale, TG_ROUND_DOUBLE);
  const int32x4_t q = tg_rescale4_by(vshlq_r_s32(b, op->left_shift), op->b_scale, TG_ROUND_DOUBLE);
  const int32x4_t sum = op->operation == TG_ADD ? vaddq_s32(p, q) : vsubq_s32(p, q);
  return tg_rescale4_by(op->operation == TG_SQUARED_DIFFERENCE ? vmulq_s32(sum, sum) : sum,
                        op->scale, TG_ROUND_DOUBLE);
}

TG_INLINE int32x4_t tg_centred4(enum tg_type type, const void* x, int32_t index, int32_t step,
                                int32_t zero_point, int32_t live) {
  const int32x4_t stored = step ? tg_load4(type, x, index, live) : vdupq_n_s32(tg_load(type, x, 0));
  return zero_point ? vsubq_n_s32(stored, zero_point) : stored;
}
#endif

/* A step is 1, or 0 to repeat one element. `y` may be one of the operands. */
TG_INLINE void tg_combine_row(const struct tg_arithmetic* op, const void* a, int32_t a_step,
                              const void* b, int32_t b_step, void* y, int32_t count) {
  int32_t done = 0;
#if TG_HELIUM
  if (tg_combines_in_lanes(op)) done = count;
  for (int32_t i = 0; i < done; i += 4) {
    const int32_t live = tg_live(count, i, 4);
    const int32x4_t centred =
        tg_combine4(op, tg_centred4(op->a_type, a, i, a_step, op->a_zero_point, live),
                    tg_centred4(op->b_type, b, i, b_step, op->b_zero_point, live));
    tg_store4(op->y_type, y, i, tg_finish4(centred, op->result), live);
  }
#endif
  for (int32_t i = done; i < count; ++i) {
    const int64_t centred = tg_combine(op, tg_load(op->a_type, a, i * a_step) - op->a_zero_point,
                                       tg_load(op->b_type, b, i * b_step) - op->b_zero_point);
    tg_store(op->y_type, y, i, tg_finish(centred, op->result));
  }
}

struct tg_requantisation {
  enum tg_type x_type, y_type;
  int32_t zero_point;
  struct tg_scale scale;
  enum tg_rounding rounding;
  struct tg_result result;
};

TG_INLINE void tg_requantise(const struct tg_requantisation* op, const void* x, void* y,
                             int32_t count) {
  int32_t done = 0;
#if TG_HELIUM
  if (tg_fits_lanes(op->scale, op->rounding)) done = count;
  for (int32_t i = 0; i < done; i += 4) {
    const int32_t live = tg_live(count, i, 4);
    const int32x4_t centred = tg_centred4(op->x_type, x, i, 1, op->zero_point, live);
    tg_store4(op->y_type, y, i,
              tg_finish4(tg_rescale4_by(centred, op->scale, op->rounding), op->result), live);
  }
#endif
  for (int32_t i = done; i < count; ++i) {
    const int64_t centred =
        tg_rescale(tg_load(op->x_type, x, i) - op->zero_point, op->scale, op->rounding);
    tg_store(op->y_type, y, i, tg_finish(centred, op->result));
  }
}

/* Any function from 8 bits to 8 bits. The table's index is the input's byte. `y` may be `x`. */
TG_KERNEL void tg_map_bytes(const void* table, const void* x, void* y, int32_t count) {
  const uint8_t *entries = (const uint8_t*)table, *from = (const uint8_t*)x;
  int32_t done = 0;
#if TG_HELIUM
  done = count / 16 * 16;
  for (int32_t i = 0; i < done; i += 16)
    vstrbq_u8((uint8_t*)y + i, vldrbq_gather_offset_u8(entries, vldrbq_u8(from + i)));
#endif
  for (int32_t i = done; i < count; ++i) ((uint8_t*)y)[i] = entries[from[i]];
}

#endif
