#pragma once

#include "api/job.hpp"
#include "devices/simulated/simulate.hpp"

namespace tg::api {

/// An actor for each client of `scenario`. Those without a model of their own run the job's, which
/// still has its constants, on up to `most_samples` of its data or else on random values.
std::vector<runtime::Actor> cast(const runtime::Scenario& scenario, Job& job, int64_t most_samples);

/// bench() with Options::scenario_path.
tensorglass::Report bench_scenario(Job& job);

}  // namespace tg::api
