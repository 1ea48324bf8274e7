#pragma once

#include <cstdint>

#include "base/fixed_point.hpp"
#include "tg_q31.h"

// The functions in 32-bit fixed point that only tables need. The others are in firmware/tg_q31.h.
namespace tg::ops {

/// The nearest number with that many fraction bits.
int64_t fixed(double real, int fraction_bits);

/// exp(x) in Q0.31, for x <= 0 in Q5.26.
int32_t q31_exp(int32_t x);

/// 2^20 / sqrt(x), for 0 < x < 2^27.
int64_t q20_inverse_sqrt(int64_t x);

}  // namespace tg::ops
