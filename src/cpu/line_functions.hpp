#pragma once

#include "cpu/steps.hpp"

namespace tg::cpu {

/// An elementwise work, on any part of its tensors.
struct LineFunction {
  std::function<void(const kernels::Lines&)> apply;
  double nanoseconds;  ///< The rough time for one element.
};

/// Covers float32 arithmetic and functions, conversions from and to float32, 8-bit operators, and
/// what scalar_function() covers.
std::optional<LineFunction> line_function(const Context& context, const Work& work);

/// Plain loops for int16 and int32 arithmetic, int16 functions, rounding and casts.
std::optional<LineFunction> scalar_function(const Context& context, const Work& work);

}  // namespace tg::cpu
