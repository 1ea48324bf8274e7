#pragma once

#include "cpu/steps.hpp"

namespace tg::cpu {

/// An elementwise work, on any part of its tensors.
struct LineFunction {
  std::function<void(const kernels::Lines&)> apply;
  double nanoseconds;  ///< Roughly, for an element.
};

/// Float32 arithmetic and functions, conversions from and to float32, and 8-bit operators.
std::optional<LineFunction> line_function(const Context& context, const Work& work);

}  // namespace tg::cpu
