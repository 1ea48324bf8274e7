#pragma once

#include "api/building/build.hpp"
#include "devices/simulated/simulate.hpp"

namespace tg::api {

/// Gives an actor for each client of `scenario`. A client without a model of its own runs that of
/// `built`, which must still have its constants, on up to `most_samples` of its data or else on
/// random values.
std::vector<runtime::Actor> cast(const runtime::Scenario& scenario, const Built& built,
                                 int64_t most_samples);

/// Does the work of bench() when Options::scenario_path is set.
tensorglass::Report bench_scenario(const Built& built);

}  // namespace tg::api
