#pragma once

#include "graph/graph.hpp"

namespace tg::quant {

struct Restored {
  Graph graph;
  /// Layers with weights that were not found, and keep their rounded ones.
  int64_t missing = 0;
};

/// A float_twin() with the unrounded constants and the layer names of the float `model` that it was
/// made from. They are found by shape and likeness, so any tool may have made it, also one that
/// equalises channels. Nodes and values keep their places.
Restored restore_constants(Graph twin, const Graph& model);

}  // namespace tg::quant
