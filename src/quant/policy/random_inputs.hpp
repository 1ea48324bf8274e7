#pragma once

#include "graph/graph.hpp"

namespace tg::quant {

/// Gives seeded values for each input: uniform over a narrow integer type, from 0 to 1 for floats,
/// and 0 for wide integers, which are usually indices.
std::vector<Tensor> random_inputs(const Graph& graph, uint32_t seed = 0);

}  // namespace tg::quant
