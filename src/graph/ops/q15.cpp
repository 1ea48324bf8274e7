#include "graph/ops/q15.hpp"

#include <algorithm>
#include <cmath>

#include "graph/ops/q31.hpp"

namespace tg::ops {
namespace {

constexpr int64_t kOne = INT16_MAX;
constexpr int64_t kOneInQ2 = 1 << 13;

int64_t times_q15(int64_t a, int64_t b) { return round_shift(a * b, 15, Rounding::HalfUp); }

int64_t saturate(int64_t value) { return std::clamp<int64_t>(value, INT16_MIN, INT16_MAX); }

/// exp(-size): a Taylor series around -1/8, times_q15 a factor for each bit of the whole quarters.
int64_t decay(int64_t size, int integer_bits) {
  if (size == 0) return kOne;
  const int64_t quarter = int64_t{1} << (13 - integer_bits);
  if (size > 128 * quarter) return 0;
  const int64_t quarters = (size - 1) / quarter;
  const int64_t d = fixed(0.125, 15) - ((size - quarters * quarter) << integer_bits);
  const int64_t square = times_q15(d, d);
  const int64_t high_terms = times_q15(
      divide_half_away(times_q15(square, square), 4) + times_q15(square, d), fixed(1.0 / 3, 15));
  const int64_t centre = fixed(std::exp(-0.125), 15);
  int64_t result =
      saturate(centre + times_q15(centre, d + divide_half_away(high_terms + square, 2)));
  for (int bit = 0; bit < 7; ++bit) {
    if (quarters >> bit & 1) result = times_q15(result, fixed(std::exp(-0.25 * (1 << bit)), 15));
  }
  return result;
}

/// 2 / (1 + x) in Q2.13, by three steps of Newton's method.
int64_t two_over_one_plus(int64_t x) {
  const int64_t half = divide_half_away(x + kOne, 2);
  int64_t guess = fixed(48.0 / 17, 13) + times_q15(half, fixed(-32.0 / 17, 13));
  for (int step = 0; step < 3; ++step)
    guess += saturate(4 * times_q15(guess, kOneInQ2 - times_q15(half, guess)));
  return guess;
}

}  // namespace

int64_t q15_sigmoid(int64_t x, int integer_bits) {
  if (x == 0) return fixed(0.5, 15);
  const int64_t upper = saturate(2 * two_over_one_plus(decay(std::abs(x), integer_bits)));
  return x > 0 ? upper : kOne - upper;
}

int64_t q15_tanh(int64_t x, int integer_bits) {
  if (x == 0) return 0;
  const int64_t size =
      saturate(4 * (two_over_one_plus(decay(std::abs(x), integer_bits + 1)) - kOneInQ2));
  return x > 0 ? size : -size;
}

}  // namespace tg::ops
