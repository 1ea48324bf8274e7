// Operators that only move elements.
#include <algorithm>

#include "base/error.hpp"
#include "base/math.hpp"
#include "base/text.hpp"
#include "formats/onnx/operators.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/slice.hpp"

namespace tg::onnx {
namespace {

using namespace ops;

std::vector<int64_t> required_list(const Call& call, std::string_view name, size_t index) {
  return call.has(name) ? call.integers(name) : call.constant_ints(index, name);
}

Results reshape(Builder& builder, const Call& call) {
  const TensorType input = builder.type(call.input(0));
  const std::optional<Padding> padding = builder.padding(call.input(0));
  auto [shape, counted] = builder.extents(call.input(1), "shape");
  if (counted && (!padding || std::count(shape.begin(), shape.end(), -1) > 0)) {
    unsupported("its shape must be constant, not come from the data");
  }
  if (counted) shape[counted->axis] = -1;
  int64_t varying = std::find(shape.begin(), shape.end(), -1) - shape.begin();
  if (padding && padding->axis < std::ssize(shape) && shape[padding->axis] == 0)
    varying = padding->axis;
  expect_range("rank", std::ssize(shape), 0, kMaxRank);
  for (size_t axis = 0; axis < std::min(shape.size(), input.shape.size()); ++axis) {
    if (shape[axis] == 0 && !call.flag("allowzero")) shape[axis] = input.shape[axis];
  }
  if (const auto open = std::find(shape.begin(), shape.end(), -1); open != shape.end()) {
    *open = 1;
    *open = input.elements() / std::max<int64_t>(element_count(shape), 1);
  }
  const ValueId result = builder.reshape(call.input(0), shape);
  if (padding && builder.padding(result)->axis != varying)
    unsupported("it moves an axis whose size depends on the data");
  return {result};
}

Results flatten(Builder& builder, const Call& call) {
  const Shape shape = builder.shape(call.input(0));
  int64_t axis = call.integer("axis", 1);
  if (axis != std::ssize(shape)) axis = normal_axis(axis, std::ssize(shape));
  const std::span extents(shape);
  return {builder.reshape(
      call.input(0), {element_count(extents.first(axis)), element_count(extents.subspan(axis))})};
}

Results squeeze(Builder& builder, const Call& call) {
  const Shape input = builder.shape(call.input(0));
  const Shape axes = normal_axes(call.list("axes", 1).value_or(Shape()), std::ssize(input));
  Shape shape;
  for (int64_t axis = 0; axis < std::ssize(input); ++axis) {
    const bool named = std::find(axes.begin(), axes.end(), axis) != axes.end();
    if (named && input[axis] != 1) bad_input("axis {} of {} is not 1", axis, list_text(input));
    if (axes.empty() ? input[axis] != 1 : !named) shape.push_back(input[axis]);
  }
  return {builder.reshape(call.input(0), shape)};
}

Results unsqueeze(Builder& builder, const Call& call) {
  Shape shape = builder.shape(call.input(0));
  Shape axes = required_list(call, "axes", 1);
  const int64_t rank = std::ssize(shape) + std::ssize(axes);
  expect_range("rank", rank, 0, kMaxRank);
  axes = normal_axes(axes, rank);
  std::sort(axes.begin(), axes.end());
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return {builder.reshape(call.input(0), shape)};
}

Results transpose(Builder& builder, const Call& call) {
  std::vector<int64_t> order = axes_from(0, builder.rank(call.input(0)));
  std::reverse(order.begin(), order.end());
  return {builder.transpose(call.input(0), call.has("perm") ? call.integers("perm") : order)};
}

Results concat(Builder& builder, const Call& call) {
  const int64_t axis = normal_axis(call.integer("axis"), builder.rank(call.input(0)));
  return {builder.concat(call.inputs(), axis)};
}

Results split(Builder& builder, const Call& call) {
  const ValueId x = call.input(0);
  const int64_t axis = normal_axis(call.integer("axis", 0), builder.rank(x));
  const int64_t extent = builder.shape(x)[axis];
  const int64_t count = call.output_count();
  if (builder.padding(x) && builder.padding(x)->axis == axis)
    unsupported("it splits an axis whose size depends on the data");
  const std::optional<Shape> sizes = call.list("split", 1);
  if ((sizes ? std::ssize(*sizes) : call.integer("num_outputs", count)) != count) {
    bad_input("the number of its parts is not that of its {} outputs", count);
  }
  Results parts;
  int64_t start = 0;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t size = sizes ? (*sizes)[i] : std::min(ceil_div(extent, count), extent - start);
    parts.push_back(builder.slice(x, axis, start, size));
    start += size;
  }
  if (start != extent) bad_input("its parts cover {} of {} elements", start, extent);
  return parts;
}

Slice whole_slice(const Shape& shape) {
  Slice op;
  op.start.assign(shape.size(), 0);
  op.size = shape;
  op.step.assign(shape.size(), 1);
  return op;
}

Results slice(Builder& builder, const Call& call) {
  const Shape shape = builder.shape(call.input(0));
  const Shape starts = required_list(call, "starts", 1);
  const Shape ends = required_list(call, "ends", 2);
  const Shape axes = normal_axes(call.list("axes", 3).value_or(axes_from(0, std::ssize(starts))),
                                 std::ssize(shape));
  const Shape steps = call.list("steps", 4).value_or(Shape(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != axes.size()) {
    bad_input("its starts, ends, axes and steps differ in length");
  }
  Slice op = whole_slice(shape);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t extent = shape[axes[i]];
    const int64_t step = std::clamp(steps[i], -kMaxTensorBytes, kMaxTensorBytes);
    if (step == 0) bad_input("its step is 0");
    const std::optional<Padding> padding = builder.padding(call.input(0));
    if (padding && padding->axis == axes[i] && (starts[i] < 0 || ends[i] < 0)) {
      unsupported("it counts from the end of an axis whose size depends on the data");
    }
    const auto place = [&](int64_t index, int64_t least) {
      const int64_t most = step > 0 ? extent : extent - 1;
      return std::min(std::max(index < 0 ? index + extent : index, least), most);
    };
    const int64_t start = place(starts[i], 0);
    const int64_t distance = step > 0 ? place(ends[i], 0) - start : start - place(ends[i], -1);
    op.size[axes[i]] = ceil_div(std::max<int64_t>(distance, 0), std::abs(step));
    op.start[axes[i]] = distance > 0 ? start : 0;
    op.step[axes[i]] = op.size[axes[i]] > 1 ? step : 1;
  }
  return {builder.add(op, {call.input(0)})};
}

/// The Pad's second operand, or nothing for zero.
std::optional<ValueId> padding_value(Builder& builder, const Call& call) {
  const ValueId value =
      call.has_input(2) ? call.input(2) : builder.scalar(call.real("value", 0), call.input(0));
  if (!builder.is_constant(value)) return value;
  const std::vector<double> numbers = builder.contents(value).doubles();
  return numbers.empty() || numbers == std::vector{0.0} ? std::nullopt : std::optional(value);
}

ValueId wrap_around(Builder& builder, ValueId x, const Pad& pad) {
  for (int axis = 0; axis < builder.rank(x); ++axis) {
    const int64_t extent = builder.shape(x)[axis];
    const int64_t added = pad.before[axis] + pad.after[axis];
    if (added == 0) continue;
    if (extent == 0) bad_input("it wraps around an empty axis");
    const int64_t first = extent - pad.before[axis] % extent;
    x = builder.pick(x, axis, extent + added, [&](int64_t i) { return (first + i) % extent; });
  }
  return x;
}

Results pad(Builder& builder, const Call& call) {
  ValueId x = call.input(0);
  const int rank = builder.rank(x);
  const std::string_view mode = call.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Shape pads = required_list(call, "pads", 1);
  const Shape axes = normal_axes(call.list("axes", 3).value_or(axes_from(0, rank)), rank);
  if (pads.size() != 2 * axes.size()) {
    bad_input("it has {} pads for {} axes", pads.size(), axes.size());
  }
  for (const int64_t each : pads) expect_range("padding", each, -kMaxAttribute, kMaxAttribute);
  Pad op;
  op.before = op.after = Shape(rank);
  Slice crop = whole_slice(builder.shape(x));  // Negative pads remove elements.
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = axes[i];
    op.before[axis] = std::max<int64_t>(pads[i], 0);
    op.after[axis] = std::max<int64_t>(pads[axes.size() + i], 0);
    crop.start[axis] = op.before[axis] - pads[i];
    crop.size[axis] -= crop.start[axis] + op.after[axis] - pads[axes.size() + i];
  }
  if (crop.size != builder.shape(x)) x = builder.add(crop, {x});
  if (mode == "wrap") return {wrap_around(builder, x, op)};
  if (mode != "constant") {
    op.mode = mode == "edge" ? Pad::Mode::Edge : Pad::Mode::Reflect;
  } else if (const std::optional<ValueId> value = padding_value(builder, call)) {
    return {builder.add(op, {x, *value})};
  }
  return {builder.add(op, {x})};
}

