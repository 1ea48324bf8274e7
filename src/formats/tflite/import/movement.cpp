#include <algorithm>
#include <utility>

#include "base/math.hpp"
#include "base/text.hpp"
#include "formats/tflite/builtins.hpp"
#include "formats/tflite/import/importer.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/compare.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/select.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/transpose.hpp"

namespace tg::tflite {
namespace {

void finish_reshape(Importer& in, ValueId value, Shape shape) {
  ops::Reshape op;
  op.shape = std::move(shape);
  in.finish(op, {value});
}

ops::Slice whole_slice(const Shape& shape) {
  ops::Slice op;
  op.start.assign(shape.size(), 0);
  op.size = shape;
  op.step.assign(shape.size(), 1);
  return op;
}

ops::Transpose transpose_by(std::vector<int64_t> order) {
  ops::Transpose op;
  op.order = std::move(order);
  return op;
}

/// Replaces a -1 in `parts` by `rest(the others)`.
template <class Rest>
void fill_open_entry(Shape& parts, const Rest& rest) {
  const auto open = std::find(parts.begin(), parts.end(), -1);
  if (open == parts.end()) return;
  Shape others = parts;
  others.erase(others.begin() + (open - parts.begin()));
  *open = rest(others);
}

void reshape(Importer& in) {
  const TensorType x = in.input_type(0);
  const auto* options = in.optional_options<fb::ReshapeOptions>();
  Shape shape = in.declared_output().shape;
  if (in.has_input(1) && in.input_type(1).rank() == 1) {
    shape = in.ints(1);
  } else if (options && options->new_shape()) {
    shape = numbers(options->new_shape());
    // Old converters wrote this for a scalar.
    if (shape == Shape{0}) shape.clear();
  }
  const int64_t open_axis = std::ranges::find(shape, -1) - shape.begin();
  fill_open_entry(shape, [&](const Shape& others) {
    return x.elements() / std::max<int64_t>(element_count(others), 1);
  });
  if (in.padding(in.input(0)) &&
      (open_axis == std::ssize(shape) || element_count(shape) != x.elements() ||
       in.padding(in.reshape(in.input(0), shape)).value().axis != open_axis))
    unsupported("it reshapes an axis whose size depends on the data in a way that is not followed");
  finish_reshape(in, in.input(0), shape);
}

void squeeze(Importer& in) {
  const Shape from = in.input_type(0).shape;
  const auto* options = in.optional_options<fb::SqueezeOptions>();
  std::vector<int64_t> axes = numbers(options ? options->squeeze_dims() : nullptr);
  for (int64_t& axis : axes) axis = resolve_axis(axis, std::ssize(from));
  Shape shape;
  for (int64_t axis = 0; axis < std::ssize(from); ++axis) {
    const bool goes =
        axes.empty() ? from[axis] == 1 : std::count(axes.begin(), axes.end(), axis) > 0;
    if (!goes) shape.push_back(from[axis]);
  }
  finish_reshape(in, in.input(0), shape);
}

Shape with_new_axis(Shape shape, int64_t axis) {
  shape.insert(shape.begin() + resolve_axis(axis, std::ssize(shape) + 1), 1);
  return shape;
}

void expand_dims(Importer& in) {
  finish_reshape(in, in.input(0), with_new_axis(in.input_type(0).shape, in.ints(1, 1)[0]));
}

void shape_of(Importer& in) {
  const TensorType x = in.input_type(0);
  ValueId extents = in.constant(Tensor::from_ints({DType::I64, {x.rank()}}, x.shape));
  if (const std::optional<Padding> padding = in.padding(in.input(0))) {
    Shape is_open(x.rank());
    is_open[padding->axis] = 1;
    extents =
        in.add(ops::Select{}, {in.constant(Tensor::from_ints({DType::Bool, {x.rank()}}, is_open)),
                               padding->count, extents});
  }
  in.finish(ops::Cast{}, {extents});
}

void transpose(Importer& in) {
  std::vector<int64_t> order = in.ints(1);
  for (int64_t& axis : order) axis = resolve_axis(axis, in.input_type(0).rank());
  in.finish(transpose_by(order), {in.input(0)});
}

void concatenation(Importer& in) {
  const auto* options = in.optional_options<fb::ConcatenationOptions>();
  if (options && options->activation() != fb::Activation::NONE)
    unsupported("it has a fused activation");
  ops::Concat op;
  op.axis = resolve_axis(options ? options->axis() : 0, in.input_type(0).rank());
  std::vector<ValueId> parts;
  for (size_t i = 0; i < in.input_count(); ++i) parts.push_back(in.input(i));
  in.finish(op, parts);
}

void pack(Importer& in) {
  ops::Concat op;
  op.axis = resolve_axis(in.options<fb::PackOptions>().axis(), in.input_type(0).rank() + 1);
  std::vector<ValueId> parts;
  for (size_t i = 0; i < in.input_count(); ++i) {
    parts.push_back(in.reshape(in.input(i), with_new_axis(in.input_type(i).shape, op.axis)));
  }
  in.finish(op, parts);
}

void unpack(Importer& in) {
  Shape shape = in.input_type(0).shape;
  const int64_t axis = resolve_axis(in.options<fb::UnpackOptions>().axis(), std::ssize(shape));
  const int64_t count = shape[axis];
  ops::Slice op = whole_slice(shape);
  op.size[axis] = 1;
  shape.erase(shape.begin() + axis);
  for (; op.start[axis] < count; ++op.start[axis])
    finish_reshape(in, in.add(op, {in.input(0)}), shape);
}

void finish_split(Importer& in, ValueId value, int64_t axis, const Shape& sizes) {
  ops::Slice op = whole_slice(in.type(value).shape);
  const int64_t extent = op.size[axis];
  for (const int64_t size : sizes) {
    op.size[axis] = size;
    in.finish(op, {value});
    op.start[axis] += size;
  }
  if (op.start[axis] != extent)
    bad_input("its parts {} do not add up to {}", list_text(sizes), extent);
}

void split(Importer& in) {
  const Shape shape = in.input_type(1).shape;
  const int64_t axis = resolve_axis(in.ints(0, 1)[0], std::ssize(shape));
  const auto count = static_cast<int64_t>(in.output_count());
  finish_split(in, in.input(1), axis, Shape(count, shape[axis] / count));
}

void split_v(Importer& in) {
  const Shape shape = in.input_type(0).shape;
  const int64_t axis = resolve_axis(in.ints(2, 1)[0], std::ssize(shape));
  Shape sizes = in.ints(1, in.output_count());
  fill_open_entry(sizes, [&](const Shape& others) {
    int64_t rest = shape[axis];
    for (const int64_t size : others) rest -= size;
    return rest;
  });
  finish_split(in, in.input(0), axis, sizes);
}

/// The start of a vector, up to a length that is computed, as that of a suppression's result is.
void leading_elements(Importer& in) {
  const int64_t extent = in.input_type(0).elements();
  const ValueId asked = in.add(ops::Cast{}, {in.reshape(in.input(2), {})}, {DType::I64});
  const ValueId all = in.scalar(static_cast<double>(extent), DType::I64);
  const ValueId is_open =
      in.add(of_kind<ops::Compare>(ops::Compare::Kind::Less), {asked, in.scalar(0, DType::I64)});
  in.finish_rows(
      in.input(0),
      in.add(ops::Select{}, {is_open, all, in.binary(ops::Binary::Kind::Min, asked, all)}));
}

void slice(Importer& in) {
  const Shape shape = in.input_type(0).shape;
  if (shape.size() == 1 && !in.graph().values[in.input(2)].is_constant() &&
      in.ints(1) == Shape{0} && !in.padding(in.input(0)) && !in.padding(in.input(2)))
    return leading_elements(in);
  ops::Slice op = whole_slice(shape);
  op.start = in.ints(1, shape.size());
  op.size = in.ints(2, shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (op.size[axis] == -1) op.size[axis] = shape[axis] - op.start[axis];
  }
  in.finish(op, {in.input(0)});
}

/// Sets `axis` of `op`, which is still whole, to Python's begin:end:step.
void narrow(ops::Slice& op, size_t axis, std::optional<int64_t> begin, std::optional<int64_t> end,
            int64_t step) {
  if (step == 0) bad_input("its step is 0");
  const int64_t extent = op.size[axis];
  const int64_t least = step > 0 ? 0 : -1;
  const auto place = [&](std::optional<int64_t> index, bool open_is_least) {
    if (!index) return open_is_least ? least : extent + least;
    return std::clamp(*index < 0 ? *index + extent : *index, least, extent + least);
  };
  op.start[axis] = place(begin, step > 0);
  const int64_t distance = (place(end, step < 0) - op.start[axis]) * (step > 0 ? 1 : -1);
  op.size[axis] = ceil_div(std::max<int64_t>(distance, 0), std::abs(step));
  op.step[axis] = step;
}

void strided_slice(Importer& in) {
  const auto& options = in.options<fb::StridedSliceOptions>();
  const Shape from = in.input_type(0).shape;
  const Shape begin = in.ints(1);
  const Shape end = in.ints(2, begin.size());
  const Shape step = in.ints(3, begin.size());
  const auto entries = static_cast<int>(begin.size());
  ops::expect_range("count of indices", std::ssize(begin), 0, 2 * kMaxRank);
  ops::Slice op = whole_slice(from);
  Shape shape;
  size_t axis = 0;
  for (int i = 0; i < entries; ++i) {
    const auto is_set = [i](int32_t mask) { return (mask >> i & 1) != 0; };
    if (is_set(options.ellipsis_mask())) {
      size_t later = 0;
      for (int j = i + 1; j < entries; ++j) later += (options.new_axis_mask() >> j & 1) == 0;
      while (axis + later < from.size()) shape.push_back(from[axis++]);
    } else if (is_set(options.new_axis_mask())) {
      shape.push_back(1);
    } else if (axis == from.size()) {
      bad_input("it has too many indices for {}", list_text(from));
    } else if (is_set(options.shrink_axis_mask())) {
      const int64_t index = is_set(options.begin_mask()) ? 0 : begin[i];
      op.start[axis] = index < 0 ? index + from[axis] : index;
      op.size[axis++] = 1;
    } else {
      std::optional<int64_t> first;
      std::optional<int64_t> last;
      if (!is_set(options.begin_mask())) first = begin[i];
      if (!is_set(options.end_mask())) last = end[i] + (options.offset() ? begin[i] : 0);
      if (const std::optional<Padding> padding = in.padding(in.input(0));
          padding && std::cmp_equal(padding->axis, axis) &&
          std::min(first.value_or(0), last.value_or(0)) < 0)
        unsupported("it counts from the end of an axis whose size depends on the data");
      narrow(op, axis, first, last, step[i]);
      shape.push_back(op.size[axis++]);
    }
  }
  while (axis < from.size()) shape.push_back(from[axis++]);
  if (shape == op.size) return in.finish(op, {in.input(0)});
  finish_reshape(in, in.add(op, {in.input(0)}), shape);
}

void reverse(Importer& in) {
  const Shape shape = in.input_type(0).shape;
  ops::Slice op = whole_slice(shape);
  for (const int64_t axis : in.ints(1))
    narrow(op, resolve_axis(axis, std::ssize(shape)), {}, {}, -1);
  in.finish(op, {in.input(0)});
}

/// `pairs` holds the padding before and after each axis from `first_axis` on.
ops::Pad pad_by(const Shape& pairs, size_t rank, size_t first_axis) {
  ops::Pad op;
  op.before.assign(rank, 0);
  op.after.assign(rank, 0);
  for (size_t i = 0; i < pairs.size() / 2; ++i) {
    op.before[first_axis + i] = pairs[2 * i];
    op.after[first_axis + i] = pairs[2 * i + 1];
  }
  return op;
}

void pad(Importer& in) {
  const size_t rank = in.input_type(0).rank();
  ops::Pad op = pad_by(in.ints(1, 2 * rank), rank, 0);
  if (in.code() == Code::MIRROR_PAD) {
    const auto* options = in.optional_options<fb::MirrorPadOptions>();
    const bool repeats_edge = options && options->mode() == fb::MirrorPadMode::SYMMETRIC;
    op.mode = repeats_edge ? ops::Pad::Mode::Symmetric : ops::Pad::Mode::Reflect;
  }
  in.finish(op, in.has_input(2) ? std::vector{in.input(0), in.input(2)} : std::vector{in.input(0)});
}

void finish_tile(Importer& in, ValueId value, const Shape& copies) {
  Shape shape = in.type(value).shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] *= copies[axis];
  if (element_count(shape) == 0) unsupported("its result is empty");
  // Doubling keeps the count of operands small.
  constexpr int64_t kMostParts = 8;
  ops::Concat concat;
  std::vector<ValueId> parts;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (copies[axis] == 1) continue;
    if (!parts.empty()) value = in.add(concat, std::exchange(parts, {}));
    concat.axis = static_cast<int64_t>(axis);
    int64_t count = copies[axis];
    for (; count > kMostParts; count /= 2) {
      if (count % 2 == 1) parts.push_back(value);
      value = in.add(concat, {value, value});
    }
    parts.insert(parts.end(), count, value);
  }
  if (parts.empty()) return finish_reshape(in, value, shape);
  in.finish(concat, parts);
}

