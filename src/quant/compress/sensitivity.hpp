#pragma once

#include <map>

#include "quant/calibrate/runner.hpp"
#include "quant/methods/system.hpp"

// What errors in a float graph's weights do to its outputs. The second derivative for a layer is
// taken as the product of its inputs' covariance and a diagonal of squared gradients (as in K-FAC).
// *Harm* is the sum of the outputs' Noise::ratio().
namespace tg::quant {

struct Sensitivity {
  /// By output channel, the harm of a unit of variance in its sums.
  std::vector<double> harms;
  /// By output channel, the mean of System::innovation() over its weights.
  std::vector<double> innovations;
  /// By group; a block whose inputs never change has none.
  std::vector<std::vector<System>> systems;
};

/// By node, for those with weights of their own that reach an output. The graph must have
/// no state.
std::map<size_t, Sensitivity> measure_sensitivities(const Graph& graph, const Samples& samples,
                                                    const Machine& machine);

}  // namespace tg::quant
