// Views, and operators that copy elements to places that are known before the data.
#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "base/math.hpp"
#include "base/text.hpp"
#include "formats/torch/call.hpp"
#include "graph/ops/rules.hpp"

namespace tg::torch {
namespace {

using onnx::axes_from;
using onnx::normal_axis;

Shape shape_of_x(const Call& call) { return call.builder.shape(call.x()); }

/// An axis of the first argument, which must have one.
int64_t real_axis(const Call& call, const char* name, std::optional<int64_t> fallback = {}) {
  return normal_axis(call.integer(name, fallback), call.builder.rank(call.x()));
}

/// The second argument: a list of sizes, or a tensor that has them.
Shape wanted_shape(const Call& call) {
  const std::string_view name = call.name_at(1);
  return call.is_tensor(name) ? call.builder.shape(call.tensor(name)) : call.integers(name);
}

/// One size may be -1.
Results reshaped(const Call& call, const Shape& shape) {
  return call.onnx("Reshape", {call.x(), call.builder.integers(shape)},
                   {{"allowzero", int64_t{1}}});
}

Results view(const Call& call) {
  if (call.overload == "dtype") unsupported("it reads the bits as another type");
  return reshaped(call, wanted_shape(call));
}

Results flatten(const Call& call) {
  Shape shape = shape_of_x(call);
  if (shape.empty()) shape = {1};
  const int64_t first = call.axis("start_dim", 0);
  const int64_t last = call.axis("end_dim", -1);
  shape[first] = onnx::span_count(shape, first, last + 1);
  if (last > first) shape.erase(shape.begin() + first + 1, shape.begin() + last + 1);
  return reshaped(call, shape);
}

Results unflatten(const Call& call) {
  Shape shape = shape_of_x(call);
  const Shape sizes = call.integers("sizes");
  shape.insert(shape.erase(shape.begin() + real_axis(call, "dim")), sizes.begin(), sizes.end());
  return reshaped(call, shape);
}

Results squeeze(const Call& call) {
  const Shape shape = shape_of_x(call);
  const int64_t rank = std::ssize(shape);
  const Shape axes = call.has("dim")
                         ? onnx::normal_axes(call.integers("dim"), std::max<int64_t>(rank, 1))
                         : axes_from(0, rank);
  Shape kept;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (shape[axis] != 1 || std::ranges::count(axes, axis) == 0) kept.push_back(shape[axis]);
  }
  return reshaped(call, kept);
}

Results unsqueeze(const Call& call) {
  const int64_t axis = normal_axis(call.integer("dim"), call.builder.rank(call.x()) + 1);
  return {call.builder.unsqueeze(call.x(), axis)};
}

Results permute(const Call& call) {
  const int rank = call.builder.rank(call.x());
  return {call.builder.transpose(call.x(), onnx::normal_axes(call.integers("dims"), rank))};
}

/// Without arguments, it exchanges the last two axes.
Results transpose(const Call& call) {
  Shape order = axes_from(0, call.builder.rank(call.x()));
  const int64_t one = call.integer("dim0", call.integer("axis0", -1));
  const int64_t other = call.integer("dim1", call.integer("axis1", -2));
  if (order.size() < 2) return {call.x()};
  std::swap(order[normal_axis(one, std::ssize(order))],
            order[normal_axis(other, std::ssize(order))]);
  return {call.builder.transpose(call.x(), order)};
}

Results movedim(const Call& call) {
  const int rank = call.builder.rank(call.x());
  const Shape sources = onnx::normal_axes(call.integers("source"), rank);
  const Shape places = onnx::normal_axes(call.integers("destination"), rank);
  if (sources.size() != places.size()) bad_input("it has more sources than places, or fewer");
  Shape order(rank, -1);
  for (size_t i = 0; i < sources.size(); ++i) order[places[i]] = sources[i];
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (std::ranges::count(sources, axis) == 0) *std::ranges::find(order, -1) = axis;
  }
  return {call.builder.transpose(call.x(), order)};
}