void tile(Importer& in) { finish_tile(in, in.input(0), in.ints(1, in.input_type(0).rank())); }

void finish_broadcast(Importer& in, ValueId value, const Shape& shape) {
  ops::expect_range("output's rank", std::ssize(shape), 0, kMaxRank);
  Shape own = in.type(value).shape;
  if (ops::broadcast_shape(own, shape) != shape) {
    bad_input("{} does not broadcast to {}", list_text(own), list_text(shape));
  }
  own.insert(own.begin(), shape.size() - own.size(), 1);
  Shape copies;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    copies.push_back(own[axis] == 1 ? shape[axis] : 1);
  finish_tile(in, in.reshape(value, own), copies);
}

void broadcast_to(Importer& in) { finish_broadcast(in, in.input(0), in.ints(1)); }

void fill(Importer& in) { finish_broadcast(in, in.input(1), in.ints(0)); }

void zeros_like(Importer& in) {
  const TensorType x = in.input_type(0);
  if (x.quant) unsupported("its input is quantised");
  finish_broadcast(in, in.scalar(0, x.dtype), x.shape);
}

/// Sparse constants are made dense as they are read.
void densify(Importer& in) { finish_reshape(in, in.input(0), in.input_type(0).shape); }

template <class Options>
void move_blocks(Importer& in) {
  const TensorType x = in.input_type(0);
  ops::expect_rank("input", x, 4);
  const int64_t block = in.options<Options>().block_size();
  ops::expect_range("block size", block, 1, 1 << 15);
  const auto [n, h, w, c] = std::tuple(x.shape[0], x.shape[1], x.shape[2], x.shape[3]);
  const bool to_depth = in.code() == Code::SPACE_TO_DEPTH;
  if (to_depth ? h % block != 0 || w % block != 0 : c % (block * block) != 0) {
    bad_input("{} does not divide into blocks of {}", describe(x), block);
  }
  const Shape parts = to_depth ? Shape{n * h / block, block, w / block, block * c}
                               : Shape{n * h, w, block, c / block};
  finish_reshape(in, in.add(transpose_by({0, 2, 1, 3}), {in.reshape(in.input(0), parts)}),
                 to_depth ? Shape{n, h / block, w / block, c * block * block}
                          : Shape{n, h * block, w * block, c / block / block});
}

