#include "graph/graph.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tg {

std::string describe(const Node& node) {
  return fmt::format("{} {}", node.op->name(), quote(node.layer()));
}

std::vector<TensorType> Graph::types(std::span<const ValueId> ids) const {
  std::vector<TensorType> found;
  found.reserve(ids.size());
  for (const ValueId id : ids) found.push_back(type(id));
  return found;
}

ValueId Graph::add_value(std::string name, TensorType type) {
  values.push_back({std::move(name), std::move(type)});
  return static_cast<ValueId>(values.size() - 1);
}

ValueId Graph::add_input(std::string name, TensorType type) {
  return inputs.emplace_back(add_value(std::move(name), std::move(type)));
}

ValueId Graph::add_constant(std::string name, Tensor tensor) {
  const ValueId id = add_value(std::move(name), std::move(tensor.type));
  values[id].data = std::move(tensor.storage);
  return id;
}

ValueId Graph::add_node(std::shared_ptr<const Op> op, std::vector<ValueId> operands,
                        std::string layer) {
  std::vector<TensorType> inferred = op->infer(types(operands));
  TG_ASSERT(inferred.size() == 1);
  verify(inferred[0]);
  const ValueId output = add_value(layer, std::move(inferred[0]));
  nodes.push_back({std::move(op), std::move(operands), {output}, {std::move(layer)}});
  return output;
}

Uses::Uses(const Graph& graph)
    : producer(graph.values.size(), kNoProducer),
      readers(graph.values.size()),
      is_output(graph.values.size()) {
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    for (const ValueId id : graph.nodes[index].inputs) readers[id].push_back(index);
    for (const ValueId id : graph.nodes[index].outputs) producer[id] = index;
  }
  for (const ValueId id : graph.outputs) is_output[id] = true;
}

std::vector<std::string> evaluation_obstacles(const Graph& graph) {
  std::vector<std::string> lines;
  for (const Node& node : graph.nodes) {
    if (const auto why = node.op->obstacle(graph.types(node.inputs), graph.types(node.outputs))) {
      lines.push_back(fmt::format("{}: {}", describe(node), *why));
    }
  }
  return lines;
}

bool gives_nothing(const Graph& graph, const Node& node) {
  const auto is_empty = [&](ValueId id) { return graph.type(id).elements() == 0; };
  return !node.outputs.empty() && std::ranges::all_of(node.outputs, is_empty);
}

std::vector<Tensor> evaluate(const Graph& graph, const Node& node, Tensors inputs) {
  std::vector<Tensor> outputs;
  for (const ValueId id : node.outputs) outputs.push_back(Tensor::zeros(graph.type(id)));
  if (gives_nothing(graph, node)) return outputs;
  in_context([&] { return describe(node); }, [&] { node.op->evaluate(inputs, outputs); });
  return outputs;
}

std::vector<Tensor> evaluate(const Graph& graph, Tensors inputs) {
  std::vector<std::shared_ptr<TensorBytes>> storage;
  for (const Value& value : graph.values) storage.push_back(value.data);
  std::vector<int> reads_left(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) ++reads_left[id];
  }
  for (const ValueId id : graph.outputs) ++reads_left[id];
  const auto read = [&](const std::vector<ValueId>& ids) {
    std::vector<Tensor> tensors;
    for (const ValueId id : ids) {
      tensors.push_back({graph.type(id), storage[id]});
      if (--reads_left[id] == 0) storage[id].reset();
    }
    return tensors;
  };
  for (size_t i = 0; i < inputs.size(); ++i) storage[graph.inputs[i]] = inputs[i].storage;
  for (const Node& node : graph.nodes) {
    const std::vector<Tensor> results = evaluate(graph, node, read(node.inputs));
    for (size_t i = 0; i < results.size(); ++i) storage[node.outputs[i]] = results[i].storage;
  }
  return read(graph.outputs);
}

void drop_unused_values(Graph& graph) {
  constexpr ValueId kUnused = -1;
  std::vector<ValueId> new_id(graph.values.size(), kUnused);
  std::vector<Value> kept;
  const auto renumber = [&](std::vector<ValueId>& ids) {
    for (ValueId& id : ids) {
      if (new_id[id] == kUnused) {
        new_id[id] = static_cast<ValueId>(kept.size());
        kept.push_back(std::move(graph.values[id]));
      }
      id = new_id[id];
    }
  };
  renumber(graph.inputs);
  for (Node& node : graph.nodes) {
    renumber(node.inputs);
    renumber(node.outputs);
  }
  renumber(graph.outputs);
  graph.values = std::move(kept);
}

}  // namespace tg
