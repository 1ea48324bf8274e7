#pragma once

#include "pipeline/compile.hpp"
#include "pipeline/quantise.hpp"

namespace tg::pipeline {

/// What all changes to a model have cost.
struct Accuracy {
  /// Set if the results differ from the source's, and could be measured.
  std::optional<quant::QuantisationSummary> summary;
  quant::Fidelity fidelity;
};

/// Measures the final results against those of `source`, and warns of a loss. A budget that they
/// miss is a Fault. The final graph is that of `result`, which need not have been compiled.
Accuracy judge(const Graph& source, const Legalised& legalised, const Quantised& quantised,
               const Compilation& result, const Target& target, const quant::SampleSets& samples,
               const QuantiseOptions& options, Context& context);

}  // namespace tg::pipeline
