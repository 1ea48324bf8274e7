#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace tg {

/// Simulated time. Whole numbers add up alike in any order, so runs repeat exactly.
using Nanoseconds = int64_t;

/// Later than any time, and safe to add to one.
inline constexpr Nanoseconds kNever = int64_t{1} << 61;

/// Rounds to the nearest nanosecond, and clamps to the range from 0 to kNever.
inline Nanoseconds from_seconds(double seconds) {
  const double count = seconds * 1e9;
  return count < static_cast<double>(kNever) ? std::llround(std::max(count, 0.0)) : kNever;
}
inline Nanoseconds from_ms(double milliseconds) { return from_seconds(milliseconds * 1e-3); }
inline Nanoseconds from_us(double microseconds) { return from_seconds(microseconds * 1e-6); }

inline double to_seconds(Nanoseconds time) { return static_cast<double>(time) / 1e9; }
inline double to_ms(Nanoseconds time) { return static_cast<double>(time) / 1e6; }

}  // namespace tg
