#pragma once

#include "passes/driver.hpp"

namespace tg::passes {

std::optional<Patch> layer_norm_from_reductions(const View& view, const Node& node);
/// Only for floats.
std::optional<Patch> normalise_from_reductions(const View& view, const Node& node);
std::optional<Patch> attention_from_products(const View& view, const Node& node);

/// Spells out LayerNorm, Attention and a float Normalise, which no model file has as they are.
void decompose(Graph& graph, const DriverOptions& options = {});

}  // namespace tg::passes
