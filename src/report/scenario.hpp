#pragma once

#include "devices/simulated/simulate.hpp"
#include "tensorglass/report.hpp"

namespace tg::report {

/// It has passed unless an inference was wrong, failed or missed its deadline.
tensorglass::Report scenario_report(const runtime::Scenario& scenario, const Target& target,
                                    const runtime::History& history);

}  // namespace tg::report
