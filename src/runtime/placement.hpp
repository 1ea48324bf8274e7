#pragma once

#include <span>

#include "runtime/accelerator.hpp"
#include "tensorglass/sharing.hpp"

namespace tg::runtime {

using tensorglass::Policy;
using tensorglass::Switch;

/// What a policy knows of a plan.
struct PlanFacts {
  const char* name = "";  ///< Equal names have equal addresses.
  bool is_exact = true;
  std::optional<double> sqnr_db;
  GraphUsage usage;
};

/// Refuses, as bad input, numbers that make no sense.
void check(const Policy& policy);

/// Chooses the plan for each inference of a session, without allocating. Among the plans that are
/// estimated to meet the latency budget, it takes the one that best relieves a hot or busy device,
/// a hot host or a low battery. Under normal conditions it takes the preferred plan. If no plan
/// meets the budget, it takes the fastest.
class PlanSelector {
 public:
  explicit PlanSelector(Policy policy, size_t devices = 1)
      : policy_(std::move(policy)), devices_(devices) {}

  struct Choice {
    size_t plan = 0;
    std::optional<Switch> change;
  };
  /// Chooses the plan for the next inference. `plans` start with the main one.
  Choice choose(std::span<const PlanFacts> plans, const Conditions& conditions);

  /// Records how an inference that used a device has ended.
  void observe(bool device_failed);

 private:
  /// A reason to leave the preferred plan.
  struct Pressure {
    Switch::Reason reason = Switch::Reason::Normal;
    double reading = 0;
    double level = 0;
  };

  struct DeviceState {
    bool is_hot = false;
    bool is_busy = false;
  };

  Pressure sense(const Conditions& conditions);
  double burden(const GraphUsage& usage, Switch::Reason reason) const;
  size_t best(std::span<const PlanFacts> plans, const Conditions& conditions, size_t preferred,
              size_t current, Pressure& pressure) const;

  Policy policy_;
  std::vector<DeviceState> devices_;
  const char* current_ = nullptr;
  int64_t inferences_ = 0;
  int64_t holds_until_ = 0;
  int64_t failures_ = 0;  ///< The count of consecutive failures.
  int64_t avoids_until_ = 0;
  bool is_host_hot_ = false;
  bool is_battery_low_ = false;
};

}  // namespace tg::runtime
