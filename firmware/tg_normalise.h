/* Normalisations. */
#ifndef TG_NORMALISE_H
#define TG_NORMALISE_H

#include "tg_dot.h"
#include "tg_q31.h"

/* The next two divide each of `rows` rows by its length. */

TG_KERNEL void tg_l2_normalise_float(const float* x, float* y, int32_t rows, int32_t depth) {
  for (int32_t row = 0; row < rows; ++row, x += depth, y += depth) {
    const float length = tg_limit_float(sqrtf(tg_dot_float(x, x, depth)), 1e-6F, INFINITY);
    for (int32_t i = 0; i < depth; ++i) y[i] = x[i] / length;
  }
}

TG_INLINE void tg_l2_normalise8(enum tg_type type, int32_t zero_point, struct tg_result result,
                                const void* x, void* y, int32_t rows, int32_t depth) {
  /* TFLite puts the output's factor of 128 into the numbers for uint8, and else into the scale. */
  const int early_bits = type == TG_UINT8 ? 7 : 0;
  for (int32_t start = 0; start < rows * depth; start += depth) {
    int64_t power = 0;
    for (int32_t i = start; i < start + depth; ++i) {
      const int64_t value = tg_load(type, x, i) - zero_point;
      power += value * value;
    }
    struct tg_scale scale = tg_inverse_sqrt(power);
    scale.shift -= 7 - early_bits;
    for (int32_t i = start; i < start + depth; ++i) {
      const int64_t value = tg_shift_left(tg_load(type, x, i) - zero_point, early_bits);
      tg_store(type, y, i, tg_finish(tg_rescale(value, scale, TG_ROUND_DOUBLE), result));
    }
  }
}

/* A sum over groups of `terms` neighbours. The terms are shifted, and then the groups' sums. */
struct tg_staged_sum {
  int32_t terms, term_shift, group_shift;
};

/* The integer form of layer, RMS, group and instance normalisation, on `count` elements that lie
   `step` apart. Tensorglass's IntegerNormalisation describes the other fields. */
struct tg_normalise {
  int32_t count, step;
  enum tg_type x_type, y_type;
  int32_t zero_point;
  struct tg_result result;
  int32_t centres, lift, deviation_shift, epsilon, output_shift;
  struct tg_staged_sum sum, sum_of_squares;
  struct tg_scale mean_scale;
  const int16_t* inverse_roots;
};

TG_INLINE int64_t tg_shifted(int64_t value, int32_t shift) {
  return tg_round_shift(value, shift, TG_ROUND_DOUBLE);
}

TG_INLINE int64_t tg_lifted(const struct tg_normalise* op, const void* x, int32_t i) {
  return tg_shift_left(tg_load(op->x_type, x, i * op->step) - op->zero_point, op->lift);
}

TG_INLINE int64_t tg_deviation(const struct tg_normalise* op, const void* x, int32_t i,
                               int64_t mean) {
  if (!op->centres) return tg_lifted(op, x, i);
  return tg_limit(tg_shifted(tg_lifted(op, x, i) - mean, op->deviation_shift), INT64_MIN,
                  INT16_MAX);
}

/* Sums the squared deviations from `mean`, or else the lifted inputs. */
TG_INLINE int64_t tg_sum_in_stages(const struct tg_normalise* op, const void* x, int squares,
                                   int64_t mean) {
  const struct tg_staged_sum* stages = squares ? &op->sum_of_squares : &op->sum;
  int64_t total = 0;
  for (int32_t first = 0; first < op->count; first += stages->terms) {
    int64_t part = 0;
    for (int32_t i = first; i < first + stages->terms && i < op->count; ++i) {
      const int64_t term = squares ? tg_deviation(op, x, i, mean) : tg_lifted(op, x, i);
      part += tg_shifted(squares ? term * term : term, stages->term_shift);
    }
    total += tg_shifted(part, stages->group_shift);
  }
  return total;
}

TG_INLINE void tg_normalise(const struct tg_normalise* op, const void* x, void* y) {
  const int64_t sum = op->centres ? tg_sum_in_stages(op, x, 0, 0) : 0;
  const int64_t mean =
      tg_limit(tg_rescale(sum, op->mean_scale, TG_ROUND_DOUBLE), INT16_MIN, INT16_MAX);
  const int64_t power = tg_sum_in_stages(op, x, 1, mean) + op->epsilon;
  const int half_shift = (tg_leading_zeros(power) - 1) / 2;
  const int64_t index = tg_shifted(power << 2 * half_shift, 15) + INT16_MIN;
  const int64_t factor =
      tg_look_up(op->inverse_roots, (int32_t)tg_limit(index, INT16_MIN, INT16_MAX));
  for (int32_t i = 0; i < op->count; ++i) {
    const int64_t product = tg_deviation(op, x, i, mean) * factor;
    tg_store(op->y_type, y, i * op->step,
             tg_finish(tg_shifted(product, op->output_shift - half_shift), op->result));
  }
}

#endif
