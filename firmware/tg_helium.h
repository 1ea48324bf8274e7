/* Vectors of Arm's Helium, and the rounding rules of tg_fixed_point.h on four lanes. Defining
   TG_HELIUM as 0 gives the portable kernels, whose results are the same. So does a build without
   optimisation, which has too few registers for the loops in assembly. */
#ifndef TG_HELIUM_H
#define TG_HELIUM_H

#include "tg_base.h"

#ifndef TG_HELIUM
#if defined(__ARM_FEATURE_MVE) && defined(__GNUC__) && defined(__OPTIMIZE__) && \
    !defined(__ARM_BIG_ENDIAN)
#define TG_HELIUM 1
#else
#define TG_HELIUM 0
#endif
#endif

/* Whether tg_rescale4() takes that scale and rounding. The compiler chooses kernels by this. */
TG_INLINE int tg_fits_lanes(struct tg_scale scale, enum tg_rounding rounding) {
  const int is_normal = scale.multiplier == 0 || scale.multiplier >> 30 == 1;
  return rounding == TG_ROUND_DOUBLE ? is_normal
                                     : rounding == TG_ROUND_HALF_UP && scale.multiplier >> 31 == 0;
}

/* How many of `count` elements are left from `index`, which is a multiple of `lanes`. If the count
   is one too, it gives a constant, so that the loop needs no predicates. */
TG_INLINE int32_t tg_live(int32_t count, int32_t index, int32_t lanes) {
  return count % lanes == 0 ? lanes : count - index;
}

/* For a core with Helium, GNU as 2.40 misreads the conversions that GCC makes conditional on "not
   equal". Their older spellings are the same instructions. */
#if defined(__ARM_FEATURE_MVE) && defined(__GNUC__) && !defined(__clang__)
#define TG_RESPELL(types, older) \
  ".macro vcvtne." types " to, from\n" older "ne \\to, \\from\n.endm\n"
__asm__(".ifndef .Ltg_respelt\n.set .Ltg_respelt, 1\n" TG_RESPELL("f32.s32", "fsitos")
            TG_RESPELL("f32.u32", "fuitos") TG_RESPELL("s32.f32", "ftosizs")
                TG_RESPELL("u32.f32", "ftouizs") TG_RESPELL("f64.s32", "fsitod")
                    TG_RESPELL("f64.u32", "fuitod") TG_RESPELL("f64.f32", "fcvtds") ".endif");
#endif

#if TG_HELIUM
#include <arm_mve.h>

/* These four touch only the first `count` elements, if the vector has more. They take the types of
   tg_load(). A count that is known to fill the vector needs no predicate. */

#define TG_FILLS(count, lanes) (__builtin_constant_p((count) >= (lanes)) && (count) >= (lanes))

TG_INLINE int32x4_t tg_load4(enum tg_type type, const void* from, int32_t index, int32_t count) {
  const int16_t* shorts = (const int16_t*)from + index;
  const int8_t* bytes = (const int8_t*)from + index;
  if (TG_FILLS(count, 4)) {
    return type == TG_INT16  ? vldrhq_s32(shorts)
           : type == TG_INT8 ? vldrbq_s32(bytes)
                             : (int32x4_t)vldrbq_u32((const uint8_t*)bytes);
  }
  const mve_pred16_t lanes = vctp32q((uint32_t)count);
  return type == TG_INT16  ? vldrhq_z_s32(shorts, lanes)
         : type == TG_INT8 ? vldrbq_z_s32(bytes, lanes)
                           : (int32x4_t)vldrbq_z_u32((const uint8_t*)bytes, lanes);
}

TG_INLINE int16x8_t tg_load8(enum tg_type type, const void* from, int32_t index, int32_t count) {
  const int16_t* shorts = (const int16_t*)from + index;
  const int8_t* bytes = (const int8_t*)from + index;
  if (TG_FILLS(count, 8)) {
    return type == TG_INT16  ? vldrhq_s16(shorts)
           : type == TG_INT8 ? vldrbq_s16(bytes)
                             : (int16x8_t)vldrbq_u16((const uint8_t*)bytes);
  }
  const mve_pred16_t lanes = vctp16q((uint32_t)count);
  return type == TG_INT16  ? vldrhq_z_s16(shorts, lanes)
         : type == TG_INT8 ? vldrbq_z_s16(bytes, lanes)
                           : (int16x8_t)vldrbq_z_u16((const uint8_t*)bytes, lanes);
}

TG_INLINE void tg_store4(enum tg_type type, void* to, int32_t index, int32x4_t values,
                         int32_t count) {
  if (type == TG_INT16 && TG_FILLS(count, 4)) {
    vstrhq_s32((int16_t*)to + index, values);
  } else if (type == TG_INT16) {
    vstrhq_p_s32((int16_t*)to + index, values, vctp32q((uint32_t)count));
  } else if (TG_FILLS(count, 4)) {
    vstrbq_s32((int8_t*)to + index, values);
  } else {
    vstrbq_p_s32((int8_t*)to + index, values, vctp32q((uint32_t)count));
  }
}

TG_INLINE void tg_store8(enum tg_type type, void* to, int32_t index, int16x8_t values,
                         int32_t count) {
  if (type == TG_INT16 && TG_FILLS(count, 8)) {
    vstrhq_s16((int16_t*)to + index, values);
  } else if (type == TG_INT16) {
    vstrhq_p_s16((int16_t*)to + index, values, vctp16q((uint32_t)count));
  } else if (TG_FILLS(count, 8)) {
    vstrbq_s16((int8_t*)to + index, values);
  } else {
    vstrbq_p_s16((int8_t*)to + index, values, vctp16q((uint32_t)count));
  }
}

