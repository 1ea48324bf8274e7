#pragma once

#include <cstdint>

#include "tg_fixed_point.h"

// The integer rounding rules of firmware/tg_fixed_point.h, with C++ types.
namespace tg {

/// The real number multiplier / 2^shift, with 0 <= multiplier < 2^32 and 0 <= shift < 64.
struct Scale {
  int64_t multiplier = 1;
  int shift = 0;

  bool operator==(const Scale&) const = default;
};

enum class Rounding : uint8_t {
  Double = TG_ROUND_DOUBLE,
  HalfUp = TG_ROUND_HALF_UP,
  Floor = TG_ROUND_FLOOR,
  HalfAway = TG_ROUND_HALF_AWAY,
};

/// In the order of Rounding.
inline constexpr const char* kRoundings[] = {"double", "half_up", "floor", "half_away"};

__extension__ using Int128 = __int128;

constexpr tg_scale packed(Scale scale) {
  return {static_cast<uint32_t>(scale.multiplier), scale.shift};
}

/// Gives product / 2^shift, rounded.
constexpr int64_t round_shift(int64_t product, int shift, Rounding rounding) {
  return tg_round_shift(product, shift, static_cast<tg_rounding>(rounding));
}

/// Gives value * scale, rounded. It saturates at the limits of int64_t.
constexpr int64_t rescale(int64_t value, Scale scale, Rounding rounding) {
  return tg_rescale(value, packed(scale), static_cast<tg_rounding>(rounding));
}

/// Divides, and rounds half away from zero. The denominator must be positive.
constexpr int64_t divide_half_away(int64_t numerator, int64_t denominator) {
  return tg_divide_half_away(numerator, denominator);
}

/// The Scale with a 31-bit multiplier that TFLite derives from `real` >= 0. As there, a value under
/// 2^-32 becomes zero. Values from 2^31 up saturate.
Scale to_scale(double real);

/// Rounds the multiplier to 15 bits, as TFLite does for 64-bit accumulators.
Scale to_short_scale(Scale scale);

}  // namespace tg
