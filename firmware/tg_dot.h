/* Sums of products of two vectors. */
#ifndef TG_DOT_H
#define TG_DOT_H

#include "tg_helium.h"

/* The products of four rows of weights with each of several vectors. The Helium loop depends on the
   order of these members. */
struct tg_block {
  const int8_t* rows[4];
  int32_t zeros[4];
  int32_t depth;
  /* This leads from the end of a vector, rounded up to 16 bytes, to the next. */
  int32_t skip_bytes;
  int32_t* sums_end;
  const uint8_t* vectors;
  /* Each vector gets four sums, which must fit 32 bits. */
  int32_t* sums;
};

TG_INLINE int32_t tg_whole_vector_bytes(enum tg_type type, int32_t count) {
  return (count * tg_width(type) + 15) / 16 * 16;
}

/* Compilers do not make tail-predicated loops from intrinsics. Only even registers accumulate, and
   only low ones address a widening load. */
/* clang-format off */
#define TG_BLOCK_LOOP(bits, load_vector, load_row, row_step)          \
  __asm__ volatile(                                                   \
      "ldrd %[vector], r12, [%[block], #44]\n"                        \
      "0: ldm %[block], {r0-r4, r6, r8, r10, lr}\n"                   \
      "wlstp." bits " lr, lr, 2f\n"                                   \
      "1: " load_vector " q0, [%[vector]], #16\n"                     \
      load_row " q1, [r0], " row_step "\n"                            \
      "vmladava.s" bits " r4, q0, q1\n"                               \
      load_row " q1, [r1], " row_step "\n"                            \
      "vmladava.s" bits " r6, q0, q1\n"                               \
      load_row " q1, [r2], " row_step "\n"                            \
      "vmladava.s" bits " r8, q0, q1\n"                               \
      load_row " q1, [r3], " row_step "\n"                            \
      "vmladava.s" bits " r10, q0, q1\n"                              \
      "letp lr, 1b\n"                                                 \
      "2: stm r12!, {r4, r6, r8, r10}\n"                              \
      "ldrd r0, r1, [%[block], #36]\n"                                \
      "add %[vector], r0\n"                                           \
      "cmp r12, r1\n"                                                 \
      "bne 0b"                                                        \
      : [vector] "=&r"(vector) : [block] "l"(block)                   \
      : "r0", "r1", "r2", "r3", "r4", "r6", "r8", "r10", "r12", "lr", \
        "q0", "q1", "cc", "memory")
/* clang-format on */

/* There is at least one vector, which is int8 or int16. */
TG_INLINE void tg_multiply_block(enum tg_type type, const struct tg_block* block) {
  const uint8_t* vector;
#if TG_HELIUM
  if (type == TG_INT16) {
    TG_BLOCK_LOOP("16", "vldrh.16", "vldrb.s16", "#8");
  } else {
    TG_BLOCK_LOOP("8", "vldrb.8", "vldrb.8", "#16");
  }
#else
  vector = block->vectors;
  for (int32_t* sums = block->sums;;) {
    int32_t s0 = 0, s1 = 0, s2 = 0, s3 = 0;
    for (int32_t i = 0; i < block->depth; ++i) {
      const int32_t value = tg_load(type, vector, i);
      s0 += value * block->rows[0][i];
      s1 += value * block->rows[1][i];
      s2 += value * block->rows[2][i];
      s3 += value * block->rows[3][i];
    }
    sums[0] = s0, sums[1] = s1, sums[2] = s2, sums[3] = s3;
    if ((sums += 4) == block->sums_end) break;
    vector += tg_whole_vector_bytes(type, block->depth) + block->skip_bytes;
  }
#endif
}

TG_INLINE int32_t tg_sum8(const int8_t* a, int32_t count) {
  int32_t sum = 0;
#if TG_HELIUM
  for (int32_t i = 0; i < count; i += 16)
    sum = vaddvaq_s8(sum, vldrbq_z_s8(a + i, vctp8q((uint32_t)(count - i))));
#else
  for (int32_t i = 0; i < count; ++i) sum += a[i];
#endif
  return sum;
}

TG_INLINE int64_t tg_dot_wide(enum tg_type a_type, const void* a, int32_t a_zero_point,
                              enum tg_type b_type, const void* b, int32_t count) {
  int64_t sum = 0;
  int32_t done = 0;
#if TG_HELIUM
  if (a_type != TG_INT16 || a_zero_point == 0) done = count / 8 * 8;
  for (int32_t i = 0; i < done; i += 8) {
    const int16x8_t values = tg_load8(a_type, a, i, 8);
    sum = vmlaldavaq_s16(sum,
                         a_type == TG_INT16 ? values : vsubq_n_s16(values, (int16_t)a_zero_point),
                         tg_load8(b_type, b, i, 8));
  }
#endif
  for (int32_t i = done; i < count; ++i)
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
