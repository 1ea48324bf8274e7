// Rewrites that move and remove transposes.
#include <algorithm>
#include <functional>

#include "graph/ops/arg_max.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/softmax.hpp"
#include "graph/ops/transpose.hpp"
#include "passes/rewrites.hpp"

namespace tg::passes {
namespace {

using namespace ops;
using Order = std::vector<int64_t>;

/// How many nodes of preprocessing a Transpose is hoisted over.
constexpr int kMaxHoistedNodes = 32;

Order inverse(const Order& order) {
  Order result(order.size());
  for (int64_t axis = 0; axis < std::ssize(order); ++axis) result[order[axis]] = axis;
  return result;
}

Shape permuted(const Shape& numbers, const Order& order) {
  Shape result;
  for (const int64_t axis : order) result.push_back(numbers[axis]);
  return result;
}

Shape with_rank(Shape shape, size_t rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

bool moves_no_data(const Shape& shape, Order order) {
  std::erase_if(order, [&](int64_t axis) { return shape[axis] == 1; });
  return std::is_sorted(order.begin(), order.end());
}

bool has_one_scale_at_most(const TensorType& type) {
  return !type.quant || !type.quant->is_per_axis();
}

/// A Transpose of a model may declare another scale for the same stored numbers.
bool is_plain_transpose(const View& view, const Node& node) {
  return node.as<Transpose>() &&
         view.type(node.inputs[0]).same_encoding(view.type(node.outputs[0]));
}

const Node* transpose_making(const View& view, ValueId id) {
  const Node* node = view.producer(id);
  return node && is_plain_transpose(view, *node) ? node : nullptr;
}

const Node* earlier_transpose(const View& view, ValueId id, const Order& order) {
  for (const Node* reader : view.earlier_readers(id)) {
    if (is_plain_transpose(view, *reader) && reader->as<Transpose>()->order == order) return reader;
  }
  return nullptr;
}

/// The operands that share the layout of the result; the others are indices or a fill value.
std::span<const ValueId> data_operands(const Node& node) {
  return std::span(node.inputs)
      .first(node.traits().is_elementwise || node.as<Concat>() ? node.inputs.size() : 1);
}

/// An operator for operands that are transposed by some order, and the order by which its result
/// then is transposed.
struct Relaid {
  std::unique_ptr<Op> op;
  Order result_order;
};

/// `order` for a tensor that lacks `axes`.
Order without_axes(const Order& order, const std::vector<int64_t>& axes) {
  Order result;
  for (const int64_t axis : order) {
    if (std::count(axes.begin(), axes.end(), axis) > 0) continue;
    result.push_back(
        axis - std::count_if(axes.begin(), axes.end(), [&](int64_t gone) { return gone < axis; }));
  }
  return result;
}

std::optional<Relaid> relay(const View& view, const Node& node, const Order& order) {
  const auto is_simple = [&](ValueId id) { return has_one_scale_at_most(view.type(id)); };
  if (!is_simple(node.outputs[0]) ||
      !std::all_of(node.inputs.begin(), node.inputs.end(), is_simple)) {
    return std::nullopt;
  }
  const Order place = inverse(order);
  Relaid relaid{node.op->clone(), order};
  Op* op = relaid.op.get();
  if (auto* concat = dynamic_cast<Concat*>(op)) {
    concat->axis = place[concat->axis];
  } else if (auto* gather = dynamic_cast<Gather*>(op)) {
    if (view.type(node.inputs[1]).rank() != 1) return std::nullopt;
    gather->axis = place[gather->axis];
  } else if (auto* pad = dynamic_cast<Pad*>(op)) {
    for (Shape* list : {&pad->before, &pad->after}) *list = permuted(*list, order);
  } else if (auto* slice = dynamic_cast<Slice*>(op)) {
    for (Shape* list : {&slice->start, &slice->size, &slice->step}) *list = permuted(*list, order);
  } else if (auto* reduce = dynamic_cast<Reduce*>(op)) {
    if (!reduce->keep_axes) relaid.result_order = without_axes(order, reduce->axes);
    for (int64_t& axis : reduce->axes) axis = place[axis];
    std::sort(reduce->axes.begin(), reduce->axes.end());
  } else if (auto* arg_max = dynamic_cast<ArgMax*>(op)) {
    relaid.result_order = without_axes(order, {arg_max->axis});
    arg_max->axis = place[arg_max->axis];
  } else if (node.as<Softmax>()) {
    if (order.back() != std::ssize(order) - 1) return std::nullopt;
  } else if (!node.traits().is_elementwise ||
             view.type(node.outputs[0]).rank() != std::ssize(order)) {
    return std::nullopt;
  }
  return relaid;
}

/// Adds the relaid node; `transposed` gives each of its data operands in the new layout.
ValueId add_relaid(Patch& patch, const Node& node, const Relaid& relaid,
                   const std::function<ValueId(ValueId)>& transposed) {
  std::vector<ValueId> operands = node.inputs;
  const TensorType result = patch.type(node.outputs[0]);
  for (size_t i = 0; i < data_operands(node).size(); ++i) {
    const TensorType type = patch.type(operands[i]);
    const bool is_broadcast_scalar = type.elements() == 1 && type.rank() < result.rank();
    if (!is_broadcast_scalar) operands[i] = transposed(operands[i]);
  }
  return patch.add_node(*relaid.op, operands,
                        result.with_shape(permuted(result.shape, relaid.result_order)));
}

ValueId add_ranked_transpose(Patch& patch, ValueId id, const Order& order) {
  const ValueId ranked = patch.add_reshape(id, with_rank(patch.type(id).shape, order.size()));
  return patch.add_transpose(ranked, order);
}

/// Of a node's operands, the Transpose that moves the most elements.
const Node* largest_transpose(const View& view, const Node& node) {
  const Node* largest = nullptr;
  for (const ValueId id : data_operands(node)) {
    const Node* each = transpose_making(view, id);
    if (each &&
        (!largest || view.type(id).elements() > view.type(largest->outputs[0]).elements())) {
      largest = each;
    }
  }
  return largest;
}

/// Whether `id` comes from inputs by way of at most `budget` nodes that can all be relaid.
bool leads_to_inputs(const View& view, ValueId id, const Order& order, int& budget) {
  if (view.is_constant(id)) return true;
  if (view.type(id).rank() != std::ssize(order)) return false;
  if (view.is_input(id)) return true;
  const Node* node = view.private_producer(id);
  // What gives a quantised model's input its scale stays at that input.
  if (!node || node->as<Convert>() || (node->as<Cast>() && view.type(id).quant) ||
      node->as<Reduce>() || node->as<ArgMax>() || --budget < 0 || !relay(view, *node, order)) {
    return false;
  }
  const std::span<const ValueId> operands = data_operands(*node);
  return std::all_of(operands.begin(), operands.end(),
                     [&](ValueId each) { return leads_to_inputs(view, each, order, budget); });
}

}  // namespace

std::optional<Patch> merge_transposes(const View& view, const Node& node) {
  const auto* second = node.as<Transpose>();
  const Node* first = second ? view.producer_of_kind<Transpose>(node.inputs[0]) : nullptr;
  if (!first) return std::nullopt;
  Transpose both;
  both.order = permuted(first->as<Transpose>()->order, second->order);
  return Patch(view, node).yield(both, first->inputs);
}

std::optional<Patch> sink_transpose(const View& view, const Node& node) {
  // The Convert of a quantised model stays at its output.
  if (node.inputs.empty() || (node.as<Convert>() && view.is_output(node.outputs[0]))) {
    return std::nullopt;
  }
  const Node* transpose = largest_transpose(view, node);
  if (!transpose) return std::nullopt;
  const Order& order = transpose->as<Transpose>()->order;
  const Order undo = inverse(order);
  const std::optional<Relaid> relaid = relay(view, node, undo);
  if (!relaid) return std::nullopt;

  // Every operand must be had in the other layout without moving data at run time.
  Patch patch(view, node);
  bool is_free = true;
  const ValueId result = add_relaid(patch, node, *relaid, [&](ValueId id) {
    const Node* own = transpose_making(view, id);
    if (own && own->as<Transpose>()->order == order) return own->inputs[0];
    const Shape shape = with_rank(view.type(id).shape, undo.size());
    if (moves_no_data(shape, undo)) return patch.add_reshape(id, permuted(shape, undo));
    if (view.is_constant(id)) return add_ranked_transpose(patch, id, undo);
    // Trading for a twin must remove a Transpose, or the next rewrite could trade back.
    const bool removes_one = view.use_count(transpose->outputs[0]) == 1;
    const Node* twin = removes_one ? earlier_transpose(view, id, undo) : nullptr;
    is_free &= twin != nullptr && twin != transpose;
    return twin ? twin->outputs[0] : id;
  });
  if (!is_free) return std::nullopt;
  return patch.yield(patch.add_transpose(result, inverse(relaid->result_order)));
}

std::optional<Patch> hoist_transpose_to_input(const View& view, const Node& node) {
  const Node* before = is_plain_transpose(view, node) ? view.producer(node.inputs[0]) : nullptr;
  if (!before) return std::nullopt;
  const Order& order = node.as<Transpose>()->order;
  int budget = kMaxHoistedNodes;
  if (!leads_to_inputs(view, node.inputs[0], order, budget)) return std::nullopt;
  Patch patch(view, node);
  patch.sources = before->sources;
  const auto transposed = [&](ValueId id) { return add_ranked_transpose(patch, id, order); };
  return patch.yield(add_relaid(patch, *before, *relay(view, *before, order), transposed));
}

std::optional<Patch> fold_transpose_into_weights(const View& view, const Node& node) {
  if (!node.as<FullyConnected>() || !view.is_constant(node.inputs[1])) return std::nullopt;
  const Node* flatten = view.producer_of_kind<Reshape>(node.inputs[0]);
  const Node* transpose = flatten ? transpose_making(view, flatten->inputs[0]) : nullptr;
  const TensorType& weights = view.type(node.inputs[1]);
  if (!transpose || (weights.quant && weights.quant->axis != 0)) return std::nullopt;

  // The axes that the Transpose moves must all lie within one row of the flattened tensor.
  const Order& order = transpose->as<Transpose>()->order;
  const Shape& shape = view.type(transpose->outputs[0]).shape;
  int64_t fixed = 0;
  while (fixed < std::ssize(order) && order[fixed] == fixed) ++fixed;
  const int64_t moved = element_count(std::span(shape).subspan(fixed));
  if (moved == 0 || weights.shape[1] % moved != 0 || order.size() - fixed + 2 > kMaxRank) {
    return std::nullopt;
  }
  Shape unfolded{weights.shape[0], weights.shape[1] / moved};
  Order undo{0, 1};
  for (int64_t axis = fixed; axis < std::ssize(order); ++axis) {
    unfolded.push_back(shape[axis]);
    undo.push_back(inverse(order)[axis] - fixed + 2);
  }
  Patch patch(view, node);
  std::vector<ValueId> operands = node.inputs;
  operands[1] = patch.add_transpose(patch.add_reshape(operands[1], unfolded), undo);
  operands[1] = patch.add_reshape(operands[1], weights.shape);
  patch.sources = flatten->sources;
  operands[0] = patch.add_node(*flatten->op, transpose->inputs, view.type(node.inputs[0]));
  patch.sources = node.sources;
  return patch.yield(*node.op, operands);
}

std::optional<Patch> transpose_as_reshape(const View& view, const Node& node) {
  const auto* transpose = node.as<Transpose>();
  if (!transpose || !moves_no_data(view.type(node.inputs[0]).shape, transpose->order)) {
    return std::nullopt;
  }
  Reshape reshape;
  reshape.shape = view.type(node.outputs[0]).shape;
  return Patch(view, node).yield(reshape, node.inputs);
}

}  // namespace tg::passes
