/* Reads and writes the inputs and outputs of a model, whose types are known at run time. */
#ifndef TG_PORTS_H
#define TG_PORTS_H

#include "tg_convert.h"

TG_INLINE size_t tg_element_bytes(enum tg_type type) {
  static const uint8_t kBytes[] = {1, 1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8};
  return kBytes[type];
}

/* Gives a stored number. */
TG_KERNEL float tg_number_at(enum tg_type type, const void* data, size_t index) {
  switch (type) {
    case TG_UINT16:
      return ((const uint16_t*)data)[index];
    case TG_INT32:
      return (float)((const int32_t*)data)[index];
    case TG_UINT32:
      return (float)((const uint32_t*)data)[index];
    case TG_INT64:
      return (float)((const int64_t*)data)[index];
    case TG_UINT64:
      return (float)((const uint64_t*)data)[index];
    case TG_FLOAT16:
      return tg_from_float16(((const uint16_t*)data)[index]);
    case TG_BFLOAT16:
      return tg_from_bfloat16(((const uint16_t*)data)[index]);
    case TG_FLOAT32:
      return ((const float*)data)[index];
    case TG_FLOAT64:
      return (float)((const double*)data)[index];
    default:
      return (float)tg_load(type, data, (int32_t)index);
  }
}

/* Stores a number. Integers go towards zero, and saturate. */
TG_KERNEL void tg_set_number(enum tg_type type, void* data, size_t index, float number) {
  const float known = isnan(number) ? 0 : number;
  switch (type) {
    case TG_BOOL:
      ((uint8_t*)data)[index] = number != 0;
      break;
    case TG_INT8:
      ((int8_t*)data)[index] = (int8_t)tg_limit_float(known, INT8_MIN, INT8_MAX);
      break;
    case TG_UINT8:
      ((uint8_t*)data)[index] = (uint8_t)tg_limit_float(known, 0, UINT8_MAX);
      break;
    case TG_INT16:
      ((int16_t*)data)[index] = (int16_t)tg_limit_float(known, INT16_MIN, INT16_MAX);
      break;
    case TG_UINT16:
      ((uint16_t*)data)[index] = (uint16_t)tg_limit_float(known, 0, UINT16_MAX);
      break;
    case TG_INT32:
      ((int32_t*)data)[index] = (int32_t)tg_truncate(number, INT32_MIN, INT32_MAX);
      break;
    case TG_UINT32:
      ((uint32_t*)data)[index] = (uint32_t)tg_truncate(number, 0, UINT32_MAX);
      break;
    case TG_INT64:
      ((int64_t*)data)[index] = tg_truncate(number, INT64_MIN, INT64_MAX);
      break;
    case TG_UINT64:
      ((uint64_t*)data)[index] = tg_truncate_unsigned(number);
      break;
    case TG_FLOAT16:
      ((uint16_t*)data)[index] = tg_to_float16(number);
      break;
    case TG_BFLOAT16:
      ((uint16_t*)data)[index] = tg_to_bfloat16(number);
      break;
    case TG_FLOAT32:
      ((float*)data)[index] = number;
      break;
    case TG_FLOAT64:
      ((double*)data)[index] = number;
      break;
  }
}

/* Inexact results match if the error is 40 dB below the signal, or at most one step of an integer
   type. Numbers that are not finite must be of the same kind. */
TG_KERNEL int tg_matches(enum tg_type type, const void* found, const void* wanted, size_t bytes,
                         int is_exact) {
  if (memcmp(found, wanted, bytes) == 0) return 1;
  if (is_exact && type < TG_FLOAT16) return 0;
  float signal = 0;
  float noise = 0;
  float largest = 0;
  for (size_t i = 0; i < bytes / tg_element_bytes(type); ++i) {
    const float one = tg_number_at(type, found, i);
    const float other = tg_number_at(type, wanted, i);
    if (isfinite(other)) signal += other * other;
    if (one == other || (isnan(one) && isnan(other))) continue;
    if (is_exact || !isfinite(one - other)) return 0;
    noise += (one - other) * (one - other);
    largest = tg_limit_float(fabsf(one - other), largest, INFINITY);
  }
  return noise <= 1e-4F * signal || (type > TG_BOOL && type <= TG_INT16 && largest <= 1);
}

#endif
