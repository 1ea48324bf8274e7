#pragma once

#include "graph/ops/compare.hpp"
#include "legalise/rewrites.hpp"

// The functions behind the host's rules, whose sentences in host.cpp say what each does.
namespace tg::legalise {

/// An interval that holds every number of a tensor, stored if it is an integer one.
struct Interval {
  double min;
  double max;

  bool is_within(double least, double most) const { return least <= min && max <= most; }
  /// Whether float32 holds every integer in it.
  bool fits_float() const { return is_within(-(1 << 24), 1 << 24); }
  bool fits(DType dtype) const {
    return is_within(static_cast<double>(lowest(dtype)), static_cast<double>(highest(dtype)));
  }
};

// intervals.cpp
Interval interval_of(const View& view, ValueId id);
/// The interval of a node's output if nothing wrapped around, so it may be wider than the output's
/// type.
Interval unwrapped_interval(const View& view, const Node& node, size_t output = 0);

// indices.cpp
bool reads_widened_indices(const View& view, const Node& node);
Result in_int32(const View& view, const Node& node, const Limits& limits);
Result count_in_int32(const View& view, const Node& node, const Limits& limits);
Result wrap_negative_indices(const View& view, const Node& node, const Limits& limits);

// top_k.cpp
Result top_k_by_rounds(const View& view, const Node& node, const Limits& limits);

// scatter.cpp
Result scatter_from_segments(const View& view, const Node& node, const Limits& limits);

// selection.cpp
Result non_zero_from_segments(const View& view, const Node& node, const Limits& limits);
Result suppression_line_by_line(const View& view, const Node& node, const Limits& limits);
/// LiteRT's QUANTIZE wraps around beyond int32. So where it reads a Select that fills with a huge
/// number, that number is cut to one which still saturates.
Result mask_within_range(const View& view, const Node& node);
/// Makes each Trim a gather by the result of LiteRT's WHERE, whose size follows the data. This is
/// no rewrite, since a Trim is pinned.
void trim_by_where(Graph& graph);

// trigonometry.cpp
/// For a Unary on float32.
Result trigonometry_from_formula(const View& view, const Node& node);

// types.cpp
Result cast_in_steps(const View& view, const Node& node, const Limits& limits);
Result dequantise_by_channel(const View& view, const Node& node, const Limits& limits);
Result copy_through_int8(const View& view, const Node& node, const Limits& limits);
Result average_stored_bytes(const View& view, const Node& node, const Limits& limits);
Result compute_through_int8(const View& view, const Node& node, const Limits& limits);
Result stored_numbers_as_floats(const View& view, const Node& node, const Limits& limits);
Result real_numbers_as_floats(const View& view, const Node& node, const Limits& limits);
Result dequantise_weights(const View& view, const Node& node, const Limits& limits);

// formulas.cpp
Result power_from_products(const View& view, const Node& node, const Limits& limits);
Result quantised_square(const View& view, const Node& node, const Limits& limits);
Result function_from_formula(const View& view, const Node& node, const Limits& limits);
Result reduce_by_halves(const View& view, const Node& node, const Limits& limits);
Result fully_connected_on_rows(const View& view, const Node& node, const Limits& limits);
Result row_as_column(const View& view, const Node& node, const Limits& limits);
Result activation_apart(const View& view, const Node& node, const Limits& limits);
Result with_fewer_axes(const View& view, const Node& node, const Limits& limits);
Result slice_axis_by_axis(const View& view, const Node& node, const Limits& limits);
Result zero_unused_detections(const View& view, const Node& node, const Limits& limits);

ValueId add_cast(Patch& patch, ValueId x, DType dtype);
/// Compares `x` with a scalar of its type.
ValueId add_comparison(Patch& patch, ops::Compare::Kind kind, ValueId x, double scalar);

}  // namespace tg::legalise
