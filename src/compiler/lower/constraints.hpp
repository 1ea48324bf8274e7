#pragma once

#include "target/constraints.hpp"

// What lower_to_integer_kernels() takes, for the back ends that build on it.
namespace tg::compiler {

inline OperatorNames weighted_operators() { return {"Conv", "ConvTranspose", "FullyConnected"}; }

/// Gives the lowering's operators, and its rules between a back end's own. The `first` rules must
/// settle the types.
Constraints with_lowering_constraints(std::vector<Constraint> first,
                                      const std::vector<Constraint>& last);

Violation narrow_integers(const NodeOnNpu& s);
Violation byte_inputs(const NodeOnNpu& s);

/// How many outputs linear resizing puts between two inputs along an axis, if that is a power of
/// two; else 0.
int64_t linear_resize_factor(int64_t inputs, int64_t outputs, bool align_corners);
/// The largest such factor for which a convolution's weights are exact.
inline constexpr int64_t kMostResizePhases = 8;
/// Holds for nearest resizing, and for linear resizing by such factors.
Violation exact_resize(const NodeOnNpu& s, int64_t most_factor);

}  // namespace tg::compiler
