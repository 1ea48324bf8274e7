/* Maximum, average and sum over windows. Padding takes no part, and integers are pooled as stored.
 */
#ifndef TG_POOL_H
#define TG_POOL_H

#include "tg_helium.h"
#include "tg_window.h"

struct tg_pool {
  struct tg_window window;
  int32_t channels, is_max;
  /* For integers. A window of only padding gives the zero point. */
  struct tg_result result;
  /* For floats. */
  float min, max;
};

/* The real taps of a window, and the distances between them. */
struct tg_field {
  int32_t rows, columns, row_step, column_step;
};

TG_INLINE void tg_pool_element(enum tg_type type, const struct tg_pool* pool, struct tg_field field,
                               const void* x, int32_t corner, void* y, int32_t at) {
  const int32_t count = field.rows * field.columns;
  int32_t most = INT32_MIN;
  int64_t sum = 0;
  float real = type == TG_FLOAT32 && pool->is_max && count > 0 ? ((const float*)x)[corner] : 0;
  for (int32_t tap_y = 0; tap_y < field.rows; ++tap_y) {
    for (int32_t tap_x = 0; tap_x < field.columns; ++tap_x) {
      const int32_t source = corner + tap_y * field.row_step + tap_x * field.column_step;
      if (type == TG_FLOAT32) {
        const float value = ((const float*)x)[source];
        real = !pool->is_max ? real + value : real < value ? value : real;
      } else {
        const int32_t value = tg_load(type, x, source);
        if (value > most) most = value;
        sum += value;
      }
    }
  }
  if (type == TG_FLOAT32) {
    if (!pool->is_max && count > 0) real /= (float)count;
    ((float*)y)[at] = tg_limit_float(real, pool->min, pool->max);
    return;
  }
  const int32_t value = count == 0     ? pool->result.zero_point
                        : pool->is_max ? most
                                       : (int32_t)tg_divide_half_away(sum, count);
  tg_store(type, y, at, tg_limit32(value, pool->result.min, pool->result.max));
}

#if TG_HELIUM
TG_INLINE int16x8_t tg_max8(enum tg_type type, struct tg_field field, const void* x, int32_t corner,
                            int32_t live) {
  int16x8_t most = vdupq_n_s16(INT16_MIN);
  for (int32_t row = 0; row < field.rows; ++row, corner += field.row_step) {
    for (int32_t i = 0; i < field.columns; ++i)
      most = vmaxq_s16(most, tg_load8(type, x, corner + i * field.column_step, live));
  }
  return most;
}

TG_INLINE struct tg_wide8 tg_add_widened(struct tg_wide8 sums, int16x8_t terms) {
  sums.even = vaddq_s32(sums.even, vmovlbq_s16(terms));
  sums.odd = vaddq_s32(sums.odd, vmovltq_s16(terms));
  return sums;
}

/* A row of up to 128 bytes is added in 16 bits. `most_columns` is a constant that tells. */
TG_INLINE struct tg_wide8 tg_sums8(enum tg_type type, struct tg_field field, int32_t most_columns,
                                   const void* x, int32_t corner, int32_t live) {
  const int is_short = type != TG_INT16 && most_columns <= 128;
  struct tg_wide8 sums = {vdupq_n_s32(0), vdupq_n_s32(0)};
  for (int32_t row = 0; row < field.rows; ++row, corner += field.row_step) {
    int16x8_t part = vdupq_n_s16(0);
    for (int32_t i = 0; i < field.columns; ++i) {
      const int16x8_t terms = tg_load8(type, x, corner + i * field.column_step, live);
      if (is_short) part = vaddq_s16(part, terms);
      if (!is_short) sums = tg_add_widened(sums, terms);
    }
    if (is_short) sums = tg_add_widened(sums, part);
  }
  return sums;
}

/* Is tg_divide_half_away(). The reciprocal is rounded down, so its quotient is at most 1 short. */
TG_INLINE int32x4_t tg_divide4(int32x4_t sums, uint32_t count) {
  const uint32x4_t size = vaddq_n_u32((uint32x4_t)vabsq_s32(sums), count / 2);
  const uint32x4_t guess = vmulhq_u32(size, vdupq_n_u32(UINT32_MAX / count));
  const mve_pred16_t is_short = vcmpcsq_n_u32(vmlaq_n_u32(size, guess, 0 - count), count);
  const int32x4_t quotient = (int32x4_t)vaddq_m_n_u32(guess, guess, 1, is_short);
  return vnegq_m_s32(quotient, quotient, vcmpltq_n_s32(sums, 0));
}

