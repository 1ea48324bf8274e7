#pragma once

#include "base/thread_pool.hpp"
#include "observed/evidence.hpp"
#include "tensorglass/results.hpp"

namespace tg::observed {

/// Simulates what the probe measures: the cycles of each stretch, as the difference between runs of
/// the program that stop after it and before it.
std::vector<double> stretch_cycles(const timing::Model& model, const Program& program,
                                   const TimedCall& call, ThreadPool& pool);

/// The CPU's time to start a call and to learn of its end, in cycles of the NPU's clock, if the log
/// has it.
std::optional<double> overhead_cycles(const TimedCall& call, const Target& target);

/// The profile's layers on the CPU that the run has timed, with their cycles on the NPU's clock.
std::vector<std::pair<const profile::Layer*, double>> timed_cpu_layers(
    const Run& run, const profile::Profile& profile);

tensorglass::ObservedResult compare(const profile::Profile& profile, const Evidence& evidence,
                                    ThreadPool& pool);

}  // namespace tg::observed
