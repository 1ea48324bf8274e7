// Operators that make indices, or address elements by them.

#include <algorithm>
#include <cmath>

#include "formats/tflite/builtins.hpp"
#include "formats/tflite/import/importer.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/elements.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/select.hpp"

namespace tg::tflite {
namespace {

using Arithmetic = ops::Binary::Kind;

/// TFLite Micro computes indices only in int32.
ValueId as_indices(Importer& in, ValueId x) {
  if (is_float(in.type(x).dtype)) bad_input("its indices are {}", describe(in.type(x)));
  return in.type(x).dtype == DType::I32 ? x : in.add(ops::Cast{}, {x}, {DType::I32});
}

ValueId with_index(Importer& in, Arithmetic kind, ValueId x, int64_t number) {
  return in.binary(kind, x, in.scalar(static_cast<double>(number), DType::I32));
}

ValueId limited(Importer& in, ValueId x, int64_t most) {
  return with_index(in, Arithmetic::Min, with_index(in, Arithmetic::Max, x, 0), most);
}

ValueId compared(Importer& in, ops::Compare::Kind kind, ValueId a, ValueId b) {
  return in.add(of_kind<ops::Compare>(kind), {a, b});
}

ops::Gather gather_along(int64_t axis) {
  ops::Gather op;
  op.axis = axis;
  return op;
}

int64_t count_between(const Shape& shape, int64_t first, int64_t end) {
  return element_count(std::span(shape).subspan(first, end - first));
}

void gather_in_batches(Importer& in) {
  const auto* options = in.optional_options<fb::GatherOptions>();
  Shape shape = in.input_type(0).shape;
  const Shape picks = in.input_type(1).shape;
  const int64_t axis = resolve_axis(options ? options->axis() : 0, std::ssize(shape));
  int64_t shared = options ? options->batch_dims() : 0;
  if (shared < 0) shared += std::ssize(picks);
  if (shared == 0) return in.finish(gather_along(axis), {in.input(0), in.input(1)});
  ops::expect_range("batch_dims", shared, 0, std::min(axis, std::ssize(picks)));
  if (!std::equal(picks.begin(), picks.begin() + shared, shape.begin()))
    bad_input("its batch axes differ");
  const int64_t batches = count_between(shape, 0, shared);
  const ValueId firsts = with_index(
      in, Arithmetic::Mul, in.iota({batches, count_between(shape, shared, axis), 1}), shape[axis]);
  const ValueId own = in.reshape(as_indices(in, in.input(1)),
                                 {batches, 1, count_between(picks, shared, std::ssize(picks))});
  const ValueId rows = in.reshape(in.input(0), {count_between(shape, 0, axis + 1),
                                                count_between(shape, axis + 1, std::ssize(shape))});
  shape.insert(shape.erase(shape.begin() + axis), picks.begin() + shared, picks.end());
  in.finish_copy(in.add(gather_along(0), {rows, in.binary(Arithmetic::Add, firsts, own)}), shape);
}

void reverse_sequence(Importer& in) {
  const auto& options = in.options<fb::ReverseSequenceOptions>();
  const int rank = in.input_type(0).rank();
  Shape order{resolve_axis(options.batch_dim(), rank), resolve_axis(options.seq_dim(), rank)};
  if (order[0] == order[1]) bad_input("its batch axis is also that of its sequences");
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (axis != order[0] && axis != order[1]) order.push_back(axis);
  }
  const ValueId x = in.transpose(in.input(0), order);
  const Shape shape = in.type(x).shape;
  const ValueId lengths =
      limited(in, in.reshape(as_indices(in, in.input(1)), {shape[0], 1}), shape[1]);
  // Step t of a sequence comes from length - 1 - 2 t further on. Those past its end stay.
  const ValueId steps = in.iota({shape[1]});
  const ValueId distances = in.binary(Arithmetic::Sub, with_index(in, Arithmetic::Sub, lengths, 1),
                                      with_index(in, Arithmetic::Mul, steps, 2));
  const ValueId moves = as_indices(in, compared(in, ops::Compare::Kind::Less, steps, lengths));
  const ValueId sources = in.binary(Arithmetic::Add, in.iota({shape[0], shape[1]}),
                                    in.binary(Arithmetic::Mul, moves, distances));
  const ValueId rows = in.reshape(x, {shape[0] * shape[1], count_between(shape, 2, rank)});
  Shape back(rank);
  for (int axis = 0; axis < rank; ++axis) back[order[axis]] = axis;
  in.finish_copy(in.transpose(in.reshape(in.add(gather_along(0), {rows, sources}), shape), back),
                 in.input_type(0).shape);
}

/// The update is spread over the whole shape, and chosen where it belongs.
void dynamic_update_slice(Importer& in) {
  const TensorType whole = in.input_type(0);
  const Shape part = in.input_type(1).shape;
  ops::expect_rank("update", in.input_type(1), whole.rank());
  const ValueId starts = in.reshape(as_indices(in, in.input(2)), {whole.rank()});
  if (element_count(part) == 0) return in.finish_copy(in.input(0), whole.shape);
  // TFLite copies stored numbers, whatever their scales.
  ValueId update = in.input_type(1).same_encoding(whole)
                       ? in.input(1)
                       : in.add(ops::Cast{}, {in.input(1)}, whole);
  std::optional<ValueId> is_within;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    const int64_t extent = whole.shape[axis];
    ops::expect_range("update's extent", part[axis], 1, extent);
    if (part[axis] == extent) continue;
    const ValueId places =
        in.binary(Arithmetic::Sub, in.iota({extent}),
                  limited(in, in.slice(starts, 0, axis, 1), extent - part[axis]));
    const ValueId nearest = limited(in, places, part[axis] - 1);
    if (part[axis] > 1) update = in.add(gather_along(axis), {update, nearest});
    Shape spread(whole.rank() - axis, 1);
    spread[0] = extent;
    const ValueId hits =
        in.reshape(compared(in, ops::Compare::Kind::Equal, places, nearest), spread);
    is_within = is_within ? in.binary(Arithmetic::And, *is_within, hits) : hits;
  }
  if (!is_within) return in.finish_copy(update, whole.shape);
  in.finish(ops::Select{}, {*is_within, update, in.input(0)});
}

