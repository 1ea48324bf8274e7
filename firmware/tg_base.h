/* What all of Tensorglass's kernels share. They are static, so that a firmware holds only those
   that its models call. Sizes and offsets are in elements unless their names say otherwise. */
#ifndef TG_BASE_H
#define TG_BASE_H

#include <math.h>
#include <stddef.h>
#include <string.h>

#include "tg_fixed_point.h"

/* Layers share the code of a TG_KERNEL. Each gets its own copy of a TG_INLINE function, for which
   the types, shapes and scales are constants. */
#ifdef __GNUC__
#if defined(__clang__) || __GNUC__ < 8
#define TG_KERNEL static __attribute__((noinline, unused))
#else
/* GCC 12 may take a loop of its own making for an access through null, and then drop the calls of
   that function as having no effect. */
#define TG_KERNEL static __attribute__((noipa, unused))
#endif
#define TG_INLINE static inline __attribute__((always_inline))
#define TG_CPU_DATA __attribute__((aligned(16), unused))
#else
#define TG_KERNEL static
#define TG_INLINE static inline
#define TG_CPU_DATA
#endif

/* Returns the status of a call that has failed. */
#define TG_TRY(call)                \
  do {                              \
    const int status = (call);      \
    if (status != 0) return status; \
  } while (0)

enum tg_type {
  TG_BOOL,
  TG_INT8,
  TG_UINT8,
  TG_INT16,
  TG_UINT16,
  TG_INT32,
  TG_UINT32,
  TG_INT64,
  TG_UINT64,
  TG_FLOAT16,
  TG_BFLOAT16,
  TG_FLOAT32,
  TG_FLOAT64
};

/* The next three functions are for int8, uint8 and int16. */

TG_INLINE int32_t tg_width(enum tg_type type) { return type == TG_INT16 ? 2 : 1; }

TG_INLINE int32_t tg_load(enum tg_type type, const void* from, int32_t index) {
  if (type == TG_INT16) return ((const int16_t*)from)[index];
  if (type == TG_INT8) return ((const int8_t*)from)[index];
  return ((const uint8_t*)from)[index];
}

TG_INLINE void tg_store(enum tg_type type, void* to, int32_t index, int32_t value) {
  if (type == TG_INT16) {
    ((int16_t*)to)[index] = (int16_t)value;
  } else {
    ((uint8_t*)to)[index] = (uint8_t)value;
  }
}

/* How a quantised result is stored: with this zero point, and then within this range. */
struct tg_result {
  int32_t zero_point, min, max;
};

TG_INLINE int32_t tg_finish(int64_t centred, struct tg_result result) {
  return (int32_t)tg_limit(centred, result.min - result.zero_point,
                           result.max - result.zero_point) +
         result.zero_point;
}

/* NaN stays NaN, and if min > max, then max wins. */
TG_INLINE float tg_limit_float(float value, float min, float max) {
  const float raised = value < min ? min : value;
  return raised > max ? max : raised;
}

TG_INLINE double tg_limit_double(double value, double min, double max) {
  const double raised = value < min ? min : value;
  return raised > max ? max : raised;
}

/* A product that the compiler cannot fuse with a sum, which would round once where the simulation
   rounds twice. */
TG_INLINE float tg_product(float a, float b) {
#if defined(__GNUC__) && defined(__arm__) && defined(__ARM_FP)
  float product = a * b;
  __asm__("" : "+t"(product));
#else
  volatile float product = a * b;
#endif
  return product;
}

#endif
