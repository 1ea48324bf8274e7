#pragma once

#include "base/fixed_point.hpp"

namespace tg::ops {

// The gate functions of TFLite's integer LSTM in 16-bit fixed point, with its rounding steps. The
// results are in Q0.15, and `x` has `integer_bits` bits, from 0 to 6, before its point.

int64_t q15_sigmoid(int64_t x, int integer_bits);
int64_t q15_tanh(int64_t x, int integer_bits);

/// Divides a number of under 2^30 in size by 2^shift. Under Rounding::Double, which NPUs have, it
/// rounds once, and halves away from zero.
constexpr Scale half_away_scale(int shift) { return {INT32_MAX, 31 + shift}; }

}  // namespace tg::ops
