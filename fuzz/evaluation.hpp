#pragma once

#include <cstdlib>

#include "base/error.hpp"
#include "graph/graph.hpp"
#include "graph/ops/loop.hpp"

// What fuzzers share: telling a refusal from a fault, and evaluating a graph that they have read.
namespace tg {

inline constexpr int64_t kMostElements = 1 << 12;
inline constexpr int64_t kMostIterations = 3;

template <class Body>
bool succeeds(const Body& body) {
  try {
    body();
    return true;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal) std::abort();
    return false;
  }
}

/// Cuts loops short, and returns whether the graph is then quick to evaluate.
inline bool make_quick(Graph& graph) {
  bool is_small = true;
  for (const Value& value : graph.values) is_small &= value.type.elements() <= kMostElements;
  for (Node& node : graph.nodes) {
    node.op =
        with_changed_subgraphs(*node.op, [&](Graph& inner) { is_small &= make_quick(inner); });
    if (node.as<ops::Loop>()) {
      node.inputs[0] =
          graph.add_constant("limit", Tensor::from_ints({DType::I64}, {&kMostIterations, 1}));
    }
  }
  return is_small;
}

inline void evaluate_on_some_input(const Graph& graph) {
  std::vector<Tensor> inputs;
  for (const ValueId id : graph.inputs) {
    const Tensor& input = inputs.emplace_back(Tensor::zeros(graph.type(id)));
    std::vector<double> values(input.type.elements());
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i % 3);
    input.set_doubles(values);
  }
  evaluate(graph, inputs);
}

/// Gives false, and does nothing, unless the graph is quick to evaluate.
inline bool evaluate_if_quick(Graph graph) {
  if (!make_quick(graph)) return false;
  if (evaluation_obstacles(graph).empty()) succeeds([&] { evaluate_on_some_input(graph); });
  return true;
}

}  // namespace tg