Results expand(const Call& call) {
  call.ignore({"implicit"});
  Shape shape = wanted_shape(call);
  std::ranges::replace(shape, -1, 1);
  return {call.builder.broadcast(call.x(), shape)};
}

Results repeat(const Call& call) {
  Shape shape = shape_of_x(call);
  Shape counts = call.integers(call.name_at(1));
  const size_t rank = std::max(shape.size(), counts.size());
  shape.insert(shape.begin(), rank - shape.size(), 1);
  counts.insert(counts.begin(), rank - counts.size(), 1);
  return call.onnx("Tile", {call.builder.reshape(call.x(), shape), call.builder.integers(counts)});
}

/// Without an axis, an operator works on all elements in a row.
std::pair<ValueId, int64_t> along_axis_or_flat(const Call& call) {
  if (call.has("dim")) return {call.x(), real_axis(call, "dim")};
  return {call.builder.reshape(call.x(), {call.builder.type(call.x()).elements()}), 0};
}

Results repeat_interleave(const Call& call) {
  call.ignore({"output_size"});
  if (call.is_tensor("repeats")) unsupported("its counts are a tensor");
  const int64_t count = call.integer("repeats");
  ops::expect_range("count", count, 0, kMaxTensorBytes);
  const auto [x, axis] = along_axis_or_flat(call);
  return {call.builder.pick(x, axis, call.builder.shape(x)[axis] * count,
                            [&](int64_t i) { return i / count; })};
}

/// Python's slice of x, by the call's arguments.
ValueId sliced(const Call& call, ValueId x) {
  Builder& builder = call.builder;
  return call.onnx_value("Slice", {x, builder.integers({call.integer("start", 0)}),
                                   builder.integers({call.integer("end", INT64_MAX)}),
                                   builder.integers({call.integer("dim", 0)}),
                                   builder.integers({call.integer("step", 1)})});
}

ValueId selected(const Call& call, ValueId x) {
  const int64_t axis = real_axis(call, "dim");
  const int64_t extent = call.builder.shape(x)[axis];
  const int64_t index = call.integer("index");
  ops::expect_range("index", index, -extent, extent - 1);
  return call.builder.at(x, axis, index < 0 ? index + extent : index);
}

template <ValueId (*kPart)(const Call&, ValueId)>
Results part(const Call& call) {
  return {kPart(call, call.x())};
}

template <ValueId (*kPart)(const Call&, ValueId)>
Results with_part_replaced(const Call& call) {
  const ValueId positions = kPart(call, positions_in(call.builder, shape_of_x(call)));
  return {overwritten(call.builder, call.x(), positions, call.operand("src"))};
}

Results narrow(const Call& call) {
  const int64_t axis = real_axis(call, "dim");
  const int64_t start = call.integer("start");
  return {call.builder.slice(call.x(), axis, start < 0 ? start + shape_of_x(call)[axis] : start,
                             call.integer("length"))};
}

Results split(const Call& call) {
  const int64_t axis = real_axis(call, "dim", 0);
  const int64_t extent = shape_of_x(call)[axis];
  Shape sizes = call.integers(call.name_at(1));
  if (call.name_at(1) != "split_sizes" && sizes.size() == 1) {
    ops::expect_range("size or count", sizes[0], 1, kMaxTensorBytes);
    const int64_t size =
        call.has("chunks") ? std::max<int64_t>(ceil_div(extent, sizes[0]), 1) : sizes[0];
    call.builder.import().spend(extent / size);
    sizes.assign(extent / size, size);
    if (extent % size != 0 || extent == 0) sizes.push_back(extent % size);
  }
  Results parts;
  int64_t start = 0;
  for (const int64_t size : sizes)
    parts.push_back(call.builder.slice(call.x(), axis, std::exchange(start, start + size), size));
  return parts;
}

Results unbind(const Call& call) {
  const int64_t axis = real_axis(call, "dim", 0);
  Results parts;
  for (int64_t i = 0; i < shape_of_x(call)[axis]; ++i)
    parts.push_back(call.builder.at(call.x(), axis, i));
  return parts;
}

