#include <algorithm>

#include "formats/tosa/call.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/resize.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/scatter.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/transpose.hpp"

namespace tg::tosa {
namespace {

using Grid = ops::Resize::Grid;

Imported identity(const Call& call) { return call.imported(0).value; }

Imported reshape(const Call& call) {
  call.shape(1);
  return call.builder.reshape(call.imported(0).value, call.result().shape);
}

Imported transpose(const Call& call) {
  const ValueId x = call.imported(0).value;
  ops::Transpose op;
  op.order = list_of(call.attributes<fb::Permutation>().order(), call.builder.rank(x), "order");
  return call.builder.add(op, {x});
}

Imported concat(const Call& call) {
  std::vector parts{call.x()};
  while (parts.size() < call.count()) parts.push_back(call.like(parts.size(), parts[0]));
  return call.builder.concat(parts, call.axis());
}

Imported pad(const Call& call) {
  Builder& b = call.builder;
  const ValueId x = call.x();
  const TensorType type = b.type(x);
  const Shape amounts = call.shape(1, 2 * type.shape.size());
  ops::Pad op;
  for (size_t i = 0; i < amounts.size(); ++i)
    (i % 2 == 0 ? op.before : op.after).push_back(amounts[i]);
  const ValueId fill = b.reshape(call.like(2, x), {});
  // A convolution can absorb padding of real zeros.
  const double zero = type.quant ? type.quant->zero_point() : 0;
  if (b.is_constant(fill) && b.contents(fill).doubles()[0] == zero) return b.add(op, {x});
  return b.add(op, {x, fill});
}

Imported reverse(const Call& call) {
  const int64_t extent = call.builder.shape(call.x())[call.axis()];
  return call.builder.slice(call.x(), call.axis(), extent - 1, extent, -1);
}

Imported slice(const Call& call) {
  const ValueId x = call.x();
  const size_t rank = call.builder.shape(x).size();
  ops::Slice op;
  op.start = call.shape(1, rank);
  op.size = call.shape(2, rank);
  op.step.assign(rank, 1);
  return call.builder.add(op, {x});
}

Imported tile(const Call& call) {
  Builder& b = call.builder;
  ValueId x = call.x();
  const Shape shape = b.shape(x);
  const Shape repeats = call.shape(1, shape.size());
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (repeats[axis] == 1) continue;
    x = b.pick(x, axis, element_count(std::array{shape[axis], repeats[axis]}),
               [&](int64_t i) { return i % shape[axis]; });
  }
  return x;
}

/// The values [N, K, C] as one list of rows, and the indices [N, W] into that.
std::pair<ValueId, ValueId> as_rows(const Call& call) {
  Builder& b = call.builder;
  ops::expect_rank("input", b.type(call.x()), 3);
  ops::expect_rank("indices", b.type(call.x(1)), 2);
  const Shape shape = b.shape(call.x());
  ValueId indices = call.plain(1);
  if (b.shape(indices)[0] != shape[0]) bad_input("its indices have another batch than its input");
  if (shape[0] > 1) {
    const auto first_row = [&](int64_t i) { return static_cast<double>(i * shape[1]); };
    indices =
        b.binary(ops::Binary::Kind::Add, indices, b.table({DType::I32, {shape[0], 1}}, first_row));
  }
  return {b.reshape(call.x(), {shape[0] * shape[1], shape[2]}), indices};
}

Imported gather(const Call& call) {
  const auto [rows, indices] = as_rows(call);
  return call.builder.gather(rows, 0, indices);
}

Imported scatter(const Call& call) {
  Builder& b = call.builder;
  const auto [rows, indices] = as_rows(call);
  const int64_t count = b.type(indices).elements();
  const ValueId updates = b.reshape(call.like(2, rows), {count, b.shape(rows)[1]});
  return b.reshape(b.add(ops::Scatter(), {rows, b.reshape(indices, {count}), updates}),
                   b.shape(call.x()));
}

/// Output i lies at (i * denominator + offset) / numerator of the input.
struct ResizedAxis {
  int64_t axis, inputs, outputs, numerator, denominator, offset;

  int64_t scaled(int64_t i) const { return i * denominator + offset; }
  /// How far past its earlier neighbour an output lies, in units of 1 / numerator.
  int64_t past(int64_t i) const { return (scaled(i) % numerator + numerator) % numerator; }
  int64_t neighbour(int64_t i, bool is_later) const {
    return std::clamp<int64_t>((scaled(i) - past(i)) / numerator + is_later, 0, inputs - 1);
  }
  int64_t nearest(int64_t i) const { return neighbour(i, 2 * past(i) >= numerator); }

