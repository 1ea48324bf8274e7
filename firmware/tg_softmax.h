/* Softmax and its logarithm, on `rows` rows of `depth` elements. `y` may be `x` if the types are
   the same. */
#ifndef TG_SOFTMAX_H
#define TG_SOFTMAX_H

#include "tg_helium.h"
#include "tg_q15.h"

struct tg_softmax {
  int32_t rows, depth;
  enum tg_type x_type, y_type;
  struct tg_result result;
  /* From a difference of inputs to the argument of exp(). */
  struct tg_scale scale;
  /* For 8 bits: exp() in Q0.31 by the distance below the row's maximum. It is 0 past `reach`. */
  const int32_t* exps;
  int32_t reach;
  /* For int16: exp(x) on [-10, 0] and 1 / (1 + x) on [0, 1], for tg_look_up(). */
  const int16_t *exps16, *reciprocals16;
};

TG_INLINE int32_t tg_row_max(enum tg_type type, const void* x, int32_t start, int32_t depth) {
  int32_t max = INT16_MIN, done = 0;
#if TG_HELIUM
  done = depth / 8 * 8;
  for (int32_t i = 0; i < done; i += 8)
    max = vmaxvq_s16((int16_t)max, tg_load8(type, x, start + i, 8));
#endif
  for (int32_t i = done; i < depth; ++i)
    max = tg_limit32(tg_load(type, x, start + i), max, INT32_MAX);
  return max;
}

TG_INLINE int32_t tg_exp_below(const struct tg_softmax* op, int32_t distance) {
  return distance > op->reach ? 0 : op->exps[distance];
}

#if TG_HELIUM
TG_INLINE int32x4_t tg_exps_below(const struct tg_softmax* op, const void* x, int32_t index,
                                  int32_t max) {
  const int32x4_t distances = vsubq_s32(vdupq_n_s32(max), tg_load4(op->x_type, x, index, 4));
  return vldrwq_gather_shifted_offset_z_s32(op->exps, (uint32x4_t)distances,
                                            vcmpleq_n_s32(distances, op->reach));
}
#endif

/* The sum is in Q12.19. */
TG_INLINE int64_t tg_sum_of_exps(const struct tg_softmax* op, const void* x, int32_t start,
                                 int32_t max) {
  int64_t sum = 0;
  int32_t done = 0;
#if TG_HELIUM
  done = op->depth / 4 * 4;
  for (int32_t i = 0; i < done; i += 4)
    sum = vaddlvaq_s32(sum, vrshrq_n_s32(tg_exps_below(op, x, start + i, max), 12));
#endif
  for (int32_t i = done; i < op->depth; ++i)
    sum += tg_round_shift(tg_exp_below(op, max - tg_load(op->x_type, x, start + i)), 12,
                          TG_ROUND_HALF_UP);
  return sum;
}

TG_INLINE void tg_softmax8(const struct tg_softmax* op, const void* x, void* y) {
  for (int32_t start = 0; start < op->rows * op->depth; start += op->depth) {
    const int32_t max = tg_row_max(op->x_type, x, start, op->depth);
    const int64_t sum = tg_sum_of_exps(op, x, start, max);
    const int width = tg_bit_width((uint64_t)sum);
    const int32_t reciprocal = tg_q31_reciprocal(width > 31 ? sum >> (width - 31) : sum);
    const int shift = width - 20 + 31 - 8 * tg_width(op->y_type);
    int32_t done = 0;
#if TG_HELIUM
    done = op->depth / 4 * 4;
    for (int32_t i = 0; i < done; i += 4) {
      const int32x4_t shares = vqrdmulhq_n_s32(tg_exps_below(op, x, start + i, max), reciprocal);
      tg_store4(op->y_type, y, start + i, tg_finish4(vrshlq_n_s32(shares, -shift), op->result), 4);
    }
#endif
    for (int32_t i = done; i < op->depth; ++i) {
      const int64_t share =
          tg_q31_multiply(tg_exp_below(op, max - tg_load(op->x_type, x, start + i)), reciprocal);
      tg_store(op->y_type, y, start + i,
               tg_finish(tg_round_shift(share, shift, TG_ROUND_HALF_UP), op->result));
    }
  }
}

