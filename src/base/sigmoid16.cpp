#include "base/sigmoid16.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace tg {
namespace {

constexpr int kLastEntry = 255;

/// sigmoid(i / 24) in Q0.16, raised by half of what interpolation loses in the middle of the step.
std::array<int32_t, kLastEntry + 1> make_table() {
  const auto exact = [](double i) { return 65536 / (1 + std::exp(-i / 24)); };
  std::array<int32_t, kLastEntry + 1> table{};
  for (int i = 0; i < kLastEntry; ++i) {
    const double loss = exact(i + 0.5) - (exact(i) + exact(i + 1)) / 2;
    table[i] = static_cast<int32_t>(std::lround(exact(i) + loss / 2));
  }
  table[kLastEntry] = UINT16_MAX;
  return table;
}

/// The table at |x| / 2^bits, with `bits` more fraction bits; `beyond` past its end.
int32_t interpolated(int32_t x, int bits, int32_t beyond) {
  static const auto table = make_table();
  const int64_t distance = std::abs(int64_t{x});
  const int64_t index = distance >> bits;
  if (index >= kLastEntry) return beyond << bits;
  const auto fraction = static_cast<int32_t>(distance - (index << bits));
  return (table[index] << bits) + fraction * (table[index + 1] - table[index]);
}

}  // namespace

std::vector<int16_t> sigmoid16_table(bool for_tanh) {
  const auto half = make_table();
  const auto at = [&](int step) {
    const int32_t rise = half[std::min(std::abs(step), kLastEntry)] - 32768;
    return step < 0 ? -rise : rise;
  };
  std::vector<int16_t> pairs;
  for (int step = -kLastEntry - 1; step <= kLastEntry; ++step) {
    pairs.push_back(static_cast<int16_t>(at(step)));
    pairs.push_back(static_cast<int16_t>(at(step + 1) - at(step)));
  }
  // A sigmoid saturates one step short of the table's end.
  if (!for_tanh) pairs[1] = pairs[3];
  return pairs;
}

int32_t sigmoid16(int32_t x) {
  const int32_t upper_half = (interpolated(x, 9, UINT16_MAX - 1) + 512) >> 10;
  return x >= 0 ? upper_half : 32768 - upper_half;
}

int32_t tanh16(int32_t x) {
  // tanh(x) = 2 sigmoid(2x) - 1.
  const int32_t magnitude = ((interpolated(x, 8, UINT16_MAX) + 128) >> 8) - 32768;
  return x >= 0 ? magnitude : -magnitude;
}

}  // namespace tg
