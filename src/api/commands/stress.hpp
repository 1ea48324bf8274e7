#pragma once

#include "api/building/build.hpp"
#include "report/qualify/deliverables.hpp"

namespace tg::api {

/// The scenario of `options`, or else a mild one for a model that takes `latency_ms`. Its first
/// client runs the model, so many times.
runtime::Scenario stress_scenario(const Options& options, const Target& target, int64_t inferences,
                                  double latency_ms);

struct Stress {
  runtime::History history;
  std::optional<report::qualify::Scores> scores;  ///< If `options` have labels or a metric.
};

/// `options` still have the labels, which are for the input samples.
Stress simulate_stress(const runtime::Scenario& scenario, const Built& built,
                       const Options& options);

}  // namespace tg::api
