#pragma once

#include "devices/simulated/simulate.hpp"
#include "tensorglass/report.hpp"

namespace tg::report {

tensorglass::Report scenario_report(const runtime::Scenario& scenario, const Target& target,
                                    const runtime::History& history);

}  // namespace tg::report
