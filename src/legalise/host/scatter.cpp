// A Scatter from LiteRT's UNSORTED_SEGMENT operators, which start from an empty tensor.

#include "graph/ops/scatter.hpp"

#include <algorithm>

#include "formats/tflite/segments.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/elements.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/select.hpp"
#include "legalise/host/rewrites.hpp"
#include "passes/arithmetic.hpp"

namespace tg::legalise {
namespace {

using namespace passes;
using ops::Binary;
using ops::Scatter;

ValueId add_segments(Patch& patch, Scatter::Kind kind, const TensorType& type, ValueId rows,
                     ValueId updates) {
  Scatter op;
  op.kind = kind;
  return patch.add_node(
      op, {add_filled(patch, type, tflite::empty_segment(kind, type.dtype)), rows, updates});
}

bool is_segments(const View& view, const Node& node, Scatter::Kind kind) {
  const Value& start = view.value(node.inputs[0]);
  const double empty = tflite::empty_segment(kind, start.type.dtype);
  return start.is_constant() && view.type(node.inputs[1]).dtype == DType::I32 &&
         std::ranges::all_of(start.constant().doubles(), [&](double one) { return one == empty; });
}

/// The rows in int32, counted from the start. One that lies past the end stays there.
ValueId rows_from_start(Patch& patch, ValueId rows, int64_t count) {
  const auto extent = static_cast<double>(count);
  if (patch.type(rows).dtype == DType::I64)
    rows = add_with_scalar(patch, Binary::Kind::Min, rows, extent);
  rows = add_cast(patch, rows, DType::I32);
  const ValueId is_negative =
      add_cast(patch, add_comparison(patch, ops::Compare::Kind::Less, rows, 0), DType::I32);
  return add_binary(patch, Binary::Kind::Add, rows,
                    add_with_scalar(patch, Binary::Kind::Mul, is_negative, extent));
}

ValueId add_numbers(Patch& patch, int64_t count, int64_t first) {
  return patch.add_constant(
      Tensor::from_ints({DType::I32, {count}}, ops::progression<Shape>(count, first, 1)));
}

}  // namespace

Result scatter_from_segments(const View& view, const Node& node, const Limits&) {
  const auto* scatter = node.as<Scatter>();
  if (!scatter) return std::nullopt;
  const Scatter::Kind kind = scatter->kind;
  const ValueId start = node.inputs[0];
  const ValueId updates = node.inputs[2];
  const TensorType& type = view.type(start);
  const bool replaces = kind == Scatter::Kind::Replace;
  const bool has_segments = type.dtype == DType::F32 || (type.dtype == DType::I32 && !type.quant);
  if (!replaces && (!has_segments || is_segments(view, node, kind))) return std::nullopt;
  const int64_t count = type.shape[0];
  Patch patch(view, node);
  const ValueId rows = rows_from_start(patch, node.inputs[1], count);
  // For each row, where its last update lies behind the old rows. It is negative if there is none.
  const auto last_updates = [&] {
    return add_segments(patch, Scatter::Kind::Max, {DType::I32, {count}}, rows,
                        add_numbers(patch, view.type(updates).shape[0], count));
  };
  if (replaces) {
    const ValueId both = patch.add_node(ops::Concat{}, {start, updates});
    const ValueId last = last_updates();
    return patch.yield(ops::Gather{}, {both, add_binary(patch, Binary::Kind::Max, last,
                                                        add_numbers(patch, count, 0))});
  }
  const ValueId combined = add_binary(patch,
                                      kind == Scatter::Kind::Add   ? Binary::Kind::Add
                                      : kind == Scatter::Kind::Mul ? Binary::Kind::Mul
                                      : kind == Scatter::Kind::Min ? Binary::Kind::Min
                                                                   : Binary::Kind::Max,
                                      start, add_segments(patch, kind, type, rows, updates));
  if (kind < Scatter::Kind::Min || !is_float(type.dtype)) return patch.yield(combined);
  // An empty segment holds a finite number, which must not replace an infinity.
  Shape column(type.rank(), 1);
  column[0] = count;
  const ValueId is_empty = add_comparison(patch, ops::Compare::Kind::Less, last_updates(), 0);
  return patch.yield(ops::Select{}, {patch.add_reshape(is_empty, column), start, combined});
}

}  // namespace tg::legalise