Results gather(Builder& builder, const Call& call) {
  const int64_t axis = normal_axis(call.integer("axis", 0), builder.rank(call.input(0)));
  return {builder.gather(call.input(0), axis, call.input(1))};
}

Results expand(Builder& builder, const Call& call) {
  const ValueId x = call.input(0);
  auto [shape, padding] = builder.extents(call.input(1), "shape");
  const std::optional<Padding> own = builder.padding(x);
  const int64_t rank = std::max<int64_t>(builder.rank(x), std::ssize(shape));
  expect_range("rank", rank, 0, kMaxRank);
  if (padding) padding->axis += rank - std::ssize(shape);
  shape.insert(shape.begin(), rank - std::ssize(shape), 1);
  if (own) {
    const int64_t axis = own->axis + rank - builder.rank(x);
    if (padding ? padding->axis != axis || padding->count != own->count : shape[axis] != 1) {
      unsupported("it expands an axis whose size depends on the data");
    }
    shape[axis] = 1;
    return {builder.broadcast(x, shape)};
  }
  return {builder.padded(builder.broadcast(x, shape), padding)};
}

Results center_crop_pad(Builder& builder, const Call& call) {
  ValueId x = call.input(0);
  const int rank = builder.rank(x);
  const Shape axes =
      normal_axes(call.has("axes") ? call.integers("axes") : axes_from(0, rank), rank);
  const Shape sizes = call.constant_ints(1, "shape");
  if (sizes.size() != axes.size())
    bad_input("it has {} sizes for {} axes", sizes.size(), axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    expect_range("size", sizes[i], 0, kMaxAttribute);
    const int64_t more = sizes[i] - builder.shape(x)[axes[i]];
    x = more < 0 ? builder.slice(x, axes[i], -more / 2, sizes[i])
                 : builder.pad(x, axes[i], more / 2, more - more / 2);
  }
  return {x};
}

