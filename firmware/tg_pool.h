/* Maximum and average over windows. Padding takes no part, and integers are pooled as stored. */
#ifndef TG_POOL_H
#define TG_POOL_H

#include "tg_window.h"

struct tg_pool {
  struct tg_window window;
  int32_t channels, is_max;
  /* For integers. A window of only padding gives the zero point. */
  struct tg_result result;
  /* For floats. */
  float min, max;
};

/* The type is TG_FLOAT32, or one of tg_load()'s. */
TG_INLINE void tg_pool(enum tg_type type, const struct tg_pool* pool, const void* x, void* y) {
  const struct tg_window* window = &pool->window;
  const int32_t column_step = window->x.dilation * pool->channels;
  const int32_t row_step = window->y.dilation * window->x.input * pool->channels;
  int32_t at = 0;
  for (int32_t line = 0; line < window->images * window->y.output; ++line) {
    const struct tg_taps rows = tg_real_taps(&window->y, line % window->y.output);
    const int32_t first_line = line / window->y.output * window->y.input + rows.source;
    for (int32_t column = 0; column < window->x.output; ++column) {
      const struct tg_taps columns = tg_real_taps(&window->x, column);
      const int32_t corner = (first_line * window->x.input + columns.source) * pool->channels;
      const int32_t count = (rows.end - rows.begin) * (columns.end - columns.begin);
      for (int32_t channel = 0; channel < pool->channels; ++channel, ++at) {
        int32_t most = INT32_MIN;
        int64_t sum = 0;
        float real = type == TG_FLOAT32 && pool->is_max && count > 0
                         ? ((const float*)x)[corner + channel]
                         : 0;
        for (int32_t tap_y = 0; tap_y < rows.end - rows.begin; ++tap_y) {
          for (int32_t tap_x = 0; tap_x < columns.end - columns.begin; ++tap_x) {
            const int32_t source = corner + tap_y * row_step + tap_x * column_step + channel;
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
        } else {
          const int32_t value = count == 0     ? pool->result.zero_point
                                : pool->is_max ? most
                                               : (int32_t)tg_divide_half_away(sum, count);
          tg_store(type, y, at, tg_limit32(value, pool->result.min, pool->result.max));
        }
      }
    }
  }
}

#endif
