#pragma once

#include "passes/patch.hpp"

namespace tg::passes {

/// A layer that quantises its input as it runs, as a float layer with the same weights.
std::optional<Patch> hybrid_as_float(const View& view, const Node& node);

/// Gives each hybrid Lstm and Svdf float weights, and says whether there were any. This is no
/// rewrite, since nodes with state are pinned.
bool dequantise_recurrent_weights(Graph& graph);

}  // namespace tg::passes
