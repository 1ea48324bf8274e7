// Recurrent layers that arrive as loops, written out step by step.
#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "base/poll.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/hybrid.hpp"
#include "graph/ops/loop.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/scatter.hpp"
#include "graph/ops/slice.hpp"
#include "passes/arithmetic.hpp"
#include "passes/rewrites.hpp"

namespace tg::passes {
namespace {

/// A loop that would take more nodes than this stays a loop.
constexpr size_t kMostUnrolledNodes = 100'000;
/// Counters and conditions are this small. Other constants are left to fold_constants().
constexpr int64_t kMostControlElements = 8;

/// Whether the node applies constant weights to each row of its input.
bool projects_rows(const Graph& graph, const Node& node) {
  const auto* hybrid = node.as<ops::Hybrid>();
  return (node.as<ops::FullyConnected>() ||
          (hybrid && hybrid->kind == ops::Hybrid::Kind::FullyConnected)) &&
         std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                     [&](ValueId id) { return graph.values[id].is_constant(); });
}

/// Makes a graph from the loop's operands that are not constant to its results.
class LoopUnroller {
 public:
  LoopUnroller(const View& view, const Node& node)
      : loop_(*node.as<ops::Loop>()), body_(*loop_.body), layer_(node.layer()) {
    for (const ValueId id : node.inputs) {
      const Value& value = view.value(id);
      operands_.push_back(value.is_constant() ? graph_.add_constant(value.name, value.constant())
                                              : graph_.add_input(value.name, value.type));
    }
    first_inner_ = static_cast<ValueId>(graph_.values.size());
    // The body's inputs are the iteration, and then the operands after the limit and the condition.
    copies_.resize(body_.values.size());
    for (size_t i = 1; i < body_.inputs.size(); ++i) copies_[body_.inputs[i]] = operands_[i + 1];
    for (size_t id = 0; id < copies_.size(); ++id) {
      const Value& value = body_.values[id];
      if (value.is_constant()) copies_[id] = graph_.add_constant(value.name, value.constant());
    }
    find_lists();
  }

  /// Nothing if the data decide when the loop ends, or which rows of a list it writes.
  std::optional<Graph> run() && {
    const std::optional<int64_t> limit = number(operands_[0]);
    std::vector<std::vector<ValueId>> scanned(body_.outputs.size() - 1 - loop_.carried);
    int64_t count = 0;
    for (std::optional<int64_t> goes_on = number(operands_[1]);; ++count) {
      if (!limit || !goes_on || graph_.nodes.size() > kMostUnrolledNodes ||
          count > ops::kMaxIterations)
        return std::nullopt;
      if (*goes_on == 0 || count >= *limit) break;
      poll_caller();
      copies_[body_.inputs[0]] = integer(count);
      if (!std::ranges::all_of(body_.nodes, [&](const Node& node) { return add(node); }))
        return std::nullopt;
      const std::vector<ValueId> results = copied(body_.outputs);
      goes_on = number(results[0]);
      for (int64_t i = 1; i <= loop_.carried; ++i) copies_[body_.inputs[i]] = results[i];
      for (size_t i = 0; i < scanned.size(); ++i)
        scanned[i].push_back(with_leading_one(results[1 + loop_.carried + i]));
    }
    if (count == 0 || (!scanned.empty() && count != loop_.rows)) return std::nullopt;
    for (int64_t i = 1; i <= loop_.carried; ++i) graph_.outputs.push_back(last(body_.inputs[i]));
    for (const std::vector<ValueId>& rows : scanned)
      graph_.outputs.push_back(graph_.add_node(ops::Concat(), rows, layer_));
    graph_.outputs.push_back(integer(count));
    return std::move(graph_);
  }

 private:
  /// A list is a carried value of which each iteration only replaces one row. Copying it each time
  /// would take time quadratic in the steps, so its rows are kept apart until the end.
  void find_lists() {
    const Uses uses(body_);
    for (int64_t i = 1; i <= loop_.carried; ++i) {
      const ValueId list = body_.inputs[i];
      const ValueId next = body_.outputs[i];
      if (uses.readers[list].size() != 1 || uses.is_output[list] || !uses.readers[next].empty() ||
          std::ranges::count(body_.outputs, next) != 1)
        continue;
      const Node& node = body_.nodes[uses.readers[list][0]];
      if (node.as<ops::Scatter>() && node.as<ops::Scatter>()->kind == ops::Scatter::Kind::Replace &&
          node.inputs[0] == list && node.outputs[0] == next &&
          body_.type(node.inputs[1]).elements() == 1)
        lists_[list];
    }
  }