Results tile(Builder& builder, const Call& call) {
  ValueId x = call.input(0);
  const Shape repeats = call.constant_ints(1, "repeats");
  expect_per_axis("list of repeats", repeats, builder.type(x));
  for (int axis = 0; axis < builder.rank(x); ++axis) {
    expect_range("count of repeats", repeats[axis], 0, kMaxAttribute);
    if (repeats[axis] == 1) continue;
    const int64_t extent = builder.shape(x)[axis];
    x = builder.pick(x, axis, extent * repeats[axis], [&](int64_t i) { return i % extent; });
  }
  return {x};
}

int64_t block_size(const Builder& builder, const Call& call) {
  expect_rank("input", builder.type(call.input(0)), 4);
  expect_range("block size", call.integer("blocksize"), 1, 1 << 15);
  return call.integer("blocksize");
}

// The next two operators work channels last, so that their outer transposes cancel with their
// neighbours'.
Results depth_to_space(Builder& builder, const Call& call) {
  const int64_t block = block_size(builder, call);
  ValueId x = to_channels_last(builder, call.input(0));
  const Shape in = builder.shape(x);
  const int64_t depth = in[3] / (block * block);
  if (call.choice("mode", {"DCR", "CRD"}) == "DCR") {
    x = builder.reshape(x, {in[0] * in[1], in[2], block, block * depth});
    x = builder.transpose(x, {0, 2, 1, 3});
  } else {
    x = builder.reshape(x, {in[0] * in[1], in[2], depth, block, block});
    x = builder.transpose(x, {0, 3, 1, 4, 2});
  }
  x = builder.reshape(x, {in[0], in[1] * block, in[2] * block, depth});
  return {to_channels_first(builder, x, 4)};
}

Results space_to_depth(Builder& builder, const Call& call) {
  const int64_t block = block_size(builder, call);
  ValueId x = to_channels_last(builder, call.input(0));
  const Shape in = builder.shape(x);
  x = builder.reshape(x, {in[0] * (in[1] / block), block, in[2] / block, block * in[3]});
  x = builder.transpose(x, {0, 2, 1, 3});
  x = builder.reshape(x, {in[0], in[1] / block, in[2] / block, block * block * in[3]});
  return {to_channels_first(builder, x, 4)};
}

constexpr Operator kMovementOperators[] = {
    {"Reshape", reshape, 2, "allowzero"},
    {"Flatten", flatten, 1, "axis"},
    {"Squeeze", squeeze, 2, "axes"},
    {"Unsqueeze", unsqueeze, 2, "axes"},
    {"Transpose", transpose, 1, "perm"},
    {"Concat", concat, kAnyCount, "axis"},
    {"Split", split, 2, "axis num_outputs split"},
    {"Slice", slice, 5, "axes ends starts"},
    {"Pad", pad, 4, "mode pads value"},
    {"Gather", gather, 2, "axis"},
    {"Expand", expand, 2},
    {"CenterCropPad", center_crop_pad, 2, "axes"},
    {"Tile", tile, 2},
    {"DepthToSpace", depth_to_space, 1, "blocksize mode"},
    {"SpaceToDepth", space_to_depth, 1, "blocksize"},
};

}  // namespace

std::span<const Operator> movement_operators() { return kMovementOperators; }

}  // namespace tg::onnx
