/* Bilinear resizing of NHWC images. */
#ifndef TG_RESIZE_H
#define TG_RESIZE_H

#include "tg_base.h"

/* For each output position: the offsets of the two inputs around it, and the weight of the second.
   That is a float for float32 and uint8, and else an int32 in 1024ths. */
struct tg_neighbours {
  int32_t count;
  const int32_t *low, *high;
  const void* weights;
};

struct tg_resize {
  int32_t images, image_step, channels;
  struct tg_neighbours rows, columns;
};

TG_INLINE float tg_as_float(enum tg_type type, const void* x, int32_t index) {
  return type == TG_FLOAT32 ? ((const float*)x)[index] : (float)tg_load(type, x, index);
}

/* The type is TG_FLOAT32, or one of tg_load()'s. */
TG_INLINE void tg_resize(enum tg_type type, const struct tg_resize* op, const void* x, void* y) {
  int32_t at = 0;
  for (int32_t line = 0; line < op->images * op->rows.count; ++line) {
    const int32_t row = line % op->rows.count;
    const int32_t top = line / op->rows.count * op->image_step + op->rows.low[row];
    const int32_t bottom = line / op->rows.count * op->image_step + op->rows.high[row];
    for (int32_t column = 0; column < op->columns.count; ++column) {
      const int32_t left = op->columns.low[column];
      const int32_t right = op->columns.high[column];
      if (type == TG_INT8 || type == TG_INT16) {
        const int32_t down = ((const int32_t*)op->rows.weights)[row];
        const int32_t across = ((const int32_t*)op->columns.weights)[column];
        for (int32_t i = 0; i < op->channels; ++i, ++at) {
          const int32_t at_left = tg_load(type, x, top + left + i) * (1024 - down) +
                                  tg_load(type, x, bottom + left + i) * down;
          const int32_t at_right = tg_load(type, x, top + right + i) * (1024 - down) +
                                   tg_load(type, x, bottom + right + i) * down;
          const int64_t sum = (int64_t)at_left * (1024 - across) + (int64_t)at_right * across;
          tg_store(type, y, at, (int32_t)tg_round_shift(sum, 20, TG_ROUND_HALF_AWAY));
        }
        continue;
      }
      const float down = ((const float*)op->rows.weights)[row];
      const float across = ((const float*)op->columns.weights)[column];
      for (int32_t i = 0; i < op->channels; ++i, ++at) {
        const float sum =
            tg_product(tg_as_float(type, x, top + left + i) * (1 - down), 1 - across) +
            tg_product(tg_as_float(type, x, bottom + left + i) * down, 1 - across) +
            tg_product(tg_as_float(type, x, top + right + i) * (1 - down), across) +
            tg_product(tg_as_float(type, x, bottom + right + i) * down, across);
        if (type == TG_FLOAT32) {
          ((float*)y)[at] = sum;
        } else {
          tg_store(type, y, at, tg_limit32((int32_t)(sum + 0.5F), 0, 255));
        }
      }
    }
  }
}

#endif