void one_hot(Importer& in) {
  const auto* options = in.optional_options<fb::OneHotOptions>();
  Shape shape = in.input_type(0).shape;
  const int64_t axis = resolve_axis(options ? options->axis() : 0, std::ssize(shape) + 1);
  shape.insert(shape.begin() + axis, 1);
  Shape classes(shape.size() - axis, 1);
  classes[0] = in.ints(1, 1)[0];
  const ValueId indices = in.reshape(as_indices(in, in.input(0)), shape);
  const ValueId is_hot = compared(in, ops::Compare::Kind::Equal, indices, in.iota(classes));
  in.finish(ops::Select{}, {is_hot, in.reshape(in.input(2), {}), in.reshape(in.input(3), {})});
}

void finish_constant(Importer& in, const Tensor& tensor) {
  in.finish_copy(in.constant(tensor), tensor.type.shape);
}

void range(Importer& in) {
  const auto number = [&](size_t index) {
    const Value& value = in.graph().values[in.input(index)];
    if (!value.is_constant())
      unsupported("its input {} decides a shape, but is known only at run time", index);
    if (value.type.elements() != 1) bad_input("its input {} is no single number", index);
    return value.constant().doubles()[0];
  };
  const DType dtype = in.input_type(0).dtype;
  // TFLite counts and adds in the element type.
  const auto rounded = [&](double x) {
    return is_float(dtype) ? double{static_cast<float>(x)} : x;
  };
  const double step = number(2);
  const double count = std::ceil(rounded(rounded(number(1) - number(0)) / step));
  if (!(count >= 0 && count <= INT32_MAX))
    bad_input("its steps of {} do not lead to its end", step);
  const TensorType type{dtype, {static_cast<int64_t>(count)}};
  in.reserve(type);
  std::vector<double> numbers(type.shape[0], number(0));
  for (size_t i = 1; i < numbers.size(); ++i) numbers[i] = rounded(numbers[i - 1] + step);
  const Tensor tensor = Tensor::zeros(type);
  tensor.set_doubles(numbers);
  finish_constant(in, tensor);
}

void rank_of(Importer& in) {
  finish_constant(in, Tensor::from_ints({DType::I32}, Shape{in.input_type(0).rank()}));
}

void broadcast_args(Importer& in) {
  const Shape shape = ops::broadcast_shape(in.ints(0), in.ints(1));
  finish_constant(in, Tensor::from_ints({in.input_type(0).dtype, {std::ssize(shape)}}, shape));
}

constexpr std::pair<Code, void (*)(Importer&)> kIndexingImports[] = {
    {Code::GATHER, gather_in_batches},
    {Code::REVERSE_SEQUENCE, reverse_sequence},
    {Code::DYNAMIC_UPDATE_SLICE, dynamic_update_slice},
    {Code::ONE_HOT, one_hot},
    {Code::RANGE, range},
    {Code::RANK, rank_of},
    {Code::BROADCAST_ARGS, broadcast_args},
};

}  // namespace

bool import_indexing(Importer& in) {
  const auto function = kind_of(kIndexingImports, in.code());
  if (function) (*function)(in);
  return function.has_value();
}

}  // namespace tg::tflite
