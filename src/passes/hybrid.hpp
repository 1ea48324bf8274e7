#pragma once

#include "passes/patch.hpp"

namespace tg::passes {

/// A layer that quantises its input as it runs, as a float layer with the same weights.
std::optional<Patch> hybrid_as_float(const View& view, const Node& node);

}  // namespace tg::passes
