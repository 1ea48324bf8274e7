// Selections by value, and sizes that depend on the data, in LiteRT's operators.

#include <cfloat>
#include <cmath>
#include <utility>

#include "formats/tflite/litert.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/cumulative_sum.hpp"
#include "graph/ops/elements.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/non_max_suppression.hpp"
#include "graph/ops/non_zero.hpp"
#include "graph/ops/scatter.hpp"
#include "graph/ops/select.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/trim.hpp"
#include "legalise/host/rewrites.hpp"
#include "passes/arithmetic.hpp"

namespace tg::legalise {
namespace {

/// Each image and class takes five operators.
constexpr int64_t kMostSuppressions = 4096;

Tensor counting(DType dtype, int64_t count) {
  return Tensor::from_ints({dtype, {count}}, ops::progression<Shape>(count, 0, 1));
}

ops::Compare less_than() {
  ops::Compare op;
  op.kind = ops::Compare::Kind::Less;
  return op;
}

/// Row `index` of `x`, without the first axis.
ValueId add_row(Patch& patch, ValueId x, int64_t index) {
  ops::Slice op;
  op.size = patch.type(x).shape;
  op.start.assign(op.size.size(), 0);
  op.step.assign(op.size.size(), 1);
  op.start[0] = index;
  const bool is_all = std::exchange(op.size[0], 1) == 1;
  return patch.add_reshape(is_all ? x : patch.add_node(op, {x}),
                           {op.size.begin() + 1, op.size.end()});
}

ValueId add_real_numbers(Patch& patch, ValueId x) {
  const TensorType real{DType::F32, patch.type(x).shape};
  return patch.type(x) == real ? x : patch.add_node(ops::Convert{}, {x}, real);
}

/// LiteRT also suppresses a box whose overlap equals its threshold, and reads denormals as zero. It
/// takes a box again and again unless that box suppresses itself, so the threshold ends at 1.
float inclusive_threshold(float exclusive) {
  const float next = std::nextafter(exclusive, HUGE_VALF);
  return next > 0 ? std::clamp(next, FLT_MIN, 1.0F) : next;
}

/// A box without area does not suppress itself either, and rounding makes such boxes. So each side
/// of the boxes [B, N, 4] gets a length of at least a few last bits.
ValueId add_with_area(Patch& patch, ValueId boxes) {
  using enum ops::Binary::Kind;
  const auto corner = [&](int64_t first) {
    ops::Slice op;
    op.size = patch.type(boxes).shape;
    op.size[2] = 2;
    op.start = {0, 0, first};
    op.step = {1, 1, 1};
    return patch.add_node(op, {boxes});
  };
  const ValueId one = corner(0);
  const ValueId other = corner(2);
  const ValueId low = passes::add_binary(patch, Min, one, other);
  const ValueId high = passes::add_binary(patch, Max, one, other);
  const ValueId size = passes::add_unary(patch, ops::Unary::Kind::Abs, low);
  const ValueId least_side = passes::add_with_scalar(
      patch, Max, passes::add_with_scalar(patch, Mul, size, 2 * FLT_EPSILON), 1e-15);
  const ValueId least_high = passes::add_binary(patch, Add, low, least_side);
  ops::Concat corners;
  corners.axis = 2;
  return patch.add_node(corners, {low, passes::add_binary(patch, Max, high, least_high)});
}

}  // namespace

Result non_zero_from_segments(const View& view, const Node& node, const Limits&) {
  if (!node.as<ops::NonZero>()) return std::nullopt;
  using enum ops::Binary::Kind;
  const int64_t size = view.type(node.inputs[0]).elements();
  if (size == 0 || size > INT32_MAX) return std::nullopt;
  Patch patch(view, node);
  const ValueId flags = add_cast(patch, node.inputs[0], DType::I32);
  const ValueId counts = patch.add_node(ops::CumulativeSum{}, {flags});
  // The index of each true element is added to its own row. The others add zero to the first.
  const ValueId rows =
      passes::add_binary(patch, Mul, flags, passes::add_with_scalar(patch, Sub, counts, 1));
  const ValueId indices =
      passes::add_binary(patch, Mul, flags, patch.add_constant(counting(DType::I32, size)));
  ops::Scatter sum;
  sum.kind = ops::Scatter::Kind::Add;
  const ValueId found =
      patch.add_node(sum, {passes::add_filled(patch, {DType::I32, {size}}, 0), rows, indices});
  patch.yield(add_cast(patch, found, view.type(node.outputs[0]).dtype));
  return patch.yield(
      add_cast(patch, add_row(patch, counts, size - 1), view.type(node.outputs[1]).dtype));
}

Result suppression_line_by_line(const View& view, const Node& node, const Limits&) {
  const auto* op = node.as<ops::NonMaxSuppression>();
  if (!op) return std::nullopt;
  const Shape shape = view.type(node.inputs[1]).shape;
  const int64_t lines = shape[0] * shape[1];
  const int64_t total = lines * op->most;
  if (total == 0 || lines > kMostSuppressions) return std::nullopt;
  Patch patch(view, node);
  const ValueId boxes = add_with_area(patch, add_real_numbers(patch, node.inputs[0]));
  const ValueId scores =
      patch.add_reshape(add_real_numbers(patch, node.inputs[1]), {lines, shape[2]});
  const ValueId most = passes::add_filled(patch, {DType::I32}, static_cast<double>(op->most));
  const ValueId overlap =
      passes::add_filled(patch, {DType::F32}, inclusive_threshold(op->iou_threshold));
  const ValueId least_score = passes::add_filled(patch, {DType::F32}, op->score_threshold);
  const ValueId places = patch.add_constant(counting(DType::I32, op->most));
  std::vector<ValueId> picks;
  std::vector<ValueId> is_filled;
  Shape labels;
  ValueId corners = boxes;
  ValueId count = most;
  for (int64_t line = 0; line < lines; ++line) {
    if (line % shape[1] == 0) corners = add_row(patch, boxes, line / shape[1]);
    const std::vector<ValueId> found = patch.add_node_with_outputs(
        tflite::as_foreign(tflite::Builtin::NonMaxSuppression, 5),
        {corners, add_row(patch, scores, line), most, overlap, least_score},
        {{DType::I32, {op->most}}, {DType::I32}});
    picks.push_back(found[0]);
    count = found[1];
    if (lines > 1) is_filled.push_back(patch.add_node(less_than(), {places, count}));
    for (int64_t i = 0; i < op->most; ++i)
      labels.insert(labels.end(), {line / shape[1], line % shape[1]});
  }
  ops::Concat beside;
  beside.axis = 1;
  const ValueId all = lines == 1 ? picks[0] : patch.add_node(ops::Concat{}, picks);
  ValueId rows = patch.add_node(
      beside, {patch.add_constant(Tensor::from_ints({DType::I32, {total, 2}}, labels)),
               patch.add_reshape(all, {total, 1})});
  if (lines > 1) {
    // The filled rows of all lines move to the front, and zeros follow them.
    const std::vector<ValueId> kept =
        patch.add_node_with_outputs(ops::NonZero{}, {patch.add_node(ops::Concat{}, is_filled)},
                                    {{DType::I32, {total}}, {DType::I32}});
    count = kept[1];
    const ValueId is_kept =
        patch.add_node(less_than(), {patch.add_constant(counting(DType::I32, total)), count});
    rows = passes::add_binary(patch, ops::Binary::Kind::Mul,
                              patch.add_node(ops::Gather{}, {rows, kept[0]}),
                              patch.add_reshape(add_cast(patch, is_kept, DType::I32), {total, 1}));
  }
  patch.yield(add_cast(patch, rows, view.type(node.outputs[0]).dtype));
  return patch.yield(add_cast(patch, count, view.type(node.outputs[1]).dtype));
}

Result mask_within_range(const View& view, const Node& node) {
  if (!node.as<ops::Convert>() || view.type(node.inputs[0]).dtype != DType::F32)
    return std::nullopt;
  const Node* select = view.producer_of_kind<ops::Select>(node.inputs[0]);
  const std::optional<Quantisation>& quant = view.type(node.outputs[0]).quant;
  if (!select || !quant || quant->is_per_axis()) return std::nullopt;
  const double reach = 0x1p24 * quant->scale();
  for (const size_t index : {1, 2}) {
    const std::optional<double> fill = passes::scalar_of(view, select->inputs[index]);
    if (!fill || !(std::abs(*fill) > 2 * reach)) continue;
    Patch patch(view, node);
    std::vector<ValueId> operands = select->inputs;
    operands[index] =
        passes::add_filled(patch, view.type(operands[index]), std::copysign(reach, *fill));
    return patch.yield(*node.op, {patch.add_node(*select->op, operands)});
  }
  return std::nullopt;
}

void trim_by_where(Graph& graph) {
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (const auto* trim = node.as<ops::Trim>()) {
      const int64_t extent = graph.type(node.inputs[0]).shape[trim->axis];
      const auto name = [&](const char* step) { return node.layer() + "/" + step; };
      const auto add = [&](const Op& op, std::vector<ValueId> operands, const char* step,
                           TensorType type) {
        const ValueId result = graph.add_value(name(step), std::move(type));
        graph.nodes.push_back({op.clone(), std::move(operands), {result}, node.sources});
        return result;
      };
      const ValueId places =
          graph.add_constant(name("places"), counting(graph.type(node.inputs[1]).dtype, extent));
      const ValueId is_meant =
          add(less_than(), {places, node.inputs[1]}, "is_meant", {DType::Bool, {extent}});
      const ValueId column = add(tflite::as_foreign(tflite::Builtin::Where, 1), {is_meant}, "where",
                                 {DType::I64, {extent, 1}});
      const ValueId open =
          graph.add_constant(name("shape"), Tensor::from_ints({DType::I32, {1}}, Shape{-1}));
      node.inputs[1] = add(tflite::as_foreign(tflite::Builtin::Reshape, 2), {column, open},
                           "indices", {DType::I64, {extent}});
      ops::Gather gather;
      gather.axis = trim->axis;
      node.op = gather.clone();
    }
    graph.nodes.push_back(std::move(node));
  }
}

}  // namespace tg::legalise
