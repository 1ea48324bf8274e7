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
  Usage usage;
};

/// Refuses, as bad input, numbers that make no sense.
void check(const Policy& policy);

/// Chooses the plan for each inference of a session. It allocates nothing.
///
/// Of the plans that are estimated to meet the latency budget it takes the one that best relieves
/// what is hot, low or busy, and with nothing of the kind the preferred one. If none meets the
/// budget it takes the fastest.
class PlanSelector {
 public:
  explicit PlanSelector(Policy policy) : policy_(std::move(policy)) {}

  struct Choice {
    size_t plan = 0;
    std::optional<Switch> change;
  };
  /// For the next inference. `plans` start with the main one.
  Choice choose(std::span<const PlanFacts> plans, const Conditions& conditions);

  /// How an inference that tried the device has ended.
  void observe(bool device_failed);

 private:
  /// What speaks against the preferred plan.
  struct Pressure {
    Switch::Reason reason = Switch::Reason::Normal;
    double reading = 0;
    double level = 0;
  };

  Pressure sense(const Conditions& conditions);
  double burden(const Usage& usage, Switch::Reason reason) const;
  size_t best(std::span<const PlanFacts> plans, const Conditions& conditions, size_t preferred,
              size_t current, Pressure& pressure) const;

  Policy policy_;
  const char* current_ = nullptr;
  int64_t inferences_ = 0;
  int64_t holds_until_ = 0;
  int64_t failures_ = 0;  ///< In a row.
  int64_t avoids_until_ = 0;
  bool is_device_hot_ = false;
  bool is_host_hot_ = false;
  bool is_battery_low_ = false;
  bool is_busy_ = false;
};

}  // namespace tg::runtime
