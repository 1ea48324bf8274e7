#pragma once

#include <cstdint>

// All integer rounding rules. The reference evaluation, the kernels, the compiler and the simulator
// take them from here.
namespace tg {

/// The real number multiplier / 2^shift, with 0 <= multiplier < 2^32 and 0 <= shift < 64.
struct Scale {
  int64_t multiplier = 1;
  int shift = 0;

  bool operator==(const Scale&) const = default;
};

/// How a product is rounded when its low `shift` bits are dropped.
enum class Rounding : uint8_t {
  /// TFLite's 8-bit rule: half up at bit 31, then half away from zero for the rest of the shift.
  Double,
  /// One step, half towards +infinity: TFLite's rule for 64-bit accumulators.
  HalfUp,
  /// Towards -infinity.
  Floor,
  /// One step, half away from zero.
  HalfAway,
};

__extension__ using Int128 = __int128;

/// Gives product / 2^shift, rounded.
template <class Wide>
constexpr Wide round_shift(Wide product, int shift, Rounding rounding) {
  if (shift == 0 || rounding == Rounding::Floor) return product >> shift;
  Wide nudge = Wide{1} << (shift - 1);
  // Adding both steps' halves at once equals rounding twice.
  if (rounding == Rounding::Double && shift > 31) nudge += product >= 0 ? 1 << 30 : -(1 << 30);
  if (rounding == Rounding::HalfAway && product < 0) --nudge;
  return (product + nudge) >> shift;
}

/// Gives value * scale, rounded. It saturates at the limits of int64_t.
constexpr int64_t rescale(int64_t value, Scale scale, Rounding rounding) {
  constexpr int64_t kNoOverflow = int64_t{1} << 29;
  if (value > -kNoOverflow && value < kNoOverflow) {
    return round_shift(value * scale.multiplier, scale.shift, rounding);
  }
  const Int128 wide = round_shift(Int128{value} * scale.multiplier, scale.shift, rounding);
  return wide > INT64_MAX ? INT64_MAX : wide < INT64_MIN ? INT64_MIN : static_cast<int64_t>(wide);
}

/// Divides, and rounds half away from zero. The denominator must be positive.
constexpr int64_t divide_half_away(int64_t numerator, int64_t denominator) {
  return (numerator + (numerator >= 0 ? denominator : -denominator) / 2) / denominator;
}

/// The Scale with a 31-bit multiplier that TFLite derives from `real` >= 0. As there, a value under
/// 2^-32 becomes zero. Values from 2^31 up saturate.
Scale to_scale(double real);

/// Rounds the multiplier to 15 bits, as TFLite does for 64-bit accumulators.
Scale to_short_scale(Scale scale);

/// Looks `input` up in a table over all of int16 that is linear between every 128th value: `base`
/// is the entry at or below `input`, `slope` the step to the next one.
constexpr int32_t interpolate(int32_t input, int32_t base, int32_t slope) {
  return base + ((slope * (input & 127) + 64) >> 7);
}

}  // namespace tg
