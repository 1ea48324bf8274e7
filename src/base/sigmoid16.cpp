#include "base/sigmoid16.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "tg_q15.h"

namespace tg {
namespace {

constexpr int kLastEntry = 255;

/// sigmoid(i / 24) in Q0.16, raised by half of what interpolation loses in the middle of the step.
std::array<uint16_t, kLastEntry + 1> make_table() {
  const auto exact = [](double i) { return 65536 / (1 + std::exp(-i / 24)); };
  std::array<uint16_t, kLastEntry + 1> table{};
  for (int i = 0; i < kLastEntry; ++i) {
    const double loss = exact(i + 0.5) - (exact(i) + exact(i + 1)) / 2;
    table[i] = static_cast<uint16_t>(std::lround(exact(i) + loss / 2));
  }
  table[kLastEntry] = UINT16_MAX;
  return table;
}

}  // namespace

std::span<const uint16_t> sigmoid16_entries() {
  static const auto table = make_table();
  return table;
}

std::vector<int16_t> sigmoid16_table(bool for_tanh) {
  const std::span half = sigmoid16_entries();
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

int32_t sigmoid16(int32_t x) { return tg_sigmoid16(sigmoid16_entries().data(), x); }

int32_t tanh16(int32_t x) { return tg_tanh16(sigmoid16_entries().data(), x); }

}  // namespace tg
