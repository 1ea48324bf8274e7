#pragma once

#include "npu/sim/narrow_sums.hpp"
#include "quant/calibrate/runner.hpp"
#include "quant/plan.hpp"

// Scales that keep the sums of a target with narrow accumulators from saturating.
namespace tg::quant {

/// By output channel, the least weight scale at which the sums of the float `node` stay clear of
/// saturation on the 8-bit `inputs`. Empty if they cannot saturate.
std::vector<double> least_weight_scales(const Graph& graph, const Node& node, const Batch& inputs,
                                        const Machine& machine);

/// Widens the range of the second operand of each 8-bit MatMul of the float `graph`, until its sums
/// stay clear of saturation on the samples. That has no effect on an operand whose scale is fixed.
void widen_for_products(Ranges& ranges, const Graph& graph, const Choices& choices,
                        const Samples& samples, const Machine& machine);

}  // namespace tg::quant
