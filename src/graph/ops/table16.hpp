#pragma once

#include <array>
#include <cmath>

#include "base/fixed_point.hpp"

namespace tg::ops {

// TFLite's tables for functions on int16: an entry for every 128th input, and one for the end.

inline constexpr int kTable16Steps = 512;
using Table16 = std::array<int16_t, kTable16Steps + 1>;

inline int32_t look_up(const Table16& table, int32_t input) {
  return tg_look_up(table.data(), input);
}

/// Tabulates `function` in the precision of Real. Each entry is moved by half the error that
/// interpolation would make in the middle of its step. The output's zero point is 0.
template <class Real, class Function>
Table16 make_table16(Real input_scale, int32_t input_zero_point, Real output_scale,
                     const Function& function) {
  const Real first = input_scale * static_cast<Real>(INT16_MIN - input_zero_point);
  const Real last = input_scale * static_cast<Real>(INT16_MAX - input_zero_point);
  const Real step = (last - first) / kTable16Steps;
  const Real gain = 65536 / (output_scale * INT16_MAX - output_scale * INT16_MIN);
  const auto sample = [&](Real x) -> Real { return function(x) * gain; };
  Table16 table{};
  int16_t* unset = table.data();
  const auto add = [&](Real entry) {
    *unset++ = static_cast<int16_t>(std::fmin(std::fmax(entry, INT16_MIN), INT16_MAX));
  };
  for (int i = 0; i < kTable16Steps; ++i) {
    const Real x = first + static_cast<Real>(i) * step;
    const Real here = std::round(sample(x));
    const Real next = sample(first + static_cast<Real>(i + 1) * step);
    const Real error = std::round((next + here) / 2) - std::round(sample(x + step / 2));
    add(std::isnan(error) ? here : here - std::round(error / 2));
  }
  add(std::round(sample(last)));
  return table;
}

}  // namespace tg::ops
