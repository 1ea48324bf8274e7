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
///
/// Simplifying folds normalisations, biases and the order of a flattened image into float layers,
/// but not across a file's conversions. So constants are also sought in `unfolded`: the model
/// before that, or an empty graph.
Restored restore_constants(Graph twin, const Graph& model, const Graph& unfolded);

}  // namespace tg::quant
