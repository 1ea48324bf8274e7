/* Sums of products of two vectors. */
#ifndef TG_DOT_H
#define TG_DOT_H

#include "tg_base.h"

/* The count must be under 2^17. */
TG_INLINE int32_t tg_dot8(const int8_t* a, const int8_t* b, int32_t count) {
  int32_t sum = 0;
  for (int32_t i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

TG_INLINE int32_t tg_sum8(const int8_t* a, int32_t count) {
  int32_t sum = 0;
  for (int32_t i = 0; i < count; ++i) sum += a[i];
  return sum;
}

TG_INLINE int64_t tg_dot_wide(enum tg_type a_type, const void* a, int32_t a_zero_point,
                              enum tg_type b_type, const void* b, int32_t count) {
  int64_t sum = 0;
  for (int32_t i = 0; i < count; ++i)
    sum += (int64_t)(tg_load(a_type, a, i) - a_zero_point) * tg_load(b_type, b, i);
  return sum;
}

TG_INLINE float tg_dot_float(const float* a, const float* b, int32_t count) {
  float lanes[4] = {0, 0, 0, 0};
  int32_t i = 0;
  for (; i + 4 <= count; i += 4) {
    for (int lane = 0; lane < 4; ++lane) lanes[lane] += a[i + lane] * b[i + lane];
  }
  for (; i < count; ++i) lanes[0] += a[i] * b[i];
  return (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]);
}

#endif
