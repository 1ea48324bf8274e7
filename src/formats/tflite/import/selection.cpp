// Scatters, selections by value, and other operators that we have from ONNX in another form.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "formats/tflite/builtins.hpp"
#include "formats/tflite/import/importer.hpp"
#include "formats/tflite/segments.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/non_max_suppression.hpp"
#include "graph/ops/non_zero.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/select.hpp"

namespace tg::tflite {
namespace {

using ops::Scatter;
using enum ops::Binary::Kind;

ValueId cast(Importer& in, ValueId x, DType dtype) {
  return in.type(x).same_encoding({dtype}) ? x : in.add(ops::Cast{}, {x}, {dtype});
}

ValueId with(Importer& in, ops::Binary::Kind kind, ValueId x, double number) {
  return in.binary(kind, x, in.scalar(number, in.type(x).dtype));
}

ValueId is_less(Importer& in, ValueId a, ValueId b) {
  return in.add(of_kind<ops::Compare>(ops::Compare::Kind::Less), {a, b});
}

/// The vector `x`, with `fill` after it up to `length`.
ValueId extended(Importer& in, ValueId x, int64_t length, ValueId fill) {
  ops::Pad pad;
  pad.before = {0};
  pad.after = {length - in.type(x).elements()};
  return pad.after[0] == 0 ? x : in.add(pad, {x, fill});
}

/// Scatters into a tensor of `shape` that holds only the scalar `fill`, and whose first `axes` the
/// `rows` number. The file only states that shape, so the tensor is no constant.
ValueId scattered(Importer& in, Scatter::Kind kind, ValueId fill, const Shape& shape, int64_t axes,
                  ValueId rows, ValueId updates) {
  verify(in.type(fill).with_shape(shape));
  if (element_count(shape) == 0) unsupported("its result is empty");
  const int64_t count = in.type(rows).elements();
  const int64_t width = element_count(std::span(shape).subspan(axes));
  const ValueId start = in.reshape(extended(in, in.reshape(fill, {1}), element_count(shape), fill),
                                   {element_count(shape) / width, width});
  return in.reshape(in.add(of_kind<Scatter>(kind),
                           {start, in.reshape(rows, {count}), in.reshape(updates, {count, width})}),
                    shape);
}

/// For each row of a SCATTER_ND's result, 1 + the update that it gets, or 0 for none. It is empty
/// unless the places are constant, distinct and inside `shape`.
Shape updates_by_row(const Importer& in, const Shape& shape) {
  constexpr int64_t kMostRows = 1 << 16;
  const TensorType places = in.input_type(0);
  if (!in.graph().values[in.input(0)].is_constant() || places.rank() == 0 ||
      places.elements() == 0 || places.shape.back() > std::ssize(shape))
    return {};
  const int64_t depth = places.shape.back();
  const int64_t rows = element_count(std::span(shape).first(depth));
  if (rows > kMostRows) return {};
  const Shape coordinates = in.ints(0);
  Shape sources(rows);
  for (int64_t update = 0; update * depth < std::ssize(coordinates); ++update) {
    int64_t row = 0;
    for (int64_t axis = 0; axis < depth; ++axis) {
      const int64_t at = coordinates[update * depth + axis];
      if (at < 0 || at >= shape[axis]) return {};
      row = row * shape[axis] + at;
    }
    if (std::exchange(sources[row], update + 1) != 0) return {};
  }
  return sources;
}

/// LiteRT adds the stored numbers, whatever their scale and zero point.
void scatter_nd(Importer& in) {
  const Shape shape = in.ints(2);
  const DType stored = in.input_type(1).dtype;
  const DType dtype = byte_width(stored) < 4 ? DType::I32 : stored;
  verify(TensorType{dtype, shape});
  const ValueId rows = row_numbers(in, in.input(0), shape);
  const ValueId updates = cast(in, in.input(1), dtype);
  const ValueId sums = scattered(in, Scatter::Kind::Add, in.scalar(0, dtype), shape,
                                 in.input_type(0).shape.back(), rows, updates);
  in.type(sums).same_encoding(in.declared_output()) ? in.finish_copy(sums, shape)
                                                    : in.finish(ops::Cast{}, {sums});
}

void sparse_to_dense(Importer& in) {
  const Shape shape = in.ints(1);
  const TensorType values = in.input_type(2);
  if (values.quant) unsupported("Tensorglass has this operator only without quantisation");
  verify(values.with_shape(shape));
  const TensorType places = in.input_type(0);
  const ValueId coordinates =
      places.rank() == 2 ? in.input(0) : in.reshape(in.input(0), {places.elements(), 1});
  const ValueId rows = row_numbers(in, coordinates, shape);
  in.finish_copy(scattered(in, Scatter::Kind::Replace, in.reshape(in.input(3), {}), shape,
                           in.type(coordinates).shape[1], rows, in.input(2)),
                 shape);
}

/// Elements of a negative segment are dropped, so they go to a further row in front.
void unsorted_segments(Importer& in, Scatter::Kind kind) {
  const TensorType data = in.input_type(0);
  const TensorType segments = in.input_type(1);
  if ((data.dtype != DType::F32 && data.dtype != DType::I32) || segments.dtype != DType::I32)
    unsupported("it takes only float32 and int32");
  ops::expect_range("rank of the segments", segments.rank(), 0, data.rank());
  const int64_t count = in.ints(2, 1)[0];
  ops::expect_range("count of segments", count, 0, INT32_MAX - 1);
  Shape shape(data.shape.begin() + segments.rank(), data.shape.end());
  shape.insert(shape.begin(), count + 1);
  const ValueId rows = with(in, Add, with(in, Max, in.input(1), -1), 1);
  const ValueId all = scattered(in, kind, in.scalar(empty_segment(kind, data.dtype), data.dtype),
                                shape, 1, rows, in.input(0));
  shape[0] = count;
  in.finish_copy(in.slice(all, 0, 1, count), shape);
}

/// The segments' numbers ascend from 0 without a gap, so there are no more of them than rows.
void segment_sum(Importer& in) {
  const TensorType data = in.input_type(0);
  if ((data.dtype != DType::F32 && data.dtype != DType::I32) ||
      in.input_type(1).dtype != DType::I32)
    unsupported("it takes only float32 and int32");
  if (data.rank() == 0 || in.input_type(1).shape != Shape{data.shape[0]})
    bad_input("its segments {} do not fit {}", describe(in.input_type(1)), describe(data));
  if (data.elements() == 0) unsupported("its input is empty");
  Shape shape = data.shape;
  const bool is_fixed = in.graph().values[in.input(1)].is_constant();
  if (is_fixed) shape[0] = std::max<int64_t>(in.ints(1).back() + 1, 0);
  const ValueId sums = scattered(in, Scatter::Kind::Add, in.scalar(0, data.dtype), shape, 1,
                                 in.input(1), in.input(0));
  if (is_fixed) return in.finish_copy(sums, shape);
  const ValueId last = in.reshape(in.slice(in.input(1), 0, shape[0] - 1, 1), {});
  in.finish_rows(sums, with(in, Add, cast(in, last, DType::I64), 1));
}

/// Makes the next output from `diagonal` [..., min(rows, columns)] and, elsewhere, `rest`. LiteRT
/// copies stored numbers, whatever their scales.
void finish_with_diagonal(Importer& in, ValueId diagonal, int64_t rows, int64_t columns,
                          ValueId rest) {
  const TensorType like = in.declared_output();
  const auto stored = [&](ValueId x) {
    return in.type(x).same_encoding(like) ? x : in.add(ops::Cast{}, {x}, like);
  };
  Shape shape = in.type(diagonal).shape;
  // It is repeated along the longer of the two axes.
  shape.insert(shape.end() - (rows < columns ? 0 : 1), 1);
  const ValueId is_diagonal = in.add(of_kind<ops::Compare>(ops::Compare::Kind::Equal),
                                     {in.iota({rows, 1}), in.iota({columns})});
  in.finish(ops::Select{}, {is_diagonal, stored(in.reshape(diagonal, shape)), stored(rest)});
}

void matrix_diag(Importer& in) {
  const TensorType x = in.input_type(0);
  ops::expect_range("rank", x.rank(), 1, kMaxRank - 1);
  finish_with_diagonal(in, in.input(0), x.shape.back(), x.shape.back(), in.scalar(0, x.dtype));
}

void matrix_set_diag(Importer& in) {
  Shape shape = in.input_type(0).shape;
  ops::expect_range("rank", std::ssize(shape), 2, kMaxRank);
  const int64_t columns = shape.back();
  shape.pop_back();
  const int64_t rows = std::exchange(shape.back(), std::min(shape.back(), columns));
  finish_with_diagonal(in, in.reshape(in.input(1), shape), rows, columns, in.input(0));
}

/// Rounds to a grid between two limits, which are first nudged so that zero lies on it.
void fake_quant(Importer& in) {
  const auto& options = in.options<fb::FakeQuantOptions>();
  if (in.input_type(0).dtype != DType::F32) unsupported("it takes only float32");
  ops::expect_range("count of bits", options.num_bits(), 2, 16);
  const float least = options.narrow_range() ? 1 : 0;
  const auto most = static_cast<float>((1 << options.num_bits()) - 1);
  const float scale = (options.max() - options.min()) / (most - least);
  if (!std::isnormal(scale) || scale < 0)
    bad_input("its range from {} to {} has no steps", options.min(), options.max());
  const float zero = std::round(std::clamp(least - options.min() / scale, least, most));
  ops::Clamp clamp;
  clamp.bounds = {(least - zero) * scale, (most - zero) * scale};
  if (options.num_bits() <= 8) {
    // In this form the quantiser adopts the model's own scale.
    const TensorType bytes{
        DType::I8, {}, Quantisation::per_tensor(scale, static_cast<int32_t>(zero) + INT8_MIN)};
    const ValueId rounded = in.add(ops::Convert{}, {in.input(0)}, bytes);
    return in.finish(ops::Convert{}, {in.add(clamp, {rounded}, bytes)});
  }
  const ValueId x = in.add(clamp, {in.input(0)});
  const ValueId steps = with(in, Add, with(in, Mul, x, 1 / scale), 0.5);
  const ValueId whole = in.add(of_kind<ops::Unary>(ops::Unary::Kind::Floor), {steps});
  in.finish(of_kind<ops::Binary>(Mul), {whole, in.scalar(scale, DType::F32)});
}

void where(Importer& in) {
  Shape shape = in.input_type(0).shape;
  const int64_t count = element_count(shape);
  const int64_t rank = std::ssize(shape);
  if (rank == 0 || count == 0) unsupported("its input is a scalar, or empty");
  const std::vector<ValueId> found =
      in.add_many(ops::NonZero{}, {in.reshape(cast(in, in.input(0), DType::Bool), {count})});
  const auto by_axis = [&](const Shape& numbers) {
    return in.constant(Tensor::from_ints({DType::I64, {rank}}, numbers));
  };
  const ValueId offsets = in.reshape(found[0], {count, 1});
  const ValueId steps = in.binary(Div, offsets, by_axis(strides_of(shape)));
  in.finish_rows(in.binary(Mod, steps, by_axis(shape)), found[1]);
}

float constant_number(const Importer& in, size_t index) {
  const Value& value = in.graph().values[in.input(index)];
  if (!value.is_constant()) unsupported("its input {} is known only at run time", index);
  if (value.type.elements() != 1) bad_input("its input {} is no single number", index);
  return value.constant().reals()[0];
}

/// The results have a fixed length, with zeros past the count.
void non_max_suppression(Importer& in) {
  const bool gives_scores = in.code() == Code::NON_MAX_SUPPRESSION_V5;
  if (in.input_type(0).dtype != DType::F32 || in.input_type(1).dtype != DType::F32)
    unsupported("Tensorglass has this operator only in float32");
  if (gives_scores && constant_number(in, 5) != 0) unsupported("its suppression is soft");
  const int64_t boxes = in.input_type(1).elements();
  const int64_t length = in.ints(2, 1)[0];
  ops::expect_range("count of boxes", length, 0, INT32_MAX);
  ops::NonMaxSuppression op;
  op.most = std::min(length, boxes);
  if (op.most == 0) unsupported("it selects nothing");
  // TFLite also suppresses a box whose overlap equals the threshold.
  op.iou_threshold = std::nextafter(constant_number(in, 3), -1.0F);
  op.score_threshold = constant_number(in, 4);
  const std::vector<ValueId> found = in.add_many(
      op, {in.reshape(in.input(0), {1, boxes, 4}), in.reshape(in.input(1), {1, 1, boxes})});
  const ValueId picks = cast(in, in.reshape(in.slice(found[0], 1, 2, 1), {op.most}), DType::I32);
  const ValueId count = cast(in, found[1], DType::I32);
  in.finish_copy(extended(in, picks, length, in.scalar(0, DType::I32)), {length});
  if (gives_scores) {
    const ValueId zero = in.scalar(0, DType::F32);
    const ValueId scores =
        in.add(ops::Select{}, {is_less(in, in.iota({op.most}), count),
                               in.add(ops::Gather{}, {in.input(1), picks}), zero});
    in.finish_copy(extended(in, scores, length, zero), {length});
  }
  in.finish_copy(count, {});
}

/// The count is brought within the type's width.
void right_shift(Importer& in) {
  const DType dtype = in.input_type(0).dtype;
  if (is_float(dtype) || byte_width(dtype) > 4) unsupported("it takes integers of up to 32 bits");
  const ValueId count = with(in, Min, with(in, Max, cast(in, in.input(1), DType::I64), 0),
                             8.0 * static_cast<double>(byte_width(dtype)) - 1);
  const ValueId shifted =
      in.binary(ShiftRight, cast(in, in.input(0), dtype), cast(in, count, dtype));
  in.finish(ops::Cast{}, {shifted});
}

void arc_tangent(Importer& in) {
  const DType dtype = in.input_type(0).dtype;
  if (!is_float(dtype)) unsupported("it takes only floats");
  const ValueId y = in.input(0);
  const ValueId x = in.input(1);
  const ValueId zero = in.scalar(0, dtype);
  const ValueId one = in.scalar(1, dtype);
  // The reciprocal tells the two zeros apart.
  const auto has_sign = [&](ValueId value) {
    return is_less(in, in.binary(Add, value, in.binary(Div, one, value)), zero);
  };
  const auto choose = [&](ValueId condition, ValueId a, ValueId b) {
    return in.add(ops::Select{}, {condition, a, b});
  };
  const auto size = [&](ValueId value) {
    return in.add(of_kind<ops::Unary>(ops::Unary::Kind::Abs), {value});
  };
  const ValueId height = size(y);
  const ValueId width = size(x);
  const ValueId slope = in.binary(Div, height, width);
  // Zero over zero is level, and infinity over infinity a diagonal.
  const ValueId is_diagonal =
      in.add(of_kind<ops::Compare>(ops::Compare::Kind::Equal), {height, width});
  const ValueId even = cast(in, is_less(in, zero, height), dtype);
  const ValueId acute =
      in.add(of_kind<ops::Unary>(ops::Unary::Kind::Atan), {choose(is_diagonal, even, slope)});
  const ValueId obtuse = in.binary(Sub, in.scalar(std::numbers::pi, dtype), acute);
  const ValueId angle = choose(has_sign(x), obtuse, acute);
  in.finish(ops::Select{}, {has_sign(y), with(in, Mul, angle, -1), angle});
}

constexpr std::pair<Code, void (*)(Importer&)> kSelectionImports[] = {
    {Code::SCATTER_ND, scatter_nd},
    {Code::SPARSE_TO_DENSE, sparse_to_dense},
    {Code::SEGMENT_SUM, segment_sum},
    {Code::MATRIX_DIAG, matrix_diag},
    {Code::MATRIX_SET_DIAG, matrix_set_diag},
    {Code::FAKE_QUANT, fake_quant},
    {Code::WHERE, where},
    {Code::NON_MAX_SUPPRESSION_V4, non_max_suppression},
    {Code::NON_MAX_SUPPRESSION_V5, non_max_suppression},
    {Code::RIGHT_SHIFT, right_shift},
    {Code::ATAN2, arc_tangent},
};

}  // namespace

bool is_selection(Code code) {
  return kind_of(kSegmentCodes, code) || kind_of(kSelectionImports, code);
}

bool import_constant_scatter(Importer& in) {
  if (in.code() != Code::SCATTER_ND || !in.graph().values[in.input(2)].is_constant()) return false;
  const Shape shape = in.ints(2);
  const TensorType type = in.input_type(1);
  verify(TensorType{type.dtype, shape});
  if (!type.quant || type.quant->is_per_axis() || !type.same_encoding(in.declared_output()) ||
      element_count(shape) == 0)
    return false;
  const Shape sources = updates_by_row(in, shape);
  if (sources.empty()) return false;
  const int64_t width = element_count(shape) / std::ssize(sources);
  ops::Pad pad;
  pad.before = {1, 0};
  pad.after = {0, 0};
  const ValueId rows = in.add(pad, {in.reshape(in.input(1), {std::ranges::max(sources), width}),
                                    in.constant(Tensor::zeros(type.with_shape({})))});
  const ValueId indices =
      in.constant(Tensor::from_ints({DType::I32, {std::ssize(sources)}}, sources));
  in.finish_copy(in.add(ops::Gather{}, {rows, indices}), shape);
  return true;
}

bool import_selection(Importer& in) {
  if (const auto kind = kind_of(kSegmentCodes, in.code())) {
    unsorted_segments(in, *kind);
    return true;
  }
  const auto function = kind_of(kSelectionImports, in.code());
  if (function) (*function)(in);
  return function.has_value();
}

}  // namespace tg::tflite
