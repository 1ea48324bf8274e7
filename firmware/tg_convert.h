/* Conversions between real numbers and stored ones. */
#ifndef TG_CONVERT_H
#define TG_CONVERT_H

#include "tg_helium.h"

TG_INLINE float tg_from_bits(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

TG_INLINE uint32_t tg_bits_of(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

TG_KERNEL float tg_from_float16(uint16_t half) {
  const uint32_t size = half & 0x7FFFU;
  const float value = size >= 0x7C00   ? tg_from_bits(0x7F800000U | size << 13)
                      : size >= 0x0400 ? tg_from_bits((size << 13) + (112U << 23))
                                       : (float)size * 0x1p-24F;
  return half >> 15 ? -value : value;
}

/* This and tg_to_bfloat16() round to nearest, with ties to even. */
TG_KERNEL uint16_t tg_to_float16(float value) {
  const uint32_t sign = tg_bits_of(value) >> 31 << 15;
  const uint32_t size = tg_bits_of(value) & 0x7FFFFFFFU;
  if (size > 0x7F800000U) return (uint16_t)(sign | 0x7E00 | (size >> 13 & 0x3FF));
  if (size >= 0x47800000U) return (uint16_t)(sign | 0x7C00);
  /* Beside 0.5, a float's last bit is that of a subnormal half. */
  if (size < 113U << 23) return (uint16_t)(sign | (tg_bits_of(tg_from_bits(size) + 0.5F) & 0x7FF));
  return (uint16_t)(sign | (size - (112U << 23) + 0xFFF + (size >> 13 & 1)) >> 13);
}

TG_INLINE float tg_from_bfloat16(uint16_t half) { return tg_from_bits((uint32_t)half << 16); }

TG_INLINE uint16_t tg_to_bfloat16(float value) {
  const uint32_t bits = tg_bits_of(value);
  return (uint16_t)((isnan(value) ? bits | 0x00400000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

/* These two go towards zero and saturate. NaN gives 0. */

TG_INLINE int64_t tg_truncate(double value, int64_t min, int64_t max) {
  return value >= (double)max   ? max
         : value <= (double)min ? min
         : isnan(value)         ? 0
                                : (int64_t)value;
}

TG_INLINE uint64_t tg_truncate_unsigned(double value) {
  return value >= 0x1p64 ? UINT64_MAX : value > 0 ? (uint64_t)value : 0;
}

enum tg_ties { TG_TIES_AWAY, TG_TIES_TO_EVEN };

/* The nearest integer, or 0 for NaN. */
TG_INLINE float tg_nearest(float value, enum tg_ties ties) {
  return isnan(value) ? 0 : ties == TG_TIES_AWAY ? roundf(value) : nearbyintf(value);
}

/* For results of at most 16 bits. */
TG_INLINE int32_t tg_quantise(float real, float scale, enum tg_ties ties, struct tg_result result) {
  const int32_t steps = (int32_t)tg_limit_float(tg_nearest(real / scale, ties), -0x1p17F, 0x1p17F);
  return tg_limit32(steps + result.zero_point, result.min, result.max);
}

TG_INLINE void tg_quantise_all(const float* x, float scale, enum tg_ties ties,
                               struct tg_result result, enum tg_type type, void* y, int32_t count) {
  int32_t done = 0;
#if TG_HELIUM && (__ARM_FEATURE_MVE & 2)
  /* Helium cannot divide. Its conversions saturate, and give 0 for NaN. */
  done = count / 4 * 4;
  for (int32_t i = 0; i < done; i += 4) {
    float32x4_t steps = vldrwq_f32(x + i);
    __asm__(
        "vmov q0, %q[steps]\n"
        "vdiv.f32 s0, s0, %[scale]\n vdiv.f32 s1, s1, %[scale]\n"
        "vdiv.f32 s2, s2, %[scale]\n vdiv.f32 s3, s3, %[scale]\n"
        "vmov %q[steps], q0"
        : [steps] "+w"(steps)
        : [scale] "t"(scale)
        : "q0");
    const int32x4_t nearest = ties == TG_TIES_AWAY ? vcvtaq_s32_f32(steps) : vcvtnq_s32_f32(steps);
    tg_store4(type, y, i, tg_finish4(nearest, result), 4);
  }
#endif
  for (int32_t i = done; i < count; ++i)
    tg_store(type, y, i, tg_quantise(x[i], scale, ties, result));
}

/* A tensor of float32, or of quantised int8, uint8 or int16, whose type is known at run time. */
struct tg_reals {
  const void* data;
  enum tg_type type;
  float scale;
  int32_t zero_point;
};

TG_KERNEL float tg_real_at(const struct tg_reals* reals, int32_t index) {
  if (reals->type == TG_FLOAT32) return ((const float*)reals->data)[index];
  return reals->scale * (float)(tg_load(reals->type, reals->data, index) - reals->zero_point);
}

#endif