/* Stores a row's exponentials, and gives their sum. */
TG_INLINE int64_t tg_exps16(const struct tg_softmax* op, const int16_t* x, int16_t* y) {
  const int32_t max = tg_row_max(TG_INT16, x, 0, op->depth);
  int64_t sum = 0;
  int32_t done = 0;
#if TG_HELIUM
  const struct tg_result range = {INT16_MAX, INT16_MIN, INT16_MAX};
  if (tg_fits_lanes(op->scale, TG_ROUND_DOUBLE)) done = op->depth / 4 * 4;
  for (int32_t i = 0; i < done; i += 4) {
    const int32x4_t below = vsubq_n_s32(vldrhq_s32(x + i), max);
    const int32x4_t exps = tg_look_up4(
        op->exps16, tg_finish4(tg_rescale4_by(below, op->scale, TG_ROUND_DOUBLE), range));
    vstrhq_s32(y + i, exps);
    sum = vaddlvaq_s32(sum, exps);
  }
#endif
  for (int32_t i = done; i < op->depth; ++i) {
    const int64_t argument = tg_rescale(x[i] - max, op->scale, TG_ROUND_DOUBLE) + INT16_MAX;
    sum += y[i] = (int16_t)tg_look_up(op->exps16, (int32_t)tg_saturate16(argument));
  }
  return sum;
}

TG_INLINE void tg_softmax16(const struct tg_softmax* op, const int16_t* x, int16_t* y) {
  for (int32_t row = 0; row < op->rows; ++row, x += op->depth, y += op->depth) {
    const int64_t sum = tg_exps16(op, x, y);
    /* The sum is scaled into [1, 2) in Q1.16, whose fraction spans the table. */
    const int width = tg_bit_width((uint64_t)sum);
    const int64_t fraction = tg_round_shift(sum << 17, width, TG_ROUND_HALF_UP) - 65536;
    const int32_t reciprocal =
        tg_look_up(op->reciprocals16, (int32_t)tg_saturate16(fraction + INT16_MIN));
    int32_t done = 0;
#if TG_HELIUM
    done = op->depth / 4 * 4;
    for (int32_t i = 0; i < done; i += 4) {
      const int32x4_t shares = vrshlq_n_s32(vmulq_n_s32(vldrhq_s32(y + i), reciprocal), 1 - width);
      vstrhq_s32(y + i, vminq_s32(shares, vdupq_n_s32(INT16_MAX)));
    }
#endif
    for (int32_t i = done; i < op->depth; ++i)
      y[i] = (int16_t)tg_saturate16(tg_round_shift(y[i] * reciprocal, width - 1, TG_ROUND_HALF_UP));
  }
}

TG_INLINE void tg_log_softmax8(const struct tg_softmax* op, const void* x, void* y) {
  /* Past this distance, differences leave Q5.26, and results have long reached their floor. */
  const int32_t radius = (31 << 26) >> (op->scale.shift < 31 ? 31 - op->scale.shift : 0);
  for (int32_t start = 0; start < op->rows * op->depth; start += op->depth) {
    const int32_t max = tg_row_max(op->x_type, x, start, op->depth);
    int64_t sum = tg_sum_of_exps(op, x, start, max);
    int64_t logarithm = 0;
    for (; sum > INT32_MAX; sum /= 2) logarithm += TG_FIXED(TG_LOG_TWO, 26);
    logarithm += tg_q26_log(sum);
    for (int32_t i = start; i < start + op->depth; ++i) {
      const int32_t distance = max - tg_load(op->x_type, x, i);
      const int64_t real = tg_rescale(-distance, op->scale, TG_ROUND_DOUBLE) - logarithm;
      tg_store(op->y_type, y, i,
               distance > radius ? op->result.min
                                 : tg_finish(tg_divide_half_away(real, 1 << 22), op->result));
    }
  }
}

TG_KERNEL void tg_softmax_float(const float* x, float* y, int32_t rows, int32_t depth, float beta,
                                int takes_logarithm) {
  for (int32_t row = 0; row < rows; ++row, x += depth, y += depth) {
    float peak = x[0];
    for (int32_t i = 1; i < depth; ++i) {
      if (beta < 0 ? x[i] < peak : x[i] > peak) peak = x[i];
    }
    float sum = 0;
    for (int32_t i = 0; i < depth; ++i) {
      const float argument = (x[i] - peak) * beta;
      const float power = expf(argument);
      sum += power;
      y[i] = takes_logarithm ? argument : power;
    }
    if (takes_logarithm) sum = logf(sum);
    for (int32_t i = 0; i < depth; ++i) y[i] = takes_logarithm ? y[i] - sum : y[i] / sum;
  }
}

#endif
