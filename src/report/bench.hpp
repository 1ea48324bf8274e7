#pragma once

#include "cpu/executor.hpp"
#include "kernels/peak.hpp"
#include "runtime/package.hpp"
#include "tensorglass/report.hpp"

namespace tg::report {

/// All measured on this host.
struct Timings {
  int threads;
  std::vector<double> milliseconds;        ///< The time of each inference.
  std::vector<double> stage_milliseconds;  ///< The median of each stage, from further runs.
  int64_t peak_memory_bytes;               ///< The peak is that of the whole process.
  kernels::Peaks peaks;
};

tensorglass::Report bench_report(const Package& package, const cpu::Executor& executor,
                                 Timings timings);

}  // namespace tg::report
