// Operators that choose elements by their values. Most give a size that depends on the data.
#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "formats/onnx/operators.hpp"
#include "graph/ops/non_max_suppression.hpp"
#include "graph/ops/non_zero.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/top_k.hpp"

namespace tg::onnx {
namespace {

using namespace ops;
using enum Binary::Kind;

Results top_k(Builder& builder, const Call& call) {
  ValueId x = call.input(0);
  TopK op;
  op.axis = normal_axis(call.integer("axis", -1), builder.rank(x));
  op.largest = call.flag("largest", true);
  std::optional<Padding> padding = builder.padding(x);
  const bool along_padding = padding && padding->axis == op.axis;
  // What is not meant comes last, also among equals.
  x = along_padding ? builder.masked(x, op.largest ? -HUGE_VAL : HUGE_VAL) : builder.unpadded(x);
  if (along_padding) padding.reset();
  if (call.has("k") || builder.is_knowable(call.input(1)) || padding) {
    op.count = call.has("k") ? call.integer("k") : call.whole_number(1, "k");
  } else {
    op.count = builder.shape(x)[op.axis];
    padding = {op.axis, builder.reshape(builder.cast(call.input(1), DType::I64), {})};
  }
  Results results = builder.add_node(op, {x});
  for (ValueId& id : results) id = builder.padded(id, padding);
  return results;
}

/// Boxes given as centre and size, as corners.
ValueId corners(Builder& builder, ValueId boxes) {
  const ValueId centres = builder.slice(boxes, 2, 0, 2);
  const ValueId reach = builder.times(builder.slice(boxes, 2, 2, 2), 0.5);
  return builder.concat({builder.binary(Sub, centres, reach), builder.binary(Add, centres, reach)},
                        2);
}

Results non_max_suppression(Builder& builder, const Call& call) {
  expect_rank("box tensor", builder.type(call.input(0)), 3);
  expect_rank("score tensor", builder.type(call.input(1)), 3);
  ValueId boxes = builder.unpadded(call.input(0));
  ValueId scores = builder.masked(call.input(1), -HUGE_VAL);
  if (builder.padding(call.input(0)) || builder.padding(call.input(1))) {
    if (!builder.padding(call.input(1)) || builder.padding(call.input(1))->axis != 2)
      unsupported("its count of images or classes depends on the data");
    const int64_t least = std::min(builder.shape(boxes)[1], builder.shape(scores)[2]);
    boxes = builder.slice(boxes, 1, 0, least);
    scores = builder.slice(scores, 2, 0, least);
  }
  NonMaxSuppression op;
  if (call.has_input(2))
    op.most =
        std::clamp<int64_t>(call.whole_number(2, "count of boxes"), 0, builder.shape(scores)[2]);
  if (call.has_input(3)) op.iou_threshold = static_cast<float>(call.number(3, "overlap threshold"));
  if (call.has_input(4)) op.score_threshold = static_cast<float>(call.number(4, "score threshold"));
  if (call.flag("center_point_box")) boxes = corners(builder, boxes);
  const Results results = builder.add_node(op, {boxes, scores});
  return {builder.padded(results[0], Padding{0, results[1]})};
}

/// The offsets of the elements of x that are not zero.
ValueId true_offsets(Builder& builder, ValueId x) {
  const ValueId flags = builder.reshape(builder.cast(builder.masked(x, 0), DType::Bool),
                                        {builder.type(x).elements()});
  if (builder.is_constant(flags)) {
    Shape offsets;
    const Tensor values = builder.contents(flags);
    builder.reserve({DType::I64, values.type.shape});
    for (int64_t i = 0; i < values.type.shape[0]; ++i) {
      if (values.bytes()[i]) offsets.push_back(i);
    }
    return builder.integers(offsets);
  }
  const Results results = builder.add_node(NonZero{}, {flags});
  if (builder.import().decides_counts)
    return builder.slice(results[0], 0, 0, builder.true_count(flags));
  return builder.padded(results[0], Padding{0, results[1]});
}

Results non_zero(Builder& builder, const Call& call) {
  Shape shape = builder.shape(call.input(0));
  if (shape.empty()) unsupported("runtimes disagree on its result for a scalar");
  const ValueId offsets = builder.unsqueeze(true_offsets(builder, call.input(0)), 0);
  if (shape.size() == 1) return {offsets};
  for (int64_t& extent : shape) extent = std::max<int64_t>(extent, 1);
  const ValueId steps =
      builder.binary(Div, offsets, builder.unsqueeze(builder.integers(strides_of(shape)), 1));
  return {builder.binary(Mod, steps, builder.unsqueeze(builder.integers(shape), 1))};
}

Results compress(Builder& builder, const Call& call) {
  ValueId x = call.input(0);
  expect_rank("condition", builder.type(call.input(1)), 1);
  if (!call.has("axis")) x = builder.reshape(x, {builder.type(x).elements()});
  return {builder.gather(x, normal_axis(call.integer("axis", 0), builder.rank(x)),
                         true_offsets(builder, call.input(1)))};
}

constexpr Operator kSelectionOperators[] = {
    // Sorted results are also valid where the node does not ask for them.
    {"TopK", top_k, 2, "axis k largest sorted"},
    {"NonMaxSuppression", non_max_suppression, 5, "center_point_box"},
    {"NonZero", non_zero, 1},
    {"Compress", compress, 2, "axis"},
};

}  // namespace

std::span<const Operator> selection_operators() { return kSelectionOperators; }

}  // namespace tg::onnx
