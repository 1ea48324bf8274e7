#pragma once

#include "cpu/executor.hpp"
#include "cpu/reference_step.hpp"
#include "runtime/accelerator.hpp"
#include "runtime/bundle.hpp"

namespace tg::runtime {

/// What one inference in flight needs: threads, a channel to each device, and a clock. It is for
/// one thread at a time.
class Lane final : private cpu::Watcher {
 public:
  /// `target` describes the host. It and `devices` must outlive the lane.
  Lane(const Target& target, std::span<const std::shared_ptr<Accelerator>> devices, int threads,
       HostClock::Steady::time_point opened);
  Lane(const Lane&) = delete;

  Clock& clock() { return *clock_; }

  /// The executor runs only on this lane, which must outlive it.
  std::unique_ptr<cpu::Executor> load(const Plan& plan);
  /// Estimates a graph that is loaded. An If counts as its longer branch, and a Loop's body once.
  GraphUsage estimate(const Graph& graph);

  /// The next three functions are for a lane whose clock is entered.
  Flight& begin(const tensorglass::RunLimits& limits);
  Conditions conditions();
  Inference end();

 private:
  double cost(const Graph& graph, const Node& node) const override;
  bool allows_stage(double seconds) override;
  cpu::ReferenceMemory& reference_memory() override { return reference_memory_; }

  const Target& target_;
  ThreadPool pool_;
  std::shared_ptr<cpu::Workspace> workspace_ = std::make_shared<cpu::Workspace>(pool_);
  cpu::ReferenceMemory reference_memory_;
  Flight flight_;
  Nanoseconds start_ = 0;
  std::vector<std::unique_ptr<Channel>> channels_;
  std::vector<DeviceConditions> readings_;  ///< There is one for each channel.
  HostClock host_clock_;
  Clock* clock_ = &host_clock_;
};

}  // namespace tg::runtime
