#include "passes/patch.hpp"

#include <algorithm>

#include "graph/ops/reshape.hpp"
#include "graph/ops/transpose.hpp"

namespace tg::passes {

Patch::Patch(const View& view, const Node& replaced)
    : sources(replaced.sources), view_(&view), replaced_(&replaced) {}

TensorType Patch::type(ValueId id) const {
  return id < view_->value_count() ? view_->type(id) : values[id - view_->value_count()].type;
}

void Patch::merge_sources(const Node& main) {
  // Without a limit, folding a long chain would take quadratic time.
  constexpr size_t kMaxSources = 32;
  sources = main.sources;
  for (const std::string& source : replaced_->sources) {
    if (sources.size() < kMaxSources && std::count(sources.begin(), sources.end(), source) == 0) {
      sources.push_back(source);
    }
  }
}

ValueId Patch::add_value(TensorType type, std::shared_ptr<TensorBytes> data) {
  values.push_back({view_->value(replaced_->outputs[0]).name, std::move(type), std::move(data)});
  return view_->value_count() + static_cast<ValueId>(values.size()) - 1;
}

ValueId Patch::add_constant(Tensor tensor) {
  return add_value(std::move(tensor.type), std::move(tensor.storage));
}

ValueId Patch::add_node(const Op& op, std::vector<ValueId> operands,
                        std::optional<TensorType> declared) {
  if (!declared) {
    std::vector<TensorType> inputs;
    for (const ValueId id : operands) inputs.push_back(type(id));
    declared = op.infer(inputs).front();
  }
  return add_node_with_outputs(op, std::move(operands), {*declared})[0];
}

std::vector<ValueId> Patch::add_node_with_outputs(const Op& op, std::vector<ValueId> operands,
                                                  const std::vector<TensorType>& outputs) {
  std::vector<ValueId> ids;
  for (const TensorType& output : outputs) ids.push_back(add_value(output, nullptr));
  nodes.push_back({op.clone(), std::move(operands), ids, sources});
  return ids;
}

std::vector<ValueId> Patch::add_graph(const Graph& graph, const std::vector<ValueId>& inputs) {
  std::vector<std::optional<ValueId>> copies(graph.values.size());
  for (size_t i = 0; i < inputs.size(); ++i) copies[graph.inputs[i]] = inputs[i];
  const auto copied = [&](std::vector<ValueId> ids) {
    for (ValueId& id : ids) {
      if (!copies[id]) copies[id] = add_value(graph.type(id), graph.values[id].data);
      id = *copies[id];
    }
    return ids;
  };
  for (const Node& node : graph.nodes)
    nodes.push_back({node.op, copied(node.inputs), copied(node.outputs), node.sources});
  return copied(graph.outputs);
}

ValueId Patch::add_reshape(ValueId x, Shape shape) {
  ops::Reshape op;
  op.shape = std::move(shape);
  return op.shape == type(x).shape ? x : add_node(op, {x});
}

ValueId Patch::add_transpose(ValueId x, std::vector<int64_t> order) {
  ops::Transpose op;
  op.order = std::move(order);
  return std::is_sorted(op.order.begin(), op.order.end()) ? x : add_node(op, {x});
}

Patch&& Patch::yield(ValueId result) {
  results.push_back(result);
  return std::move(*this);
}

Patch&& Patch::yield(const Op& op, std::vector<ValueId> operands) {
  return yield(add_node(op, std::move(operands), view_->type(replaced_->outputs[results.size()])));
}

}  // namespace tg::passes
