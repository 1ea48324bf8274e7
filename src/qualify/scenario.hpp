#pragma once

#include <cmath>

#include "devices/simulated/simulate.hpp"
#include "tensorglass/results.hpp"

// The statistics of a simulated scenario.
namespace tg::qualify {

/// A scenario passes unless an inference was wrong, failed or missed its deadline.
tensorglass::ScenarioResult judge_scenario(const runtime::Scenario& scenario,
                                           const runtime::History& history);

/// The statistics of some of a client's inferences.
struct Statistics {
  double start_ms = 0;
  int64_t inferences = 0;
  tensorglass::Latency latency;
  int64_t faults = 0;
  double max_celsius = -INFINITY;
  double min_clock_mhz = INFINITY;
  std::string last_plan;
};
/// Gives up to `count` groups of consecutive inferences, whose sizes differ by at most one.
std::vector<Statistics> over_time(const runtime::ClientHistory& client, size_t count);
/// Gives a group for each of the client's shapes.
std::vector<Statistics> by_shape(const runtime::ClientHistory& client);

double mean_of(const runtime::ClientHistory& client, double tensorglass::Inference::* part);

/// An inference that met a fault.
struct Incident {
  size_t client = 0;
  tensorglass::Inference inference;
  const char* recovery = "";  ///< It is "retried", "polled", "fell_back", or else the outcome.
};
/// Gives the earliest incidents of all clients.
std::vector<Incident> first_incidents(const runtime::History& history, size_t most);

}  // namespace tg::qualify
