#pragma once

#include "api/building/build.hpp"
#include "qualify/qualify.hpp"

namespace tg::api {

/// Gives the scenario of `options`, or else a mild one for a model that takes `latency_ms`. Its
/// first client runs the model `inferences` times.
runtime::Scenario stress_scenario(const Options& options, const Target& target, int64_t inferences,
                                  double latency_ms);

struct StressRun {
  runtime::History history;
  /// There are scores only if the options have labels or a metric.
  std::optional<qualify::Scores> scores;
};

/// `options` still have the labels, which are for the input samples.
StressRun simulate_stress(const runtime::Scenario& scenario, const Built& built,
                          const Options& options);

}  // namespace tg::api