TG_INLINE void tg_pool8(enum tg_type type, const struct tg_pool* pool, struct tg_field field,
                        const void* x, int32_t corner, void* y, int32_t at, int32_t live) {
  const uint32_t count = (uint32_t)(field.rows * field.columns);
  int16x8_t values;
  if (count == 0) {
    values = vdupq_n_s16((int16_t)pool->result.zero_point);
  } else if (pool->is_max) {
    values = tg_max8(type, field, x, corner, live);
  } else {
    const struct tg_wide8 sums = tg_sums8(type, field, pool->window.x.taps, x, corner, live);
    values = tg_narrow8(tg_divide4(sums.even, count), tg_divide4(sums.odd, count));
  }
  tg_store8(type, y, at, tg_limit8(values, pool->result), live);
}
#endif

/* The type is TG_FLOAT32, or one of tg_load()'s. */
TG_INLINE void tg_pool(enum tg_type type, const struct tg_pool* pool, const void* x, void* y) {
  const struct tg_window* window = &pool->window;
  const int32_t channels = pool->channels;
  for (struct tg_run run = {0}; tg_next_run(window, &run);) {
    const struct tg_field field = {
        run.rows.end - run.rows.begin, run.columns.end - run.columns.begin,
        window->y.dilation * window->x.input * channels, window->x.dilation * channels};
    for (int32_t pixel = 0; pixel < run.pixels; ++pixel) {
      const int32_t corner = (run.corner + pixel * window->x.stride) * channels;
      const int32_t at = (run.at + pixel) * channels;
#if TG_HELIUM
      /* The sum of so many taps fits 32 bits. */
      if (type != TG_FLOAT32 && (int64_t)window->y.taps * window->x.taps < 1 << 15) {
        for (int32_t channel = 0; channel < channels; channel += 8)
          tg_pool8(type, pool, field, x, corner + channel, y, at + channel,
                   tg_live(channels, channel, 8));
        continue;
      }
#endif
      for (int32_t channel = 0; channel < channels; ++channel)
        tg_pool_element(type, pool, field, x, corner + channel, y, at + channel);
    }
  }
}

/* Sums along the middle axis of [outer, count, inner], which must fit 32 bits. */
struct tg_sum {
  int32_t outer, count, inner;
  enum tg_type x_type, y_type;
  int32_t zero_point;
  struct tg_scale scale;
  struct tg_result result;
};

/* Gives up to eight sums, from the element `first` on. */
TG_INLINE void tg_column_sums(const struct tg_sum* op, const void* x, int32_t first, int32_t live,
                              int32_t sums[8]) {
#if TG_HELIUM
  if (op->inner > 1) {
    const struct tg_field field = {1, op->count, 0, op->inner};
    const struct tg_wide8 wide = tg_sums8(op->x_type, field, op->count, x, first, live);
    const int32x4x2_t both = {{wide.even, wide.odd}};
    vst2q_s32(sums, both);
    return;
  }
  sums[0] = 0;
  for (int32_t i = 0; i < op->count; i += 8)
    sums[0] = vaddvaq_s16(sums[0], tg_load8(op->x_type, x, first + i, tg_live(op->count, i, 8)));
#else
  for (int32_t lane = 0; lane < 8 && lane < live; ++lane) {
    int32_t sum = 0;
    for (int32_t i = 0; i < op->count; ++i)
      sum += tg_load(op->x_type, x, first + i * op->inner + lane);
    sums[lane] = sum;
  }
#endif
}

TG_INLINE void tg_sum(const struct tg_sum* op, const void* x, void* y) {
  for (int32_t line = 0; line < op->outer; ++line) {
    for (int32_t column = 0; column < op->inner; column += 8) {
      const int32_t live = tg_live(op->inner, column, 8);
      int32_t sums[8];
      tg_column_sums(op, x, line * op->count * op->inner + column, live, sums);
      for (int32_t lane = 0; lane < 8 && lane < live; ++lane) {
        const int64_t centred = sums[lane] - (int64_t)op->count * op->zero_point;
        tg_store(op->y_type, y, line * op->inner + column + lane,
                 tg_finish(tg_rescale(centred, op->scale, TG_ROUND_DOUBLE), op->result));
      }
    }
  }
}

#endif
