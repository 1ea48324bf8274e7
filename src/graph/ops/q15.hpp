#pragma once

#include "base/fixed_point.hpp"
#include "tg_q15.h"

namespace tg::ops {

/// Divides a number of under 2^30 in size by 2^shift. Under Rounding::Double, which NPUs have, it
/// rounds once, and halves away from zero.
constexpr Scale half_away_scale(int shift) { return {INT32_MAX, 31 + shift}; }

}  // namespace tg::ops
