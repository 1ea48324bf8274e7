// Operators that address elements by computed indices, as Gather and Scatter on flat tensors.
#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/onnx/operators.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/scatter.hpp"

namespace tg::onnx {
namespace {

using namespace ops;
using enum Binary::Kind;
using enum Compare::Kind;

/// int64 indices from 0, for an axis of `extent`. What lies outside stays outside: it becomes one
/// that no tensor has.
ValueId from_start(Builder& builder, ValueId indices, int64_t extent) {
  if (is_float(builder.dtype(indices)))
    bad_input("its indices are {}", describe(builder.type(indices)));
  indices = builder.cast(indices, DType::I64);
  const ValueId is_negative = builder.compare(Less, indices, builder.integer(0));
  indices =
      builder.select(is_negative, builder.plus(indices, static_cast<double>(extent)), indices);
  const ValueId below = builder.compare(Less, indices, builder.integer(0));
  const ValueId outside =
      builder.binary(Or, below, builder.compare(GreaterEqual, indices, builder.integer(extent)));
  return builder.select(outside, builder.integer(kMaxTensorBytes), indices);
}

/// Where in the flattened `shape` each of `indices` points, when it replaces its own place on
/// `axis`.
ValueId element_offsets(Builder& builder, const Shape& shape, int64_t axis, ValueId indices) {
  const Shape extents = builder.shape(indices);
  if (extents.size() != shape.size() || axis >= std::ssize(shape))
    bad_input("its indices {} do not fit {}", list_text(extents), list_text(shape));
  const Shape strides = strides_of(shape);
  ValueId offsets =
      builder.times(from_start(builder, indices, shape[axis]), static_cast<double>(strides[axis]));
  for (int64_t other = 0; other < std::ssize(shape); ++other) {
    if (other == axis || extents[other] == 1) continue;
    expect_range("count of indices", extents[other], 0, shape[other]);
    const ValueId places = builder.iota(extents[other], std::ssize(shape) - 1 - other);
    offsets =
        builder.binary(Add, offsets, builder.times(places, static_cast<double>(strides[other])));
  }
  return offsets;
}

ValueId flattened(Builder& builder, ValueId x) {
  return builder.reshape(x, {builder.type(x).elements()});
}

/// `x` with its first `axes` merged into one.
ValueId as_rows(Builder& builder, ValueId x, int64_t axes) {
  Shape shape = builder.shape(x);
  const int64_t rows = span_count(shape, 0, axes);
  shape.insert(shape.erase(shape.begin(), shape.begin() + axes), rows);
  return builder.reshape(x, shape);
}

/// The last axis of `indices` holds places on the axes of `shape` that follow `batch` shared ones.
/// Gives the rows that they name, and how many axes make up a row's number.
std::pair<ValueId, int64_t> tuple_rows(Builder& builder, const Shape& shape, ValueId indices,
                                       int64_t batch) {
  const Shape extents = builder.shape(indices);
  const int64_t last = std::ssize(extents) - 1;
  expect_range("batch_dims", batch, 0, last);
  expect_range("length of an index", extents[last], 1, std::ssize(shape) - batch);
  if (!std::equal(shape.begin(), shape.begin() + batch, extents.begin()))
    bad_input("its batch axes differ");
  // Gather and Scatter count from the end themselves, which spares a board the arithmetic.
  if (batch == 0 && extents[last] == 1 && !builder.is_constant(indices) &&
      builder.dtype(indices) == DType::I64)
    return {builder.at(indices, last, 0), 1};
  Shape leading(extents.begin(), extents.begin() + batch);
  leading.resize(last, 1);
  ValueId rows = builder.reshape(builder.iota(element_count(leading)), leading);
  for (int64_t i = 0; i < extents[last]; ++i) {
    const ValueId place = from_start(builder, builder.at(indices, last, i), shape[batch + i]);
    rows = builder.binary(Add, place, builder.times(rows, static_cast<double>(shape[batch + i])));
  }
  return {rows, batch + extents[last]};
}

Results gather_elements_operator(Builder& builder, const Call& call) {
  const int64_t axis = normal_axis(call.integer("axis", 0), builder.rank(call.input(0)));
  return {gather_elements(builder, call.input(0), axis, call.input(1))};
}

Results gather_nd(Builder& builder, const Call& call) {
  const ValueId x = call.input(0);
  const std::optional<Padding> padding = builder.padding(call.input(1));
  if (builder.padding(x) || (padding && padding->axis == builder.rank(call.input(1)) - 1)) {
    unsupported("the size of its data or of an index depends on the data");
  }
  const auto [rows, axes] =
      tuple_rows(builder, builder.shape(x), call.input(1), call.integer("batch_dims", 0));
  return {builder.gather(as_rows(builder, x, axes), 0, rows)};
}

Scatter scatter_op(const Call& call) {
  const std::string_view name = call.choice("reduction", {"none", "add", "mul", "min", "max"});
  Scatter op;
  op.kind = name == "add"   ? Scatter::Kind::Add
            : name == "mul" ? Scatter::Kind::Mul
            : name == "min" ? Scatter::Kind::Min
            : name == "max" ? Scatter::Kind::Max
                            : Scatter::Kind::Replace;
  return op;
}

/// For each axis of `shape`, the places whose combinations are `rows`, in their order, if there are
/// such: the indices of an assignment to slices.
std::optional<std::vector<Shape>> as_box(const Shape& rows, const Shape& shape) {
  std::vector<Shape> box(shape.size());
  size_t period = 1;
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    const int64_t stride = stride_of(shape, axis);
    const auto place = [&](size_t i) { return rows[i] / stride % shape[axis]; };
    Shape& places = box[axis];
    for (size_t i = 0; i < rows.size() && (i == 0 || place(i) != places[0]); i += period)
      places.push_back(place(i));
    for (size_t i = 0; i < rows.size(); ++i) {
      if (place(i) != places[i / period % places.size()]) return std::nullopt;
    }
    period *= places.size();
  }
  return period == rows.size() ? std::optional(box) : std::nullopt;
}

/// `x` after the elements in `box`, from `axis` on, have been combined with `updates`.
ValueId assigned(Builder& builder, Scatter::Kind kind, ValueId x, const std::vector<Shape>& box,
                 int64_t axis, ValueId updates) {
  if (axis == std::ssize(box)) {
    updates = builder.reshape(updates, builder.shape(x));
    if (kind == Scatter::Kind::Replace) return updates;
    return builder.binary(kind == Scatter::Kind::Add   ? Add
                          : kind == Scatter::Kind::Mul ? Mul
                          : kind == Scatter::Kind::Min ? Min
                                                       : Max,
                          x, updates);
  }
  const Shape& places = box[axis];
  const int64_t extent = builder.shape(x)[axis];
  const int64_t count = std::ssize(places);
  const int64_t end = places[0] + count;
  if (places != axes_from(places[0], end)) {
    const ValueId old = builder.pick(x, axis, count, [&](int64_t i) { return places[i]; });
    const ValueId both =
        builder.concat({x, assigned(builder, kind, old, box, axis + 1, updates)}, axis);
    std::map<int64_t, int64_t> sources;
    for (int64_t i = 0; i < count; ++i) sources[places[i]] = extent + i;
    return builder.pick(both, axis, extent,
                        [&](int64_t i) { return sources.contains(i) ? sources[i] : i; });
  }
  if (count == extent) return assigned(builder, kind, x, box, axis + 1, updates);
  std::vector<ValueId> parts;
  if (places[0] > 0) parts.push_back(builder.slice(x, axis, 0, places[0]));
  parts.push_back(
      assigned(builder, kind, builder.slice(x, axis, places[0], count), box, axis + 1, updates));
  if (end < extent) parts.push_back(builder.slice(x, axis, end, extent - end));
  return builder.concat(parts, axis);
}

/// Scatters into the rows that the first `axes` of `x` number. Constant rows become slices, gathers
/// and concatenations, which every format has and an NPU can take.
ValueId scatter_rows(Builder& builder, const Scatter& op, ValueId x, int64_t axes, ValueId rows,
                     ValueId updates) {
  const Shape shape = builder.shape(x);
  const Shape outer(shape.begin(), shape.begin() + axes);
  rows = flattened(builder, rows);
  const Shape numbers = builder.is_constant(rows) ? builder.contents(rows).ints() : Shape();
  for (const int64_t row : numbers) {
    if (row >= element_count(outer))
      bad_input("one of its indices lies outside {}", list_text(shape));
  }
  Shape sorted = numbers;
  std::ranges::sort(sorted);
  const bool accumulates =
      op.kind != Scatter::Kind::Replace && std::ranges::adjacent_find(sorted) != sorted.end();
  Shape update_shape(shape.begin() + axes - 1, shape.end());
  update_shape[0] = builder.type(rows).elements();
  if (numbers.empty() || accumulates || builder.padding(x) || builder.padding(updates)) {
    return builder.reshape(
        builder.add(op, {as_rows(builder, x, axes), rows, builder.reshape(updates, update_shape)}),
        shape);
  }
  if (const auto box = as_box(numbers, outer))
    return assigned(builder, op.kind, x, *box, 0, updates);
  return builder.reshape(
      assigned(builder, op.kind, as_rows(builder, x, axes), {numbers}, 0, updates), shape);
}

ValueId scatter_along(Builder& builder, const Scatter& op, ValueId x, int64_t axis, ValueId indices,
                      ValueId updates) {
  const Shape shape = builder.shape(x);
  return scatter_rows(builder, op, x, std::ssize(shape),
                      element_offsets(builder, shape, axis, indices), updates);
}

Results scatter_elements(Builder& builder, const Call& call) {
  const int64_t axis = normal_axis(call.integer("axis", 0), builder.rank(call.input(0)));
  return {
      scatter_along(builder, scatter_op(call), call.input(0), axis, call.input(1), call.input(2))};
}

Results scatter_nd(Builder& builder, const Call& call) {
  const Shape shape = builder.shape(call.input(0));
  const auto [rows, axes] = tuple_rows(builder, shape, call.input(1), 0);
  return {scatter_rows(builder, scatter_op(call), call.input(0), axes, rows, call.input(2))};
}

/// A vector shaped to broadcast along `axis` of a tensor of `rank`.
ValueId along(Builder& builder, ValueId vector, int64_t axis, int64_t rank) {
  Shape shape(rank - axis, 1);
  shape[0] = builder.type(vector).elements();
  return builder.reshape(vector, shape);
}

Results tensor_scatter(Builder& builder, const Call& call) {
  const ValueId cache = call.input(0);
  const int rank = builder.rank(cache);
  expect_rank("update", builder.type(call.input(1)), rank);
  const Shape shape = builder.shape(call.input(1));
  const int64_t axis = normal_axis(call.integer("axis", -2), rank);
  ValueId places = builder.iota(shape[axis], rank - 1 - axis);
  if (call.has_input(2))
    places = builder.binary(Add, places, along(builder, call.input(2), 0, rank));
  if (call.choice("mode", {"linear", "circular"}) == "circular")
    places = builder.binary(Mod, places, builder.integer(builder.shape(cache)[axis]));
  return {scatter_along(builder, Scatter{}, cache, axis, builder.broadcast(places, shape),
                        call.input(1))};
}

Results reverse_sequence(Builder& builder, const Call& call) {
  const ValueId x = call.input(0);
  const int rank = builder.rank(x);
  const int64_t time_axis = normal_axis(call.integer("time_axis", 0), rank);
  const ValueId lengths =
      along(builder, call.input(1), normal_axis(call.integer("batch_axis", 1), rank), rank);
  const ValueId times = builder.iota(builder.shape(x)[time_axis], rank - 1 - time_axis);
  const ValueId mirrored = builder.binary(Sub, builder.plus(lengths, -1), times);
  const ValueId sources = builder.select(builder.compare(Less, times, lengths), mirrored, times);
  return {gather_elements(builder, x, time_axis, builder.broadcast(sources, builder.shape(x)))};
}

Results one_hot(Builder& builder, const Call& call) {
  const double depth = std::trunc(call.number(1, "depth"));
  if (!(depth >= 1 && depth <= kMaxAttribute)) bad_input("its depth is {}", depth);
  const int rank = builder.rank(call.input(0));
  const int64_t axis = normal_axis(call.integer("axis", -1), rank + 1);
  const auto classes = static_cast<int64_t>(depth);
  const ValueId indices = builder.unsqueeze(
      from_start(builder, builder.cast(call.input(0), DType::I64), classes), axis);
  const ValueId is_hot = builder.compare(Equal, indices, builder.iota(classes, rank - axis));
  const ValueId hot = builder.at(call.input(2), 0, 1);
  return {builder.select(is_hot, hot, builder.at(call.input(2), 0, 0))};
}

Results trilu(Builder& builder, const Call& call) {
  const ValueId x = call.input(0);
  const Shape shape = builder.shape(x);
  const ValueId rows = builder.iota(shape[normal_axis(-2, builder.rank(x))], 1);
  const ValueId diagonals = builder.binary(Sub, builder.iota(shape.back()), rows);
  const ValueId first = call.has_input(1) ? builder.reshape(call.input(1), {}) : builder.integer(0);
  const ValueId stays =
      builder.compare(call.flag("upper", true) ? GreaterEqual : LessEqual, diagonals, first);
  return {builder.select(stays, x, builder.scalar(0, x))};
}

constexpr Operator kIndexingOperators[] = {
    {"GatherElements", gather_elements_operator, 2, "axis"},
    {"GatherND", gather_nd, 2, "batch_dims"},
    {"Scatter", scatter_elements, 3, "axis"},
    {"ScatterElements", scatter_elements, 3, "axis reduction"},
    {"ScatterND", scatter_nd, 3, "reduction"},
    {"TensorScatter", tensor_scatter, 3, "axis mode"},
    {"ReverseSequence", reverse_sequence, 2, "batch_axis time_axis"},
    {"OneHot", one_hot, 3, "axis"},
    {"Trilu", trilu, 2, "upper"},
};

}  // namespace

ValueId gather_elements(Builder& builder, ValueId x, int64_t axis, ValueId indices) {
  const ValueId offsets = element_offsets(builder, builder.shape(x), axis, indices);
  return builder.gather(flattened(builder, x), 0, offsets);
}

std::span<const Operator> indexing_operators() { return kIndexingOperators; }

}  // namespace tg::onnx
