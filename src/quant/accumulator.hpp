#pragma once

#include "cpu/step.hpp"
#include "quant/runner.hpp"

// 8-bit layers with weights on a target whose arithmetic is not TFLite's.
namespace tg::quant {

/// Steps that compute such layers in plain code. Empty for TFLite's arithmetic.
cpu::StepProvider steps_for(const Arithmetic& arithmetic);

/// By output channel, the least weight scale at which the sums of the float `node` stay clear of
/// saturation on the 8-bit `inputs`. Empty if they cannot saturate.
std::vector<double> least_weight_scales(const Graph& graph, const Node& node, const Batch& inputs,
                                        const Machine& machine);

}  // namespace tg::quant
