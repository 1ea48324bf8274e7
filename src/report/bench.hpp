#pragma once

#include "tensorglass/report.hpp"

namespace tg::report {

tensorglass::Report bench_report(const std::string& target, const tensorglass::BenchResult& result);

}  // namespace tg::report
