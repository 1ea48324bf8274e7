#pragma once

#include "graph/graph.hpp"
#include "quant/calibrate/range.hpp"
#include "quant/recipe.hpp"

// Float graphs from quantised ones.
namespace tg::quant {

/// The float32 graph that computes what `graph` does, with its rounded constants but without
/// rounding anything else. Each value keeps its id, inputs and outputs too.
Graph float_twin(const Graph& graph);

/// By value, what its type can hold; empty for values without a scale.
Ranges stated_ranges(const Graph& graph);

/// The graph with Converts to and from inputs and outputs of the types that `model` has. Another
/// shape is bad input. They are matched by name if both have the same names, else by their order.
Graph with_signature_of(Graph graph, const Graph& model);

/// Whether any layer with weights computes in integers.
bool has_integer_layers(const Graph& graph);

/// What the first such layer uses that `numbers` lack, as a sentence, or nothing. Stock kernels
/// also lack most weights with a zero point.
std::optional<std::string> departure_from(const Numbers& numbers, const Graph& graph,
                                          bool for_stock_kernels);

}  // namespace tg::quant
