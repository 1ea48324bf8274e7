#pragma once

#include "api/building/build.hpp"
#include "devices/simulated/simulate.hpp"

namespace tg::api {

/// An actor for each client of `scenario`. Those without a model of their own run that of `built`,
/// which still has its constants, on up to `most_samples` of its data or else on random values.
std::vector<runtime::Actor> cast(const runtime::Scenario& scenario, const Built& built,
                                 int64_t most_samples);

/// bench() with Options::scenario_path.
tensorglass::Report bench_scenario(const Built& built);

}  // namespace tg::api