  ValueId last(ValueId carried) {
    const ValueId first = copies_[carried];
    if (!lists_.contains(carried)) return first;
    std::vector<ValueId> parts;
    int64_t done = 0;
    const auto keep_up_to = [&](int64_t end) {
      if (end > done) parts.push_back(rows_of(first, done, end - done));
    };
    for (const auto& [index, row] : lists_[carried]) {
      keep_up_to(index);
      parts.push_back(row);
      done = index + 1;
    }
    keep_up_to(graph_.type(first).shape[0]);
    return graph_.add_node(ops::Concat(), parts, layer_);
  }

  bool add(const Node& node) {
    const std::vector<ValueId> inputs = copied(node.inputs);
    if (!node.inputs.empty() && lists_.contains(node.inputs[0])) {
      const std::optional<int64_t> index = row_index(inputs[1], inputs[0]);
      if (index) lists_[node.inputs[0]][*index] = inputs[2];
      copies_[node.outputs[0]] = inputs[0];
      return index.has_value();
    }
    if (add_as_row(node, inputs)) return true;
    Node copy{node.op, inputs, {}, node.sources};
    for (const ValueId id : node.outputs)
      copy.outputs.push_back(copies_[id] = graph_.add_value(body_.values[id].name, body_.type(id)));
    if (!fold(copy)) graph_.nodes.push_back(std::move(copy));
    return true;
  }

  /// A step takes one row of a sequence. Weights are applied to all its rows in one product.
  bool add_as_row(const Node& node, const std::vector<ValueId>& inputs) {
    if (node.outputs.size() != 1 || inputs.empty()) return false;
    const TensorType type = body_.type(node.outputs[0]);
    std::optional<Row> row;
    if (node.as<ops::Gather>() && node.as<ops::Gather>()->axis == 0 && inputs[0] < first_inner_) {
      if (const auto index = row_index(inputs[1], inputs[0])) row = {inputs[0], *index};
    } else if (projects_rows(body_, node) && rows_.contains(inputs[0])) {
      const auto [sequence, index] = rows_.at(inputs[0]);
      Shape shape = graph_.type(sequence).shape;
      if (shape.size() < 2) return false;
      shape.back() = type.shape.back();
      const auto [product, is_new] = products_.try_emplace({&node, sequence});
      if (is_new) {
        product->second = graph_.add_value(node.layer(), type.with_shape(shape));
        graph_.nodes.push_back({node.op, inputs, {product->second}, node.sources});
        graph_.nodes.back().inputs[0] = sequence;
      }
      row = {product->second, index};
    }
    if (!row) return false;
    const ValueId result = reshaped(rows_of(row->sequence, row->index, 1), type.shape);
    rows_[copies_[node.outputs[0]] = result] = *row;
    return true;
  }

  bool fold(const Node& node) {
    std::vector<Tensor> inputs;
    for (const ValueId id : node.inputs) {
      if (!graph_.values[id].is_constant()) return false;
      inputs.push_back(graph_.values[id].constant());
    }
    if (node.outputs.size() != 1 ||
        graph_.type(node.outputs[0]).elements() > kMostControlElements ||
        node.op->obstacle(graph_.types(node.inputs), graph_.types(node.outputs)))
      return false;
    graph_.values[node.outputs[0]].data = evaluate(graph_, node, inputs)[0].storage;
    return true;
  }

  std::optional<int64_t> number(ValueId id) const {
    const Value& value = graph_.values[id];
    if (!value.is_constant() || value.type.elements() != 1) return std::nullopt;
    return value.constant().ints()[0];
  }

  std::optional<int64_t> row_index(ValueId index, ValueId tensor) const {
    const std::optional<int64_t> given = number(index);
    if (!given) return std::nullopt;
    return ops::gathered_index(*given, graph_.type(tensor).shape[0]);
  }