/* Eight lanes of 32 bits, in the order that widening gives them. */
struct tg_wide8 {
  int32x4_t even, odd;
};

/* This saturates. */
TG_INLINE int16x8_t tg_narrow8(int32x4_t even, int32x4_t odd) {
  return vqmovntq_s32(vqmovnbq_s32((int16x8_t)even, even), odd);
}

/* A scale for each lane, as a shift left, a multiplier in Q0.31, and a negated shift right. */
struct tg_scale4 {
  int32x4_t left, multiplier, right;
};

TG_INLINE struct tg_scale4 tg_scale4_of(int32x4_t multipliers, int32x4_t shifts,
                                        enum tg_rounding rounding) {
  /* To round once, the product is floored, and at least one bit is left for the rounding shift. */
  const int32_t kept = rounding == TG_ROUND_HALF_UP;
  if (rounding == TG_ROUND_HALF_UP) {
    const int32x4_t headroom = vclsq_s32(multipliers);
    multipliers = vshlq_s32(multipliers, headroom);
    shifts = vaddq_s32(shifts, headroom);
  }
  const int32x4_t exponents = vsubq_s32(vdupq_n_s32(31), shifts);
  const int32x4_t right = vminq_s32(exponents, vdupq_n_s32(-kept));
  const struct tg_scale4 scales = {vsubq_s32(exponents, right), multipliers, right};
  return scales;
}

/* The results are those of tg_rescale(), except that any beyond 2^28 in size only stay so. */
TG_INLINE int32x4_t tg_rescale4(int32x4_t values, struct tg_scale4 scales,
                                enum tg_rounding rounding) {
  values = vqshlq_s32(values, scales.left);
  if (rounding == TG_ROUND_HALF_UP)
    return vrshlq_s32(vqdmulhq_s32(values, scales.multiplier), scales.right);
  /* The shift rounds half up, so a negative number that is to be shifted is first made 1 less. */
  values = vqrdmulhq_s32(values, scales.multiplier);
  return vrshlq_s32(vaddq_s32(values, vshrq_n_s32(vandq_s32(values, scales.right), 31)),
                    scales.right);
}

/* Does so with one constant scale, which saves the steps that it does not need. */
TG_INLINE int32x4_t tg_rescale4_by(int32x4_t values, struct tg_scale scale,
                                   enum tg_rounding rounding) {
  const int32_t multiplier = (int32_t)scale.multiplier;
  if (rounding != TG_ROUND_DOUBLE) {
    return tg_rescale4(values,
                       tg_scale4_of(vdupq_n_s32(multiplier), vdupq_n_s32(scale.shift), rounding),
                       rounding);
  }
  if (scale.shift < 31) values = vqshlq_r_s32(values, 31 - scale.shift);
  values = vqrdmulhq_n_s32(values, multiplier);
  if (scale.shift <= 31) return values;
  return vrshlq_n_s32(vaddq_s32(values, vshrq_n_s32(values, 31)), 31 - scale.shift);
}

TG_INLINE int32x4_t tg_finish4(int32x4_t centred, struct tg_result result) {
  const int32x4_t stored = vqaddq_n_s32(centred, result.zero_point);
  return vminq_s32(vmaxq_s32(stored, vdupq_n_s32(result.min)), vdupq_n_s32(result.max));
}

/* Is tg_look_up(). */
TG_INLINE int32x4_t tg_look_up4(const int16_t* table, int32x4_t inputs) {
  const uint32x4_t entries = (uint32x4_t)vaddq_n_s32(vshrq_n_s32(inputs, 7), 256);
  const int32x4_t bases = vldrhq_gather_shifted_offset_s32(table, entries);
  const int32x4_t slopes = vsubq_s32(vldrhq_gather_shifted_offset_s32(table + 1, entries), bases);
  return vaddq_s32(bases, vrshrq_n_s32(vmulq_s32(slopes, vandq_s32(inputs, vdupq_n_s32(127))), 7));
}

TG_INLINE int16x8_t tg_limit8(int16x8_t stored, struct tg_result result) {
  return vminq_s16(vmaxq_s16(stored, vdupq_n_s16((int16_t)result.min)),
                   vdupq_n_s16((int16_t)result.max));
}

#endif

/* The next two are memcpy() and memset(), for runs that may be short. */

TG_INLINE void tg_copy(void* to, const void* from, size_t bytes) {
#if TG_HELIUM
  if (__builtin_constant_p(bytes) && bytes <= 8) {
    memcpy(to, from, bytes);
    return;
  }
  __asm__ volatile(
      "wlstp.8 lr, %[bytes], 2f\n"
      "1: vldrb.8 q0, [%[from]], #16\n"
      "vstrb.8 q0, [%[to]], #16\n"
      "letp lr, 1b\n"
      "2:"
      : [to] "+&r"(to), [from] "+&r"(from)
      : [bytes] "r"(bytes)
      : "q0", "lr", "memory");
#else
  memcpy(to, from, bytes);
#endif
}

TG_INLINE void tg_fill(void* to, int byte, size_t bytes) {
#if TG_HELIUM
  __asm__ volatile(
      "wlstp.8 lr, %[bytes], 2f\n"
      "1: vstrb.8 %q[filling], [%[to]], #16\n"
      "letp lr, 1b\n"
      "2:"
      : [to] "+&r"(to)
      : [bytes] "r"(bytes), [filling] "w"(vdupq_n_u8((uint8_t)byte))
      : "lr", "memory");
#else
  memset(to, byte, bytes);
#endif
}

#endif
