#include "compiler/partition/boundary.hpp"

#include <algorithm>

#include "graph/ops/cast.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/delegate.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/transpose.hpp"
#include "graph/ops/trim.hpp"

namespace tg::compiler {
namespace {

/// Whether `node` transposes by `order`, also as a Reshape where no element has to move.
bool reorders(const Graph& graph, const Node& node, const Shape& order) {
  if (const auto* transpose = node.as<ops::Transpose>()) return transpose->order == order;
  if (!node.as<ops::Reshape>()) return false;
  const Shape& from = graph.type(node.inputs[0]).shape;
  if (from.size() != order.size()) return false;
  Shape to;
  Shape moved;
  for (const int64_t axis : order) {
    to.push_back(from[axis]);
    if (from[axis] != 1) moved.push_back(axis);
  }
  return to == graph.type(node.outputs[0]).shape && std::is_sorted(moved.begin(), moved.end());
}

bool crosses_boundary(const Node& node) {
  return node.as<ops::Convert>() || node.as<ops::Cast>() || node.as<ops::Transpose>() ||
         node.as<ops::Reshape>() || node.as<ops::Trim>();
}

class Cutter {
 public:
  explicit Cutter(const Graph& model) : model_(model), uses_(model), taken_(model.nodes.size()) {}

  Boundary run(bool leaves_conversions) {
    boundary_.board = model_;
    Graph& board = boundary_.board;
    if (leaves_conversions) {
      for (ValueId& id : board.inputs) rename(id, board_input(id));
      for (ValueId& id : board.outputs) rename(id, board_output(id));
    }
    for (size_t i = 0; i < model_.outputs.size(); ++i) leave_trimming(i);
    board.nodes.clear();
    for (size_t i = 0; i < taken_.size(); ++i) {
      if (!taken_[i]) board.nodes.push_back(model_.nodes[i]);
    }
    std::reverse(boundary_.after.begin(), boundary_.after.end());
    return std::move(boundary_);
  }

 private:
  void rename(ValueId& port, ValueId inner) {
    boundary_.board.values[inner].name = model_.values[port].name;
    port = inner;
  }

  bool has_one_reader(ValueId id) const {
    return uses_.readers[id].size() == 1 && !uses_.is_output[id];
  }

  bool converts(const Node& node, ValueId real, ValueId stored) const {
    const TensorType& type = model_.type(stored);
    const bool is_narrower = type.quant ? !type.quant->is_per_axis()
                                        : is_half(type.dtype) && !is_half(model_.type(real).dtype);
    if (node.as<ops::Cast>()) return model_.type(real).dtype == DType::I64;
    return node.as<ops::Convert>() && is_float(model_.type(real).dtype) && is_narrower;
  }

  const Node& take(int index, std::vector<Node>& side) {
    taken_[index] = true;
    return side.emplace_back(model_.nodes[index]);
  }

  ValueId board_input(ValueId id) {
    if (!has_one_reader(id)) return id;
    const Node& first = model_.nodes[uses_.readers[id][0]];
    if (first.outputs.size() != 1 || !converts(first, id, first.outputs[0])) return id;
    id = take(uses_.readers[id][0], boundary_.before).outputs[0];
    if (!has_one_reader(id) || !reorders(model_, model_.nodes[uses_.readers[id][0]], {0, 2, 3, 1}))
      return id;
    return take(uses_.readers[id][0], boundary_.before).outputs[0];
  }

  /// The node that makes `id`, if it is still the board's and reads one value that a node of the
  /// board makes. The board's inputs and outputs must stay distinct tensors.
  const Node* removable_producer(ValueId id) const {
    const int index = uses_.producer[id];
    if (index == Uses::kNoProducer || taken_[index] || model_.nodes[index].inputs.size() != 1)
      return nullptr;
    const ValueId source = model_.nodes[index].inputs[0];
    const std::vector<ValueId>& ports = boundary_.board.outputs;
    const bool is_free = uses_.producer[source] != Uses::kNoProducer &&
                         !taken_[uses_.producer[source]] &&
                         std::find(ports.begin(), ports.end(), source) == ports.end();
    return is_free ? &model_.nodes[index] : nullptr;
  }