Results cat(const Call& call) {
  Builder& builder = call.builder;
  const bool stacks = call.type == "aten.stack";
  Results parts = call.tensors("tensors");
  const ValueId first = parts[0];
  // An empty vector joins anything.
  if (!stacks) std::erase_if(parts, [&](ValueId id) { return builder.shape(id) == Shape{0}; });
  if (parts.empty()) parts = {first};
  const int64_t axis = normal_axis(call.integer("dim", 0), builder.rank(parts[0]) + stacks);
  for (ValueId& id : parts) {
    id = builder.cast(id, call.result_dtype());
    if (stacks) id = builder.unsqueeze(id, axis);
  }
  return {builder.concat(parts, axis)};
}

Results pad(const Call& call) {
  static const std::map<std::string, std::string_view> kModes = {{"constant", "constant"},
                                                                 {"reflect", "reflect"},
                                                                 {"replicate", "edge"},
                                                                 {"circular", "wrap"}};
  const std::string mode = call.type.starts_with("aten.reflection") ? "reflect"
                           : call.type.starts_with("aten.replication")
                               ? "replicate"
                               : call.text("mode", "constant");
  if (!kModes.contains(mode)) unsupported("its mode {} is not supported", quote(mode));
  // PyTorch lists both sides of each axis, from the last axis on.
  const Shape sides = call.integers(call.name_at(1));
  const size_t rank = call.builder.rank(call.x());
  if (sides.size() > 2 * rank) bad_input("it pads more axes than its input has");
  Shape pads(2 * rank);
  for (size_t i = 0; i < sides.size(); ++i) pads[rank - 1 - i / 2 + i % 2 * rank] = sides[i];
  onnx::Operands inputs{call.x(), call.builder.integers(pads)};
  if (call.real("value", 0) != 0) inputs.push_back(call.operand("value"));
  return call.onnx("Pad", inputs, {{"mode", kModes.at(mode)}});
}

Results roll(const Call& call) {
  Builder& builder = call.builder;
  const Shape shifts = call.integers("shifts");
  Shape axes = call.integers("dims");
  ValueId x = call.x();
  if (axes.empty()) {
    x = builder.reshape(x, {builder.type(x).elements()});
    axes = {0};
  }
  if (axes.size() != shifts.size()) bad_input("it has more shifts than axes, or fewer");
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = normal_axis(axes[i], builder.rank(x));
    const int64_t extent = builder.shape(x)[axis];
    const int64_t moved = extent == 0 ? 0 : (shifts[i] % extent + extent) % extent;
    if (moved == 0) continue;
    const ValueId end = builder.slice(x, axis, extent - moved, moved);
    x = builder.concat({end, builder.slice(x, axis, 0, extent - moved)}, axis);
  }
  return {builder.reshape(x, shape_of_x(call))};
}

Results flip(const Call& call) {
  ValueId x = call.x();
  for (const int64_t axis : onnx::normal_axes(call.integers("dims"), call.builder.rank(x))) {
    const int64_t extent = call.builder.shape(x)[axis];
    x = call.builder.slice(x, axis, extent - 1, extent, -1);
  }
  return {x};
}

/// Sees the input as `parts`, reorders those, and gives the result the shape `result`.
Results regrouped(const Call& call, const Shape& parts, Shape order, const Shape& result) {
  Builder& builder = call.builder;
  return {builder.reshape(builder.transpose(reshaped(call, parts)[0], std::move(order)), result)};
}

Results pixel_shuffle(const Call& call) {
  Shape shape = shape_of_x(call);
  const int64_t factor = call.integer(call.name_at(1));
  ops::expect_range("factor", factor, 1, 1 << 15);
  const int64_t first = normal_axis(-3, std::ssize(shape));
  const int64_t images = onnx::span_count(shape, 0, first);
  const int64_t height = shape[first + 1];
  const int64_t width = shape[first + 2];
  shape.resize(first + 1);
  if (call.type == "aten.pixel_shuffle") {
    shape[first] /= factor * factor;
    shape.insert(shape.end(), {height * factor, width * factor});
    return regrouped(call, {images, shape[first], factor, factor, height, width},
                     {0, 1, 4, 2, 5, 3}, shape);
  }
  const int64_t channels = std::exchange(shape[first], shape[first] * factor * factor);
  shape.insert(shape.end(), {height / factor, width / factor});
  return regrouped(call, {images, channels, height / factor, factor, width / factor, factor},
                   {0, 1, 3, 5, 2, 4}, shape);
}

