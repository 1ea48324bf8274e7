/* Elementwise arithmetic on quantised numbers. */
#ifndef TG_ARITHMETIC_H
#define TG_ARITHMETIC_H

#include "tg_base.h"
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

/* A step is 1, or 0 to repeat one element. `y` may be one of the operands. */
TG_INLINE void tg_combine_row(const struct tg_arithmetic* op, const void* a, int32_t a_step,
                              const void* b, int32_t b_step, void* y, int32_t count) {
  for (int32_t i = 0; i < count; ++i) {
    const int64_t centred = tg_combine(op, tg_load(op->a_type, a, i * a_step) - op->a_zero_point,
                                       tg_load(op->b_type, b, i * b_step) - op->b_zero_point);
    tg_store(op->y_type, y, i, tg_finish(centred, op->result));
  }
}

/* Any function from 8 bits to 8 bits. The table's index is the input's byte. `y` may be `x`. */
TG_KERNEL void tg_map_bytes(const void* table, const void* x, void* y, int32_t count) {
  for (int32_t i = 0; i < count; ++i)
    ((uint8_t*)y)[i] = ((const uint8_t*)table)[((const uint8_t*)x)[i]];
}

#endif