  bool has_grid(Grid grid, bool is_nearest) const {
    if (is_nearest) {
      const WorkVector<int64_t> own = ops::nearest_offsets(grid, inputs, outputs, 1);
      for (int64_t i = 0; i < outputs; ++i) {
        if (own[i] != nearest(i)) return false;
      }
      return true;
    }
    const int64_t corners = grid == Grid::AlignCorners && outputs > 1;
    const int64_t shift = grid == Grid::HalfPixel ? denominator - numerator : 0;
    return denominator * (outputs - corners) == numerator * (inputs - corners) &&
           2 * offset == shift;
  }
};

ValueId interpolated(Builder& b, ValueId x, const ResizedAxis& along) {
  const auto term = [&](bool is_later) {
    TensorType type{b.dtype(x), Shape(4, 1)};
    type.shape[along.axis] = along.outputs;
    const double unit = is_float(type.dtype) ? static_cast<double>(along.numerator) : 1;
    const ValueId weights = b.table(type, [&](int64_t i) {
      return static_cast<double>(is_later ? along.past(i) : along.numerator - along.past(i)) / unit;
    });
    const auto source = [&](int64_t i) { return along.neighbour(i, is_later); };
    return b.binary(ops::Binary::Kind::Mul, b.pick(x, along.axis, along.outputs, source), weights);
  };
  const ValueId earlier = term(false);
  return b.binary(ops::Binary::Kind::Add, earlier, term(true));
}

std::array<ResizedAxis, 2> resized_axes(const Call& call) {
  constexpr int64_t kMostExtent = 16383;
  constexpr int64_t kMostNumerator = 1 << 11;
  const TensorType in = call.builder.type(call.x());
  const TensorType out = call.result();
  ops::expect_rank("input", in, 4);
  ops::expect_rank("output", out, 4);
  const Shape scale = call.shape(1, 4);
  const Shape offset = call.shape(2, 2);
  const auto along = [&](int64_t i) {
    const ResizedAxis one{i + 1,        in.shape[i + 1],  out.shape[i + 1],
                          scale[2 * i], scale[2 * i + 1], offset[i]};
    for (const int64_t extent : {one.inputs, one.outputs})
      ops::expect_range("extent", extent, 1, kMostExtent);
    ops::expect_range("scale's numerator", one.numerator, 1, kMostNumerator);
    ops::expect_range("scale's denominator", one.denominator, 1, 16 * one.numerator);
    return one;
  };
  return {along(0), along(1)};
}

Imported resize(const Call& call) {
  Builder& b = call.builder;
  const fb::Interpolation mode = call.attributes<fb::Resizing>().mode();
  const bool is_nearest = mode == fb::Interpolation::NEAREST;
  if (!is_nearest && mode != fb::Interpolation::BILINEAR) bad_input("its mode is not known");
  const auto [rows, columns] = resized_axes(call);
  ValueId x = call.x();
  for (const Grid grid : {Grid::Asymmetric, Grid::HalfPixel, Grid::AlignCorners}) {
    if (!(is_nearest || call.is_real()) || !rows.has_grid(grid, is_nearest) ||
        !columns.has_grid(grid, is_nearest))
      continue;
    ops::Resize op;
    op.mode = is_nearest ? ops::Resize::Mode::Nearest : ops::Resize::Mode::Linear;
    op.grid = grid;
    op.height = rows.outputs;
    op.width = columns.outputs;
    return b.add(op, {x});
  }
  const TensorType in = b.type(x);
  if (!is_nearest && in.quant)
    x = b.add(ops::Rescale(), {cast_to(b, x, labelled(in))}, call.result().with_shape(in.shape));
  for (const ResizedAxis& along : {rows, columns}) {
    x = is_nearest
            ? b.pick(x, along.axis, along.outputs, [&](int64_t i) { return along.nearest(i); })
            : interpolated(b, x, along);
  }
  return x;
}

}  // namespace

std::span<const Operator> movement_operators() {
  static const Operator kOperators[] = {
      {55, "CONCAT", concat, true},       {56, "PAD", pad, true},
      {57, "RESHAPE", reshape, true},     {58, "REVERSE", reverse, true},
      {59, "SLICE", slice, true},         {60, "TILE", tile, true},
      {61, "TRANSPOSE", transpose, true}, {62, "GATHER", gather, true},
      {63, "SCATTER", scatter, true},     {64, "RESIZE", resize},
      {68, "IDENTITY", identity, true},
  };
  return kOperators;
}

}  // namespace tg::tosa
