/* One step of one sequence of an SVDF layer. Each of `units` outputs sums `rank` filters, and each
   filter remembers its last `memory` features of the `depth` inputs. */
#ifndef TG_SVDF_H
#define TG_SVDF_H

#include "tg_dot.h"
#include "tg_hybrid.h"

struct tg_svdf {
  int32_t depth, units, rank, memory;
  /* For integers. The time weights have the state's type. */
  enum tg_type state_type;
  int32_t x_zero_point, state_zero_point;
  struct tg_scale to_state, to_output;
  struct tg_result result;
  /* For floats. */
  int32_t is_symmetric;
  float min, max;
};

TG_INLINE void tg_svdf8(const struct tg_svdf* op, const int8_t* x, const int8_t* features,
                        const void* times, const int32_t* bias, void* state, int8_t* y) {
  const enum tg_type type = op->state_type;
  const int32_t most = type == TG_INT16 ? INT16_MAX : INT8_MAX;
  const ptrdiff_t width = tg_width(type);
  uint8_t* past = (uint8_t*)state;
  const uint8_t* filter = (const uint8_t*)times;
  for (int32_t unit = 0; unit < op->units; ++unit) {
    int64_t sum = bias[unit];
    for (int32_t i = 0; i < op->rank; ++i) {
      /* TFLite's sums are int32. It saturates before it adds the zero point, and then wraps. */
      const int32_t dot =
          (int32_t)tg_dot_wide(TG_INT8, x, op->x_zero_point, TG_INT8, features, op->depth);
      const int64_t feature =
          tg_limit(tg_rescale(dot, op->to_state, TG_ROUND_DOUBLE), -most - 1, most);
      memmove(past, past + width, (size_t)((op->memory - 1) * width));
      tg_store(type, past, op->memory - 1, (int32_t)feature + op->state_zero_point);
      sum += tg_dot_wide(type, past, op->state_zero_point, type, filter, op->memory);
      features += op->depth;
      past += op->memory * width;
      filter += op->memory * width;
    }
    y[unit] =
        (int8_t)tg_finish(tg_rescale((int32_t)sum, op->to_output, TG_ROUND_DOUBLE), op->result);
  }
}

/* For weights of TG_INT8, `steps` has room for the input. */
TG_KERNEL void tg_svdf_float(const struct tg_svdf* op, const float* x,
                             const struct tg_reals* features, const struct tg_reals* times,
                             const float* bias, float* state, float* y, int16_t* steps) {
  const float step = steps ? tg_quantise_own_range(x, op->depth, op->is_symmetric, steps) : 1;
  for (int32_t unit = 0, filter = 0; unit < op->units; ++unit) {
    float sum = bias[unit];
    for (int32_t i = 0; i < op->rank; ++i, ++filter, state += op->memory) {
      const ptrdiff_t row = (ptrdiff_t)filter * op->depth;
      memmove(state, state + 1, (size_t)(op->memory - 1) * sizeof(float));
      state[op->memory - 1] =
          steps ? step * features->scale *
                      (float)tg_dot_wide(TG_INT16, steps, 0, TG_INT8,
                                         (const int8_t*)features->data + row, op->depth)
                : tg_dot_float(x, (const float*)features->data + row, op->depth);
      for (int32_t age = 0; age < op->memory; ++age)
        sum += state[age] * tg_real_at(times, filter * op->memory + age);
    }
    y[unit] = tg_limit_float(sum, op->min, op->max);
  }
}

#endif
