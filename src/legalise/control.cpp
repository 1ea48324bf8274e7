// Rules that turn decisions at run time into a fixed sequence of operators.

#include <algorithm>

#include "graph/ops/binary.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/compare.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/custom.hpp"
#include "graph/ops/foreign.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/if.hpp"
#include "graph/ops/non_max_suppression.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/scatter.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/ops/select.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/top_k.hpp"
#include "legalise/rewrites.hpp"
#include "passes/arithmetic.hpp"

namespace tg::legalise {
namespace {

using namespace ops;
using namespace passes;
using enum Binary::Kind;

/// Whether running a branch in vain costs little, and cannot fail.
bool is_small_and_harmless(const Graph& branch) {
  constexpr size_t kMostNodes = 16;
  return branch.nodes.size() <= kMostNodes &&
         std::all_of(branch.nodes.begin(), branch.nodes.end(), [&](const Node& node) {
           const bool may_divide_by_zero =
               node.as<ops::Binary>() && !is_float(branch.type(node.outputs[0]).dtype);
           const bool indexes = node.as<ops::Gather>() || node.as<ops::Scatter>();
           const bool is_opaque =
               node.as<ops::Custom>() || node.as<ops::Foreign>() || node.as<ops::Scratch>();
           return subgraphs(*node.op).empty() && !node.traits().multiplies &&
                  !node.as<ops::Convert>() && !may_divide_by_zero && !indexes && !is_opaque;
         });
}

/// Non-maximum suppression as arithmetic on the best-scored candidates of each image and class.
class Suppression {
 public:
  Suppression(const View& view, const Node& node)
      : op_(*node.as<NonMaxSuppression>()),
        patch_(view, node),
        shape_(view.type(node.inputs[1]).shape) {
    lists_ = shape_[0] * shape_[1];
    count_ = std::min(shape_[2], std::max<int64_t>(4 * op_.most, 128));
  }

  bool is_affordable() const {
    return lists_ > 0 && op_.most > 0 && count_ > 0 && count_ * count_ * lists_ <= 1 << 24;
  }

  Patch build(ValueId boxes, ValueId scores) && {
    const auto [best, picked] = top(patch_.add_reshape(scores, {lists_, shape_[2]}), count_);
    const ValueId in_all_images = add_binary(
        patch_, Add, picked,
        table(DType::I64, {lists_, 1}, [&](int64_t list) { return list / shape_[1] * shape_[2]; }));
    const ValueId corners = patch_.add_node(
        Gather(), {patch_.add_reshape(boxes, {shape_[0] * shape_[2], 4}), in_all_images});
    const ValueId suppressors = add_binary(
        patch_, Mul, overlaps_too_much(corners),
        table(DType::F32, {count_, count_}, [&](int64_t i) { return i % count_ < i / count_; }));
    const ValueId alone =
        greater(add_with_scalar(patch_, Mul, reduce(Reduce::Kind::Max, suppressors, 2), -1), -0.5);
    return list_rows(add_binary(patch_, Mul, alone, greater(best, op_.score_threshold)), picked);
  }

 private:
  ValueId table(DType dtype, const Shape& shape, const std::function<int64_t(int64_t)>& entry) {
    Shape numbers(element_count(shape));
    for (int64_t i = 0; i < std::ssize(numbers); ++i) numbers[i] = entry(i);
    return patch_.add_constant(Tensor::from_ints({dtype, shape}, numbers));
  }
  ValueId cast(ValueId x, DType to) {
    return patch_.add_node(Cast(), {x}, TensorType{to, patch_.type(x).shape});
  }
  /// 1 or 0, as a float.
  ValueId greater(ValueId x, double than) {
    Compare op;
    op.kind = Compare::Kind::Greater;
    return cast(patch_.add_node(op, {x, add_filled(patch_, {patch_.type(x).dtype}, than)}),
                DType::F32);
  }
  ValueId reduce(Reduce::Kind kind, ValueId x, int64_t axis) {
    Reduce op;
    op.kind = kind;
    op.axes = {axis};
    return patch_.add_node(op, {x});
  }
  /// Along the last axis.
  std::pair<ValueId, ValueId> top(ValueId x, int64_t count) {
    TopK op;
    op.axis = patch_.type(x).rank() - 1;
    op.count = count;
    const std::vector<ValueId> results =
        patch_.add_node_with_outputs(op, {x}, op.infer(std::vector{patch_.type(x)}));
    return {results[0], results[1]};
  }