/// The block of SPACE_TO_BATCH_ND or its inverse, with an extent for each spatial axis.
Shape batch_block(const Importer& in) {
  const int rank = in.input_type(0).rank();
  ops::expect_range("input's rank", rank, 3, 4);
  Shape block = in.ints(1, rank - 2);
  for (const int64_t extent : block) ops::expect_range("block size", extent, 1, 1 << 15);
  return block;
}

void space_to_batch(Importer& in) {
  const Shape block = batch_block(in);
  const ops::Pad padding = pad_by(in.ints(2, 2 * block.size()), block.size() + 2, 1);
  const ValueId padded = in.add(padding, {in.input(0)});
  Shape shape = in.type(padded).shape;
  Shape parts{shape[0]};
  for (size_t i = 0; i < block.size(); ++i) {
    shape[0] *= block[i];
    shape[i + 1] /= block[i];
    parts.insert(parts.end(), {shape[i + 1], block[i]});
  }
  parts.push_back(shape.back());
  const Shape order = block.size() == 1 ? Shape{2, 0, 1, 3} : Shape{2, 4, 0, 1, 3, 5};
  finish_reshape(in, in.add(transpose_by(order), {in.reshape(padded, parts)}), shape);
}

void batch_to_space(Importer& in) {
  const Shape block = batch_block(in);
  const Shape crops = in.ints(2, 2 * block.size());
  Shape shape = in.input_type(0).shape;
  shape[0] /= element_count(block);
  Shape parts = block;
  parts.insert(parts.end(), shape.begin(), shape.end());
  for (size_t i = 0; i < block.size(); ++i) shape[i + 1] *= block[i];
  ops::Slice crop = whole_slice(shape);
  for (size_t i = 0; i < block.size(); ++i) {
    crop.start[i + 1] = crops[2 * i];
    crop.size[i + 1] -= crops[2 * i] + crops[2 * i + 1];
  }
  const Shape order = block.size() == 1 ? Shape{1, 2, 0, 3} : Shape{2, 3, 0, 4, 1, 5};
  in.finish(crop,
            {in.reshape(in.add(transpose_by(order), {in.reshape(in.input(0), parts)}), shape)});
}

