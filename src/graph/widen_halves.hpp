#pragma once

#include "graph/graph.hpp"

namespace tg {

/// Makes the nodes that compute in float16 compute in float32, without rounding between them. The
/// graph's inputs and outputs keep their types, and values are only appended.
void widen_halves(Graph& graph);

/// Widens what is computed. Constants stay float16 behind a Convert, as in a half-size TFLite file.
void widen_computed_halves(Graph& graph);

}  // namespace tg
