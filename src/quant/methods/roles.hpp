#pragma once

#include "graph/graph.hpp"

// What the numbers in a float graph are for, as far as its structure tells.
namespace tg::quant {

/// By node: whether it computes indices, coordinates or counts in floats. Those are the nodes that
/// lead to a Cast to a wide integer, back to the first signal, and those that compute on nothing
/// but such numbers or on numbers that were integers.
std::vector<bool> find_index_arithmetic(const Graph& graph);

/// A division by the root of a sum of squares: layer, RMS, L2, group or instance normalisation.
struct Normalisation {
  ValueId input;
  /// From the mean, if one is taken away, to the last product.
  std::vector<int> nodes;
};

/// Finds the normalisations that are one operator, or spelt out in any form and along any axes.
std::vector<Normalisation> find_normalisations(const Graph& graph);

}  // namespace tg::quant
