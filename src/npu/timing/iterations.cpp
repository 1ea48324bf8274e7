#include "npu/timing/iterations.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/loop.hpp"

namespace tg::timing {
namespace {

/// By value: its contents, if they do not depend on the data.
using Known = std::vector<std::optional<Tensor>>;

constexpr size_t kFirstCarried = 2;  ///< Among a Loop's inputs; its body has one input fewer.
/// Counters are small, and larger tensors would be slow to follow.
constexpr int64_t kMostCounterElements = 8;
constexpr int64_t kMostEvaluations = 1 << 19;

/// The nodes of a body that its condition depends on, in this iteration or a later one.
std::vector<const Node*> counting_nodes(const Graph& body, int64_t carried) {
  std::vector<bool> is_needed(body.values.size());
  is_needed[body.outputs[0]] = true;
  std::vector<const Node*> nodes;
  for (std::vector<bool> before; before != is_needed;) {
    before = is_needed;
    nodes.clear();
    for (auto node = body.nodes.rbegin(); node != body.nodes.rend(); ++node) {
      const auto is_small = [&](ValueId id) {
        return body.type(id).elements() <= kMostCounterElements;
      };
      if (std::ranges::none_of(node->outputs, [&](ValueId id) { return bool{is_needed[id]}; }) ||
          !std::ranges::all_of(node->outputs, is_small) ||
          !std::ranges::all_of(node->inputs, is_small) || !subgraphs(*node->op).empty() ||
          node->op->obstacle(body.types(node->inputs), body.types(node->outputs)))
        continue;
      nodes.push_back(&*node);
      for (const ValueId id : node->inputs) is_needed[id] = true;
    }
    for (int64_t i = 1; i <= carried; ++i) {
      if (is_needed[body.inputs[i]]) is_needed[body.outputs[i]] = true;
    }
  }
  std::ranges::reverse(nodes);
  return nodes;
}

void follow(const Graph& body, const Node& node, Known& known) {
  std::vector<Tensor> inputs;
  for (const ValueId id : node.inputs) {
    if (known[id]) inputs.push_back(*known[id]);
  }
  std::vector<Tensor> outputs;
  const auto* binary = node.as<ops::Binary>();
  if (inputs.size() == node.inputs.size()) {
    outputs = evaluate(body, node, inputs);
  } else if (binary && binary->kind == ops::Binary::Kind::And && inputs.size() == 1 &&
             inputs[0].type == body.type(node.outputs[0]) && inputs[0].type.dtype == DType::Bool) {
    // The data can only end the loop earlier than the counter does.
    outputs = inputs;
  }
  for (size_t i = 0; i < node.outputs.size(); ++i)
    known[node.outputs[i]] = outputs.empty() ? std::nullopt : std::optional(outputs[i]);
}

/// Nothing unless the counters end the loop within `most` iterations.
std::optional<int64_t> count_iterations(const Graph& graph, const Node& loop, int64_t most) {
  const int64_t carried = loop.as<ops::Loop>()->carried;
  const Graph body = body_with_constants(graph, loop);
  Known known;
  for (const Value& value : body.values)
    known.push_back(value.is_constant() ? std::optional(value.constant()) : std::nullopt);
  Known next;
  for (const ValueId id : std::span(loop.inputs).subspan(kFirstCarried, carried)) {
    const Value& first = graph.values[id];
    next.push_back(first.is_constant() ? std::optional(first.constant()) : std::nullopt);
  }
  const std::vector<const Node*> nodes = counting_nodes(body, carried);
  // A condition that no node computes cannot change.
  most = std::min<int64_t>(most, nodes.empty() ? 1 : kMostEvaluations / std::ssize(nodes));
  for (int64_t done = 0; done < most;) {
    known[body.inputs[0]] = Tensor::from_ints({DType::I64}, {&done, 1});
    for (int64_t i = 0; i < carried; ++i) known[body.inputs[i + 1]] = next[i];
    for (const Node* node : nodes) follow(body, *node, known);
    const std::optional<Tensor>& goes_on = known[body.outputs[0]];
    if (!goes_on) break;
    ++done;
    if (goes_on->bytes()[0] == 0) return done;
    for (int64_t i = 0; i < carried; ++i) next[i] = known[body.outputs[i + 1]];
  }
  return std::nullopt;
}

}  // namespace

Graph body_with_constants(const Graph& graph, const Node& loop) {
  const auto& op = *loop.as<ops::Loop>();
  Graph body = *op.body;
  for (size_t i = kFirstCarried + op.carried; i < loop.inputs.size(); ++i)
    body.values[body.inputs[i - 1]].data = graph.values[loop.inputs[i]].data;
  return body;
}

std::optional<int64_t> loop_iterations(const Graph& graph, const Node& loop) {
  const auto& op = *loop.as<ops::Loop>();
  const Value& limit = graph.values[loop.inputs[0]];
  const Value& starts = graph.values[loop.inputs[1]];
  if (starts.is_constant() && (*starts.data)[0] == 0) return 0;
  int64_t most = limit.is_constant() ? std::max<int64_t>(limit.constant().ints()[0], 0) : INT64_MAX;
  if (std::ssize(op.body->outputs) > 1 + op.carried) most = std::min(most, op.rows);
  try {
    most = count_iterations(graph, loop, std::min(most, ops::kMaxIterations)).value_or(most);
  } catch (const Error&) {
    // A counter that fails, as by a division by zero, is for the run to report.
    return std::nullopt;
  }
  return most <= ops::kMaxIterations ? std::optional(most) : std::nullopt;
}

}  // namespace tg::timing
