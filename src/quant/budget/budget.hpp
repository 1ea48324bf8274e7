#pragma once

#include "quant/diagnose/errors.hpp"
#include "quant/engine.hpp"

// Mixed precision: raises the cheapest layers that bring a model within a budget.
namespace tg::quant {

/// What a target takes, in estimated cycles.
struct CostModel {
  struct NodeCost {
    double cycles = 0;
    bool is_on_cpu = true;
  };

  /// By node.
  std::function<std::vector<NodeCost>(const Graph&)> of_nodes;
  /// For going from the NPU to the CPU and back.
  double call_overhead = 0;
  double per_weight_byte = 0;
};

/// The recipe names of the layers that write, move or read the numbers of a node's result. That
/// result is finer only if all of them are.
std::vector<std::string> layers_around(const Graph& graph, const Uses& uses,
                                       const NodeError& error);

/// The formats to which a layer can be raised, from the recipe's own up.
std::vector<Format> ladder_of(const Engine& engine);

/// A ladder on whose every rung weights that have fewer bits than the target's keep them.
std::vector<Format> ladder_with_own_weights(const Engine& engine);

using Test = std::function<bool(const Graph&)>;

struct Goal {
  /// Whether a graph is accurate enough.
  Test passes;
  /// Whether it keeps to the caps on memory; empty if there are none.
  Test fits;
};

struct Raised {
  /// With the recipe's own.
  Overrides layers;
  Graph graph;
  bool passes = false;
  /// Steps were left out because they do not fit.
  bool is_capped = false;
  /// The model's estimated cycles, with conversions and call overhead, before and after.
  double cycles_before = 0;
  double cycles_after = 0;
};

/// `first` is the engine's build of its own recipe, and fails the test. The search orders the
/// promotions by measured effect over estimated cost, and finds the fewest that pass by bisection.
/// It then tries to undo the costliest. A promotion that does not fit is struck out, and the search
/// is repeated. If nothing passes, the result is the finest build that was found to fit.
Raised raise_until(const Engine& engine, const Graph& first, std::vector<Format> ladder,
                   const CostModel& costs, const Goal& goal);

}  // namespace tg::quant
