#pragma once

#include "base/simulated_time.hpp"

namespace tg::sim {

/// One thermal mass behind one resistance to the air. Between changes its temperature is known in
/// closed form, so looking at it changes nothing.
class Heat {
 public:
  explicit Heat(double celsius) : start_celsius_(celsius), settled_celsius_(celsius) {}

  /// From `now` on, it moves towards `settled_celsius`.
  void aim(Nanoseconds now, double settled_celsius, double time_constant_ms) {
    start_celsius_ = celsius(now);
    start_ = now;
    settled_celsius_ = settled_celsius;
    time_constant_ms_ = time_constant_ms;
  }

  double celsius(Nanoseconds time) const {
    return settled_celsius_ + (start_celsius_ - settled_celsius_) *
                                  std::exp(-to_ms(time - start_) / time_constant_ms_);
  }

  /// When it is first at or above `level`, or at or below; kNever if it stays short of it.
  Nanoseconds reaches(double level, bool from_below) const {
    const double sign = from_below ? 1 : -1;
    if (sign * (start_celsius_ - level) >= 0) return start_;
    if (sign * (settled_celsius_ - level) <= 0) return kNever;
    const double ratio = (start_celsius_ - settled_celsius_) / (level - settled_celsius_);
    return std::min(start_ + from_ms(time_constant_ms_ * std::log(ratio)) + 1, kNever);
  }

 private:
  Nanoseconds start_ = 0;
  double start_celsius_;
  double settled_celsius_;
  double time_constant_ms_ = 1;
};

}  // namespace tg::sim