Results channel_shuffle(const Call& call) {
  const Shape shape = shape_of_x(call);
  const int64_t places = onnx::span_count(shape, 2);
  return regrouped(call, {shape[0], call.integer("groups"), -1, places}, {0, 2, 1, 3}, shape);
}

Results unfold(const Call& call) {
  Builder& builder = call.builder;
  const int64_t axis = real_axis(call, "dimension");
  const int64_t size = call.integer("size");
  const int64_t step = call.integer("step");
  const int64_t extent = shape_of_x(call)[axis];
  ops::expect_range("size", size, 1, extent);
  ops::expect_range("step", step, 1, kMaxTensorBytes);
  const ValueId indices =
      builder.table({DType::I32, {(extent - size) / step + 1, size}}, [&](int64_t i) {
        const int64_t index = i / size * step + i % size;
        return static_cast<double>(index);
      });
  const ValueId windows = builder.gather(call.x(), axis, indices);
  return {builder.move_axis(windows, axis + 1, builder.rank(windows) - 1)};
}

Results meshgrid(const Call& call) {
  Results grids = call.tensors("tensors");
  if (grids.size() > kMaxRank) bad_input("it has more than {} axes", kMaxRank);
  Shape axes = axes_from(0, std::ssize(grids));
  if (call.text("indexing") == "xy" && axes.size() > 1) std::swap(axes[0], axes[1]);
  Shape shape(grids.size());
  for (size_t i = 0; i < grids.size(); ++i) shape[axes[i]] = call.builder.type(grids[i]).elements();
  for (size_t i = 0; i < grids.size(); ++i) {
    Shape own(grids.size(), 1);
    own[axes[i]] = shape[axes[i]];
    grids[i] = call.builder.broadcast(call.builder.reshape(grids[i], own), shape);
  }
  return grids;
}

constexpr Operator kAtenMovement[] = {
    {"view view_as _unsafe_view", view, Aliasing::View},
    {"reshape reshape_as", view, Aliasing::ViewIfPossible},
    {"flatten", flatten, Aliasing::ViewIfPossible},
    {"unflatten", unflatten, Aliasing::View},
    {"squeeze", squeeze, Aliasing::View},
    {"unsqueeze", unsqueeze, Aliasing::View},
    {"permute", permute, Aliasing::View},
    {"transpose swapaxes swapdims t mT", transpose, Aliasing::View},
    {"numpy_T", [](const Call& c) { return c.onnx("Transpose", {c.x()}); }, Aliasing::View},
    {"movedim moveaxis", movedim, Aliasing::View},
    {"expand expand_as broadcast_to", expand, Aliasing::View},
    {"slice", part<sliced>, Aliasing::View},
    {"select", part<selected>, Aliasing::View},
    {"narrow", narrow, Aliasing::View},
    {"split split_with_sizes chunk unsafe_split unsafe_chunk", split, Aliasing::View},
    {"unbind", unbind, Aliasing::View},
    {"unfold", unfold, Aliasing::View},
    {"slice_scatter", with_part_replaced<sliced>},
    {"select_scatter", with_part_replaced<selected>},
    {"repeat tile", repeat},
    {"repeat_interleave", repeat_interleave},
    {"cat concat concatenate stack", cat},
    {"pad constant_pad_nd reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d",
     pad},
    {"roll", roll},
    {"flip", flip},
    {"pixel_shuffle pixel_unshuffle", pixel_shuffle},
    {"channel_shuffle", channel_shuffle},
    {"meshgrid", meshgrid},
};

}  // namespace

std::span<const Operator> movement_operators() { return kAtenMovement; }

}  // namespace tg::torch
