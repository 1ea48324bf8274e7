#pragma once

#include "target/constraints.hpp"

// What lower_to_integer_kernels() takes, for the back ends that build on it.
namespace tg::compiler {

inline OperatorNames weighted_operators() { return {"Conv", "ConvTranspose", "FullyConnected"}; }

/// Gives the lowering's operators, and its rules between a back end's own. The `first` rules must
/// settle the types.
Constraints with_lowering_constraints(std::vector<Constraint> first,
                                      const std::vector<Constraint>& last);

/// Adds int32 copies, sums and products to the result of that function.
void add_int32(Constraints& all);
/// Adds those, and also comparisons, selections, logic, casts and the rest of int32 arithmetic. The
/// NPU must have the elementwise kernels for them, and take int32 scalars.
void add_logic(Constraints& all);

/// Whether a Gather looks 8-bit numbers up in a constant that has an entry of their type for each.
bool is_table_lookup(const Graph& graph, const Node& gather);

Violation narrow_integers(const NodeOnNpu& s);
Violation byte_inputs(const NodeOnNpu& s);

/// A reduction's input with neighbouring axes joined: kept, reduced, kept, reduced, and so on. It
/// has at least these four.
Shape reduction_parts(const Shape& shape, const std::vector<int64_t>& axes);

/// How many outputs linear resizing puts between two inputs along an axis, if that is a power of
/// two; else 0.
int64_t linear_resize_factor(int64_t inputs, int64_t outputs, bool align_corners);
/// The largest such factor for which a convolution's weights are exact.
inline constexpr int64_t kMostResizePhases = 8;
/// Holds for nearest resizing, and for linear resizing by such factors.
Violation exact_resize(const NodeOnNpu& s, int64_t most_factor);

}  // namespace tg::compiler