  /// [lists, count, count]: whether the intersection over the union is over the threshold.
  ValueId overlaps_too_much(ValueId corners) {
    const auto pair_from = [&](int64_t first) {
      Slice op;
      op.start = {0, 0, first};
      op.size = {lists_, count_, 2};
      op.step = {1, 1, 1};
      return patch_.add_node(op, {corners});
    };
    const auto crossed = [&](Binary::Kind kind, ValueId x, int64_t depth) {
      const ValueId down = patch_.add_reshape(x, {lists_, count_, 1, depth});
      return add_binary(patch_, kind, down, patch_.add_reshape(x, {lists_, 1, count_, depth}));
    };
    const ValueId one = pair_from(0);
    const ValueId other = pair_from(2);
    const ValueId low = add_binary(patch_, Min, one, other);
    const ValueId high = add_binary(patch_, Max, one, other);
    const ValueId shared_high = crossed(Min, high, 2);
    const ValueId shared = reduce(
        Reduce::Kind::Product, add_binary(patch_, Sub, shared_high, crossed(Max, low, 2), {0}), 3);
    const ValueId areas =
        crossed(Add, reduce(Reduce::Kind::Product, add_binary(patch_, Sub, high, low), 2), 1);
    const ValueId united =
        add_binary(patch_, Sub, patch_.add_reshape(areas, {lists_, count_, count_}), shared);
    return greater(
        add_binary(patch_, Sub, shared, add_with_scalar(patch_, Mul, united, op_.iou_threshold)),
        0);
  }

  /// TopK keeps equal elements in order, so on flags it moves the kept ones to the front.
  Patch list_rows(ValueId kept, ValueId picked) {
    const int64_t most = std::min(op_.most, count_);
    const auto [flags, places] = top(kept, most);
    const ValueId in_all_lists =
        add_binary(patch_, Add, places,
                   table(DType::I64, {lists_, 1}, [&](int64_t list) { return list * count_; }));
    const ValueId box =
        patch_.add_node(Gather(), {patch_.add_reshape(picked, {lists_ * count_, 1}),
                                   patch_.add_reshape(in_all_lists, {lists_ * most})});
    const ValueId image_and_class = table(DType::I64, {lists_ * most, 2}, [&](int64_t i) {
      return i % 2 ? i / 2 / most % shape_[1] : i / 2 / most / shape_[1];
    });
    Concat columns;
    columns.axis = 1;
    const ValueId all_rows = patch_.add_node(columns, {image_and_class, box});
    const auto [filled, order] = top(patch_.add_reshape(flags, {lists_ * most}), lists_ * most);
    const ValueId is_filled = cast(filled, DType::I64);
    const ValueId sorted = patch_.add_node(Gather(), {all_rows, order});
    Pad unused_rows;
    unused_rows.before = {0, 0};
    unused_rows.after = {lists_ * (op_.most - most), 0};
    patch_.yield(unused_rows, {add_binary(patch_, Mul, sorted,
                                          patch_.add_reshape(is_filled, {lists_ * most, 1}))});
    return patch_.yield(reduce(Reduce::Kind::Sum, is_filled, 0));
  }

  const NonMaxSuppression& op_;
  Patch patch_;
  Shape shape_;    ///< The shape of the scores: images, classes, boxes.
  int64_t lists_;  ///< One for each image and class.
  int64_t count_;  ///< Candidates in a list.
};

}  // namespace

Result if_as_select(const View& view, const Node& node, const Limits&) {
  const auto* op = node.as<If>();
  if (!op || !is_small_and_harmless(*op->then_graph) || !is_small_and_harmless(*op->else_graph))
    return std::nullopt;
  Patch patch(view, node);
  const std::vector<ValueId> operands(node.inputs.begin() + 1, node.inputs.end());
  const std::vector<ValueId> if_true = patch.add_graph(*op->then_graph, operands);
  const std::vector<ValueId> if_false = patch.add_graph(*op->else_graph, operands);
  const ValueId condition = patch.add_reshape(node.inputs[0], {});
  for (size_t i = 0; i < if_true.size(); ++i)
    patch.yield(Select(), {condition, if_true[i], if_false[i]});
  return patch;
}

Result suppression_from_top_k(const View& view, const Node& node, const Limits&) {
  if (!node.as<NonMaxSuppression>() || view.type(node.inputs[0]).dtype != DType::F32)
    return std::nullopt;
  Suppression suppression(view, node);
  if (!suppression.is_affordable()) return std::nullopt;
  return std::move(suppression).build(node.inputs[0], node.inputs[1]);
}

}  // namespace tg::legalise