  ValueId board_output(ValueId id) {
    const Node* last = removable_producer(id);
    const bool is_listed_once = std::count(model_.outputs.begin(), model_.outputs.end(), id) == 1;
    if (!last || !is_listed_once || !uses_.readers[id].empty() ||
        !converts(*last, id, last->inputs[0]))
      return id;
    id = take(uses_.producer[id], boundary_.after).inputs[0];
    last = removable_producer(id);
    if (!last || !has_one_reader(id) || !reorders(model_, *last, {0, 3, 1, 2})) return id;
    return take(uses_.producer[id], boundary_.after).inputs[0];
  }

  /// The board gives an output of varying size whole, and its count as a further output.
  void leave_trimming(size_t port) {
    Graph& board = boundary_.board;
    const int index = uses_.producer[board.outputs[port]];
    if (index == Uses::kNoProducer || taken_[index] || !model_.nodes[index].as<ops::Trim>()) return;
    const std::vector<ValueId> operands = take(index, boundary_.after).inputs;
    rename(board.outputs[port], operands[0]);
    if (std::count(board.outputs.begin(), board.outputs.end(), operands[1]) > 0) return;
    board.outputs.push_back(operands[1]);
    board.values[operands[1]].name = board.values[operands[0]].name + "/count";
  }

  const Graph& model_;
  Uses uses_;
  std::vector<bool> taken_;
  Boundary boundary_;
};

}  // namespace

Boundary cut_at_boundary(const Graph& model, bool leaves_conversions) {
  return Cutter(model).run(leaves_conversions);
}

Graph without_trimming(const Graph& model) { return Cutter(model).run(false).board; }

Graph board_part(Graph whole) {
  if (has_isolated_calls(whole)) return whole;
  const auto is_off_board = [&](ValueId id) { return !whole.values[id].arena_offset; };
  const Uses uses(whole);
  std::vector<bool> is_applications(whole.nodes.size());
  for (ValueId& id : whole.inputs) {
    while (is_off_board(id) && uses.readers[id].size() == 1 &&
           crosses_boundary(whole.nodes[uses.readers[id][0]])) {
      is_applications[uses.readers[id][0]] = true;
      id = whole.nodes[uses.readers[id][0]].outputs[0];
    }
  }
  std::vector<ValueId> counts;
  for (ValueId& id : whole.outputs) {
    while (is_off_board(id) && uses.producer[id] != Uses::kNoProducer &&
           crosses_boundary(whole.nodes[uses.producer[id]])) {
      is_applications[uses.producer[id]] = true;
      const std::vector<ValueId>& operands = whole.nodes[uses.producer[id]].inputs;
      counts.insert(counts.end(), operands.begin() + 1, operands.end());
      id = operands[0];
    }
  }
  for (const ValueId id : counts) {
    if (std::ranges::count(whole.outputs, id) == 0) whole.outputs.push_back(id);
  }
  const Node* first = whole.nodes.data();
  std::erase_if(whole.nodes, [&](const Node& node) { return is_applications[&node - first]; });
  return whole;
}

Graph join_at_boundary(const Graph& model, const Boundary& boundary, Graph compiled_board) {
  Graph whole = std::move(compiled_board);
  whole.nodes.insert(whole.nodes.begin(), boundary.before.begin(), boundary.before.end());
  whole.nodes.insert(whole.nodes.end(), boundary.after.begin(), boundary.after.end());
  whole.inputs = model.inputs;
  whole.outputs = model.outputs;
  drop_unused_values(whole);
  verify(whole);
  return whole;
}

}  // namespace tg::compiler
