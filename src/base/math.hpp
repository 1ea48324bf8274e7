#pragma once

#include <cstdint>
#include <type_traits>

namespace tg {

/// Needs value >= 0 and divisor > 0.
template <class T>
constexpr T ceil_div(T value, std::type_identity_t<T> divisor) {
  return (value + divisor - 1) / divisor;
}

/// Needs value >= 0 and multiple > 0.
template <class T>
constexpr T round_up(T value, std::type_identity_t<T> multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace tg
