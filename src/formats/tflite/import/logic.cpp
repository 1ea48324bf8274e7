// Selection, ranking, look-ups, and the operators that are a few of ours in a row.

#include "formats/tflite/builtins.hpp"
#include "formats/tflite/import/importer.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/cumulative_sum.hpp"
#include "graph/ops/elements.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/l2_normalisation.hpp"
#include "graph/ops/log_softmax.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/select.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/top_k.hpp"

namespace tg::tflite {
namespace {

using ops::Binary;
using ops::Reduce;
using ops::Unary;

ValueId along_last_axis(Importer& in, Reduce::Kind kind, ValueId x) {
  Reduce op = of_kind<Reduce>(kind);
  op.axes = {resolve_axis(-1, in.type(x).rank())};
  op.keep_axes = true;
  return in.add(op, {x});
}

void expect_unquantised(const Importer& in) {
  if (in.input_type(0).quant)
    unsupported("Tensorglass has this operator only without quantisation");
}

/// Input `index` as floats if it is quantised, for a sum that LiteRT has only in floats.
ValueId summand(Importer& in, size_t index) {
  return in.input_type(index).quant ? in.add(ops::Convert{}, {in.input(index)}, {DType::F32})
                                    : in.input(index);
}

void finish_sum(Importer& in, const Op& last, const std::vector<ValueId>& operands) {
  if (!in.input_type(0).quant) return in.finish(last, operands);
  in.finish(ops::Convert{}, {in.add(last, operands)});
}

void logical_not(Importer& in) {
  in.finish(of_kind<Binary>(Binary::Kind::Xor), {in.input(0), in.scalar(1, DType::Bool)});
}

void select(Importer& in) {
  Shape shape = in.input_type(0).shape;
  // The first version picks whole rows by a list.
  if (in.code() == Code::SELECT && shape.size() == 1)
    shape.resize(std::max(in.input_type(1).rank(), 1), 1);
  in.finish(ops::Select{}, {in.reshape(in.input(0), shape), in.input(1), in.input(2)});
}

void top_k(Importer& in) {
  ops::TopK op;
  op.axis = resolve_axis(-1, in.input_type(0).rank());
  op.count = in.ints(1, 1)[0];
  if (in.output_count() != 2) bad_input("it has {} outputs, expected 2", in.output_count());
  if (in.declared_output(1).dtype != DType::I32) unsupported("its indices are not int32");
  if (!in.declared_output().same_encoding(in.input_type(0))) unsupported("it changes the scale");
  const std::vector<ValueId> results = in.add_many(op, {in.input(0)});
  in.graph().values[results[1]].type.dtype = DType::I32;
  for (const ValueId result : results) in.finish_as(result);
}

void floor_div(Importer& in) {
  expect_unquantised(in);
  const ValueId a = in.input(0);
  const ValueId b = in.input(1);
  if (is_float(in.type(a).dtype))
    return in.finish(of_kind<Unary>(Unary::Kind::Floor), {in.binary(Binary::Kind::Div, a, b)});
  const ValueId multiple = in.binary(Binary::Kind::Sub, a, in.binary(Binary::Kind::Mod, a, b));
  in.finish(of_kind<Binary>(Binary::Kind::Div), {multiple, b});
}

void add_n(Importer& in) {
  ValueId sum = summand(in, 0);
  for (size_t i = 1; i < in.input_count(); ++i)
    sum = in.binary(Binary::Kind::Add, sum, summand(in, i));
  in.input_type(0).quant ? in.finish(ops::Convert{}, {sum})
                         : in.finish_copy(sum, in.type(sum).shape);
}

// In floats these two are spelled out, so that they can be quantised for an NPU.
void log_softmax(Importer& in) {
  const ValueId x = in.input(0);
  if (in.type(x).quant) return in.finish(ops::LogSoftmax{}, {x});
  const ValueId lowered =
      in.binary(Binary::Kind::Sub, x, along_last_axis(in, Reduce::Kind::Max, x));
  const ValueId sum =
      along_last_axis(in, Reduce::Kind::Sum, in.add(of_kind<Unary>(Unary::Kind::Exp), {lowered}));
  in.finish(of_kind<Binary>(Binary::Kind::Sub),
            {lowered, in.add(of_kind<Unary>(Unary::Kind::Log), {sum})});
}

void l2_normalisation(Importer& in) {
  constexpr double kShortest = 1e-6;
  const auto* options = in.optional_options<fb::L2NormOptions>();
  if (options && options->activation() != fb::Activation::NONE)
    unsupported("it has a fused activation");
  const ValueId x = in.input(0);
  if (in.type(x).quant) return in.finish(ops::L2Normalisation{}, {x});
  const ValueId sum = along_last_axis(in, Reduce::Kind::Sum, in.binary(Binary::Kind::Mul, x, x));
  const ValueId length = in.add(of_kind<Unary>(Unary::Kind::Sqrt), {sum});
  in.finish(of_kind<Binary>(Binary::Kind::Div),
            {x, in.binary(Binary::Kind::Max, length, in.scalar(kShortest, in.type(x).dtype))});
}

void local_response_normalisation(Importer& in) {
  expect_unquantised(in);
  const auto& options = in.options<fb::LocalResponseNormalizationOptions>();
  const ValueId x = in.input(0);
  const TensorType type = in.type(x);
  ops::expect_rank("input", type, 4);
  ops::expect_range("radius", options.radius(), 0, INT32_MAX);
  const int64_t depth = type.shape[3];
  const int64_t radius = std::min<int64_t>(options.radius(), depth);
  ops::Pad zeros;
  zeros.before = zeros.after = {0, 0, radius, 0};
  ops::Pool mean = of_kind<ops::Pool>(ops::Pool::Kind::Average);
  mean.kernel_width = 2 * radius + 1;
  const ValueId squares = in.reshape(in.binary(Binary::Kind::Mul, x, x),
                                     {1, element_count(std::span(type.shape).first(3)), depth, 1});
  const ValueId means = in.reshape(in.add(mean, {in.add(zeros, {squares})}), type.shape);
  const auto with = [&](Binary::Kind kind, ValueId value, double number) {
    return in.binary(kind, value, in.scalar(number, type.dtype));
  };
  const ValueId sums =
      with(Binary::Kind::Mul, means, options.alpha() * static_cast<double>(mean.kernel_width));
  in.finish(
      of_kind<Binary>(Binary::Kind::Mul),
      {x, with(Binary::Kind::Pow, with(Binary::Kind::Add, sums, options.bias()), -options.beta())});
}

void cumulative_sum(Importer& in) {
  const auto* options = in.optional_options<fb::CumsumOptions>();
  const Shape shape = in.input_type(0).shape;
  ops::CumulativeSum op;
  op.axis = resolve_axis(in.ints(1, 1)[0], std::ssize(shape));
  ops::Slice whole;
  whole.start.assign(shape.size(), 0);
  whole.size = shape;
  whole.step.assign(shape.size(), 1);
  ops::Slice reverse = whole;
  reverse.start[op.axis] = shape[op.axis] - 1;
  reverse.step[op.axis] = -1;
  const bool is_reversed = options && options->reverse();
  ValueId x = is_reversed ? in.add(reverse, {summand(in, 0)}) : summand(in, 0);
  if (options && options->exclusive()) {
    ops::Pad shift;
    shift.before = shift.after = whole.start;
    shift.before[op.axis] = 1;
    x = in.add(whole, {in.add(shift, {x})});
  }
  is_reversed ? finish_sum(in, reverse, {in.add(op, {x})}) : finish_sum(in, op, {x});
}

void gather_nd(Importer& in) {
  const Shape from = in.input_type(0).shape;
  const ValueId row = row_numbers(in, in.input(1), from);
  const int64_t depth = in.input_type(1).shape.back();
  Shape rows(from.begin() + depth - 1, from.end());
  rows[0] = element_count(std::span(from).first(depth));
  in.finish(ops::Gather{}, {in.reshape(in.input(0), rows), row});
}

void embedding_lookup(Importer& in) {
  const TensorType table = in.input_type(1);
  if (!table.quant || !is_float(in.declared_output().dtype))
    return in.finish(ops::Gather{}, {in.input(1), in.input(0)});
  const std::vector<int32_t>& zeros = table.quant->zero_points;
  if (table.dtype != DType::I8 || std::count(zeros.begin(), zeros.end(), 0) != std::ssize(zeros))
    unsupported("its table is not symmetric int8");
  if (!table.quant->is_per_axis())
    return in.finish(ops::Convert{}, {in.add(ops::Gather{}, {in.input(1), in.input(0)})});
  in.finish(ops::Gather{}, {in.add(ops::Convert{}, {in.input(1)}, {DType::F32}), in.input(0)});
}

constexpr std::pair<Code, void (*)(Importer&)> kLogicImports[] = {
    {Code::LOGICAL_NOT, logical_not},
    {Code::SELECT, select},
    {Code::SELECT_V2, select},
    {Code::TOPK_V2, top_k},
    {Code::FLOOR_DIV, floor_div},
    {Code::ADD_N, add_n},
    {Code::LOG_SOFTMAX, log_softmax},
    {Code::L2_NORMALIZATION, l2_normalisation},
    {Code::LOCAL_RESPONSE_NORMALIZATION, local_response_normalisation},
    {Code::CUMSUM, cumulative_sum},
    {Code::GATHER_ND, gather_nd},
    {Code::EMBEDDING_LOOKUP, embedding_lookup},
};

}  // namespace

ValueId row_numbers(Importer& in, ValueId coordinates, const Shape& shape) {
  const TensorType places = in.type(coordinates);
  const int64_t depth = places.shape[resolve_axis(-1, places.rank())];
  ops::expect_range("count of coordinates", depth, 1, std::ssize(shape));
  const Shape outer(shape.begin(), shape.begin() + depth);
  const ValueId strides = in.constant(Tensor::from_ints({DType::I32, {depth}}, strides_of(outer)));
  const ValueId narrow =
      places.dtype == DType::I32 ? coordinates : in.add(ops::Cast{}, {coordinates}, {DType::I32});
  const ValueId row =
      along_last_axis(in, Reduce::Kind::Sum, in.binary(Binary::Kind::Mul, narrow, strides));
  return in.reshape(row, {places.shape.begin(), places.shape.end() - 1});
}

bool import_logic(Importer& in) {
  const auto function = kind_of(kLogicImports, in.code());
  if (function) (*function)(in);
  return function.has_value();
}

}  // namespace tg::tflite
