#pragma once

#include "base/fixed_point.hpp"
#include "kernels/integer_kernels.hpp"

namespace tg::kernels {

/// rescale((least + sum) << left_shift, scale, rounding) + zero_point, for sums from 0 to `span`.
struct Rescaling {
  int64_t least, span;
  Scale scale;
  Rounding rounding;
  int64_t zero_point = 0;
  int left_shift = 0;
  /// Results up to this one need not be told apart.
  int64_t floor = INT32_MIN;
};

/// Makes `lane` of a Requantiser compute `rescaling` exactly, and adds the parts that it needs. It
/// returns false if some step would overflow.
bool fit(const Rescaling& rescaling, int lane, Requantiser& into, RequantiserParts& parts);

}  // namespace tg::kernels
