// Operators that read or write at places that tensors give.
#include <algorithm>

#include "base/error.hpp"
#include "formats/torch/call.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/scatter.hpp"

namespace tg::torch {
namespace {

/// If `positions` are those of a run along one axis, gives x with `values` there. An NPU can join
/// tensors, and cannot scatter.
std::optional<ValueId> with_run_replaced(Builder& builder, ValueId x, const Shape& positions,
                                         ValueId values) {
  const Shape shape = builder.shape(x);
  const int64_t count = std::ssize(positions);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const int64_t inner = stride_of(shape, axis);
    const int64_t run = count / onnx::span_count(shape, 0, axis);
    const int64_t start = positions[0] / inner;
    const int64_t end = start + run / inner;
    Shape part = shape;
    part[axis] = run / inner;
    bool fits = element_count(part) == count && start >= 0 && end <= shape[axis];
    for (int64_t i = 0; fits && i < count; ++i)
      fits = positions[i] == (i / run * shape[axis] + start) * inner + i % run;
    if (!fits) continue;
    Results parts{builder.reshape(values, part)};
    if (start > 0) parts.insert(parts.begin(), builder.slice(x, axis, 0, start));
    if (end < shape[axis]) parts.push_back(builder.slice(x, axis, end, shape[axis] - end));
    return builder.concat(parts, axis);
  }
  return std::nullopt;
}

/// NumPy's indexing of x by the call's tensors of integers.
ValueId indexed(const Call& call, ValueId x) {
  Builder& builder = call.builder;
  const onnx::Operands indices = call.optional_tensors("indices");
  const Shape shape = builder.shape(x);
  if (indices.size() > shape.size()) bad_input("it has more indices than axes");
  Shape picked;
  Shape others;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis)
    (axis < std::ssize(indices) && indices[axis] ? picked : others).push_back(axis);
  if (picked.empty()) return x;
  for (const int64_t axis : picked) {
    if (byte_width(builder.dtype(*indices[axis])) == 1)
      unsupported("it picks by a mask, which gives a size that depends on the data");
  }
  if (picked.size() == 1) return builder.gather(x, picked[0], *indices[picked[0]]);
  // The picked axes become one, where they are if they are neighbours, and else at the front.
  const int64_t place = picked.back() - picked[0] + 1 == std::ssize(picked) ? picked[0] : 0;
  Shape merged;
  for (const int64_t axis : others) merged.push_back(shape[axis]);
  others.insert(others.begin() + place, picked.begin(), picked.end());
  std::optional<ValueId> position;
  int64_t extent = 1;
  for (const int64_t axis : picked) {
    const ValueId index = builder.gather(builder.iota(shape[axis]), 0, *indices[axis]);
    position =
        position ? builder.binary(ops::Binary::Kind::Add,
                                  builder.times(*position, static_cast<double>(shape[axis])), index)
                 : index;
    extent *= shape[axis];
  }
  merged.insert(merged.begin() + place, extent);
  return builder.gather(builder.reshape(builder.transpose(x, others), merged), place, *position);
}

Results index_put(const Call& call) {
  Builder& builder = call.builder;
  const onnx::Operands indices = call.optional_tensors("indices");
  const bool adds = call.flag("accumulate");
  const ValueId values = call.operand("values");
  Shape shape = builder.shape(call.x());
  if (indices.size() == 1 && indices[0] && builder.dtype(*indices[0]) == DType::Bool && !adds &&
      builder.type(values).elements() == 1) {
    Shape mask = builder.shape(*indices[0]);
    mask.resize(shape.size(), 1);
    return {
        builder.select(builder.reshape(*indices[0], mask), builder.reshape(values, {}), call.x())};
  }
  return {
      overwritten(builder, call.x(), indexed(call, positions_in(builder, shape)), values, adds)};
}

ValueId along_dim(const Call& call, ValueId x) {
  Builder& builder = call.builder;
  const ValueId index = call.tensor("index");
  return builder.gather(x, call.axis("dim"),
                        builder.reshape(index, {builder.type(index).elements()}));
}

Results index_copy(const Call& call) {
  const ValueId positions =
      along_dim(call, positions_in(call.builder, call.builder.shape(call.x())));
  return {overwritten(call.builder, call.x(), positions, call.tensor("source"),
                      call.type.starts_with("aten.index_add"))};
}

Results embedding(const Call& call) {
  call.ignore({"padding_idx", "scale_grad_by_freq", "sparse"});
  return {call.builder.gather(call.x(), 0, call.tensor("indices"))};
}

Results gather(const Call& call) {
  call.ignore({"sparse_grad"});
  return call.onnx("GatherElements", {call.x(), call.tensor("index")},
                   {{"axis", call.axis("dim")}});
}

Results scatter(const Call& call) {
  Builder& builder = call.builder;
  const ValueId index = call.tensor("index");
  const Shape shape = builder.shape(index);
  ValueId values = call.operand(call.name_at(3));
  if (builder.rank(values) == 0) values = builder.broadcast(values, shape);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis)
    values = builder.slice(values, axis, 0, shape[axis]);
  const std::string_view reduction = call.type.starts_with("aten.scatter_add") ? "add" : "none";
  return call.onnx("ScatterElements", {call.x(), index, values},
                   {{"axis", call.axis("dim")}, {"reduction", reduction}});
}

Results triangle(const Call& call) {
  return call.onnx("Trilu", {call.x(), call.builder.integer(call.integer("diagonal", 0))},
                   {{"upper", int64_t{call.type.starts_with("aten.triu")}}});
}

Results one_hot(const Call& call) {
  Builder& builder = call.builder;
  const int64_t classes = call.integer("num_classes", -1);
  if (classes < 0) unsupported("the data decides its count of classes");
  const ValueId x = builder.unsqueeze(call.x(), builder.rank(call.x()));
  return {builder.compare(ops::Compare::Kind::Equal, x, builder.iota(classes))};
}

constexpr Operator kAtenIndexing[] = {
    {"index _unsafe_index", [](const Call& c) { return Results{indexed(c, c.x())}; }},
    {"index_put", index_put},
    {"index_select", [](const Call& c) { return Results{along_dim(c, c.x())}; }},
    {"index_copy index_add", index_copy},
    {"embedding", embedding},
    {"gather", gather},
    {"scatter scatter_add", scatter},
    {"triu tril", triangle},
    {"one_hot", one_hot},
};

}  // namespace

std::span<const Operator> indexing_operators() { return kAtenIndexing; }

ValueId positions_in(Builder& builder, const Shape& shape) {
  return builder.reshape(builder.iota(element_count(shape)), shape);
}

ValueId overwritten(Builder& builder, ValueId x, ValueId positions, ValueId values, bool adds) {
  const int64_t count = builder.type(positions).elements();
  if (count == 0) return x;
  values = builder.reshape(builder.broadcast(values, builder.shape(positions)), {count});
  if (!adds && builder.is_constant(positions)) {
    if (const auto joined =
            with_run_replaced(builder, x, builder.contents(positions).ints(), values))
      return *joined;
  }
  ops::Scatter op;
  op.kind = adds ? ops::Scatter::Kind::Add : ops::Scatter::Kind::Replace;
  const ValueId flat = builder.reshape(x, {builder.type(x).elements()});
  return builder.reshape(builder.add(op, {flat, builder.reshape(positions, {count}), values}),
                         builder.shape(x));
}

}  // namespace tg::torch
