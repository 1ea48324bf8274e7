#pragma once

#include "cpu/executor.hpp"
#include "kernels/peak.hpp"
#include "runtime/package.hpp"
#include "tensorglass/report.hpp"

namespace tg::report {

/// All measured on this host.
struct Timings {
  int threads;
  std::vector<double> milliseconds;        ///< Of each inference.
  std::vector<double> stage_milliseconds;  ///< The median of each stage, from further runs.
  int64_t peak_memory_bytes;               ///< Of the process.
  kernels::Peaks peaks;
};

tensorglass::Report bench_report(const Package& package, const cpu::Executor& executor,
                                 Timings timings);

/// Standard deviation over mean.
double jitter(const std::vector<double>& times);

/// The value that this share of `values` does not exceed, between neighbours where need be.
double quantile(std::vector<double> values, double share);

}  // namespace tg::report