constexpr std::pair<Code, void (*)(Importer&)> kMovementImports[] = {
    {Code::RESHAPE, reshape},
    {Code::SQUEEZE, squeeze},
    {Code::EXPAND_DIMS, expand_dims},
    {Code::SHAPE, shape_of},
    {Code::TRANSPOSE, transpose},
    {Code::CONCATENATION, concatenation},
    {Code::PACK, pack},
    {Code::UNPACK, unpack},
    {Code::SPLIT, split},
    {Code::SPLIT_V, split_v},
    {Code::SLICE, slice},
    {Code::STRIDED_SLICE, strided_slice},
    {Code::REVERSE_V2, reverse},
    {Code::PAD, pad},
    {Code::PADV2, pad},
    {Code::MIRROR_PAD, pad},
    {Code::TILE, tile},
    {Code::BROADCAST_TO, broadcast_to},
    {Code::FILL, fill},
    {Code::ZEROS_LIKE, zeros_like},
    {Code::DENSIFY, densify},
    {Code::SPACE_TO_DEPTH, move_blocks<fb::SpaceToDepthOptions>},
    {Code::DEPTH_TO_SPACE, move_blocks<fb::DepthToSpaceOptions>},
    {Code::SPACE_TO_BATCH_ND, space_to_batch},
    {Code::BATCH_TO_SPACE_ND, batch_to_space},
};

}  // namespace

bool import_movement(Importer& in) {
  const auto function = kind_of(kMovementImports, in.code());
  if (function) (*function)(in);
  return function.has_value();
}

}  // namespace tg::tflite