  ValueId integer(int64_t value) {
    return graph_.add_constant(layer_, Tensor::from_ints({DType::I64}, {&value, 1}));
  }

  std::vector<ValueId> copied(std::vector<ValueId> ids) const {
    for (ValueId& id : ids) id = copies_[id];
    return ids;
  }

  ValueId rows_of(ValueId tensor, int64_t first, int64_t count) {
    ops::Slice slice;
    slice.size = graph_.type(tensor).shape;
    slice.start = Shape(slice.size.size(), 0);
    slice.step = Shape(slice.size.size(), 1);
    slice.start[0] = first;
    slice.size[0] = count;
    return graph_.add_node(slice, {tensor}, layer_);
  }

  ValueId reshaped(ValueId id, Shape shape) {
    ops::Reshape reshape;
    reshape.shape = std::move(shape);
    return graph_.add_node(reshape, {id}, layer_);
  }

  ValueId with_leading_one(ValueId id) {
    Shape shape = graph_.type(id).shape;
    shape.insert(shape.begin(), 1);
    return reshaped(id, shape);
  }

  struct Row {
    ValueId sequence;
    int64_t index;
  };

  const ops::Loop& loop_;
  const Graph& body_;
  std::string layer_;
  Graph graph_;
  std::vector<ValueId> operands_;
  ValueId first_inner_ = 0;      ///< The values before this one are the loop's operands.
  std::vector<ValueId> copies_;  ///< What each value of the body is in this iteration.
  /// By the body's input: the rows that have been written, by index.
  std::map<ValueId, std::map<int64_t, ValueId>> lists_;
  std::map<ValueId, Row> rows_;
  std::map<std::pair<const Node*, ValueId>, ValueId> products_;
};

}  // namespace

std::optional<Patch> unroll_recurrent_loop(const View& view, const Node& node) {
  const auto* loop = node.as<ops::Loop>();
  if (!loop) return std::nullopt;
  const Graph& body = *loop->body;
  const auto projects = [&](const Node& inner) { return projects_rows(body, inner); };
  const auto nests = [](const Node& inner) { return !subgraphs(*inner.op).empty(); };
  const auto takes_row = [&](const Node& inner) {
    return inner.as<ops::Gather>() && !body.values[inner.inputs[1]].is_constant();
  };
  if (std::ranges::none_of(body.nodes, projects) || std::ranges::none_of(body.nodes, takes_row) ||
      std::ranges::any_of(body.nodes, nests) || !evaluation_obstacles(body).empty())
    return std::nullopt;
  const std::optional<Graph> steps = LoopUnroller(view, node).run();
  if (!steps) return std::nullopt;
  std::vector<ValueId> operands = node.inputs;
  std::erase_if(operands, [&](ValueId id) { return view.is_constant(id); });
  Patch patch(view, node);
  patch.results = patch.add_graph(*steps, operands);
  return patch;
}

std::optional<Patch> move_bias_above_sum(const View& view, const Node& node) {
  using ops::Binary;
  const auto is_plain_sum = [&](const Node& one) {
    return one.as<Binary>() && one.as<Binary>()->kind == Binary::Kind::Add &&
           one.as<Binary>()->bounds.is_open() && view.type(one.outputs[0]).dtype == DType::F32;
  };
  if (!is_plain_sum(node) || !view.is_constant(node.inputs[1])) return std::nullopt;
  const Node* sum = view.private_producer(node.inputs[0]);
  const Node* layer = sum && is_plain_sum(*sum) ? view.private_producer(sum->inputs[0]) : nullptr;
  if (!layer || !layer->as<ops::FullyConnected>() || view.is_constant(sum->inputs[1]) ||
      view.type(node.inputs[1]).shape != Shape{view.type(layer->outputs[0]).shape.back()})
    return std::nullopt;
  Patch patch(view, node);
  const ValueId biased = add_binary(patch, Binary::Kind::Add, sum->inputs[0], node.inputs[1]);
  patch.sources = sum->sources;
  return patch.yield(*sum->op, {biased, sum->inputs[1]});
}

}  // namespace tg::passes
