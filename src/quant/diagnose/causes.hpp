#pragma once

#include "quant/diagnose/diagnose.hpp"
#include "quant/diagnose/errors.hpp"

namespace tg::quant {

/// A layer, and the one of its nodes that has the largest effect.
struct Finding {
  LayerDiagnosis layer;
  const NodeError* worst;

  bool is_in_results() const { return worst->effect_of_rounding >= worst->effect() / 2; }
};

/// The layers of a float graph in which a few weights dwarf all others, as trained weights hardly
/// ever do. By name: how many times.
std::map<std::string, double> weight_spikes(const Graph& model);

/// One for each layer that loses anything, in their order.
std::vector<Finding> findings_of(const Comparison& comparison);

}  // namespace tg::quant
