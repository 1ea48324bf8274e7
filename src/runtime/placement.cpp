#include "runtime/placement.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace tg::runtime {
namespace {

using Reason = Switch::Reason;

constexpr int64_t kFailuresToLeave = 2;

/// A threshold with hysteresis: the state starts at `level`, and ends `margin` below it.
bool latch(bool& state, std::optional<double> reading, double level, double margin) {
  return state = reading && *reading >= (state ? level - margin : level);
}

double estimated_ms(const GraphUsage& usage, const Conditions& conditions) {
  constexpr double kBusiest = 0.95;
  double seconds = usage.total.host_seconds;
  for (size_t i = 0; i < conditions.devices.size(); ++i) {
    const Usage& own = usage.by_device[i];
    const DeviceConditions& device = conditions.devices[i];
    const double left = device.clock_share * (1 - std::min(device.share_of_others, kBusiest));
    seconds += (own.device_seconds + own.bus_seconds * (1 / device.bus_share - 1)) / left;
  }
  return 1e3 * seconds;
}

}  // namespace

void check(const Policy& policy) {
  const auto within = [](const char* field, double value, double least, double most) {
    if (!(value >= least && value <= most))
      bad_input("the policy's {} is from {} to {}, and not {}", field, least, most, value);
  };
  within("latency_budget_ms", policy.latency_budget_ms.value_or(1), 1e-6, 1e9);
  within("latency_margin", policy.latency_margin, 0, 0.9);
  within("hot_celsius", policy.hot_celsius.value_or(0), -100, 300);
  within("host_hot_celsius", policy.host_hot_celsius, -100, 300);
  within("celsius_margin", policy.celsius_margin, 0, 100);
  within("low_battery_percent", policy.low_battery_percent, 0, 100);
  within("battery_margin", policy.battery_margin, 0, 100);
  within("busy_share", policy.busy_share, 0, 1);
  within("busy_margin", policy.busy_margin, 0, 1);
  within("dwell", static_cast<double>(policy.dwell), 0, 1e9);
}

void PlanSelector::observe(bool device_failed) {
  failures_ = device_failed ? failures_ + 1 : 0;
  if (failures_ >= kFailuresToLeave)
    avoids_until_ = inferences_ + std::max<int64_t>(policy_.dwell, 1);
}

PlanSelector::Pressure PlanSelector::sense(const Conditions& now) {
  Pressure hot;
  Pressure busy;
  for (size_t i = 0; i < now.devices.size(); ++i) {
    const DeviceConditions& device = now.devices[i];
    const double level = policy_.hot_celsius.value_or(device.warning_celsius.value_or(INFINITY));
    if (latch(devices_[i].is_hot, device.celsius, level, policy_.celsius_margin))
      hot = {Reason::NpuHot, device.celsius.value(), level};
    // A share decays exponentially and never reaches 0, so the margin must leave some room.
    if (latch(devices_[i].is_busy, device.share_of_others, policy_.busy_share,
              std::min(policy_.busy_margin, policy_.busy_share * 0.99)))
      busy = {Reason::NpuBusy, device.share_of_others, policy_.busy_share};
  }
  const auto drained = now.battery_percent ? std::optional(-*now.battery_percent) : std::nullopt;
  latch(is_host_hot_, now.host_celsius, policy_.host_hot_celsius, policy_.celsius_margin);
  latch(is_battery_low_, drained, -policy_.low_battery_percent, policy_.battery_margin);
  if (inferences_ < avoids_until_)
    return {Reason::NpuFailing, static_cast<double>(failures_), kFailuresToLeave};
  if (hot.reason != Reason::Normal) return hot;
  if (is_host_hot_) return {Reason::HostHot, *now.host_celsius, policy_.host_hot_celsius};
  if (is_battery_low_) return {Reason::Battery, *now.battery_percent, policy_.low_battery_percent};
  return busy;
}

/// Gives the quantity that a plan should keep small, to relieve the pressure.
double PlanSelector::burden(const GraphUsage& usage, Reason reason) const {
  if (reason == Reason::Normal) return 0;
  if (reason == Reason::Battery || (reason == Reason::NpuHot && is_host_hot_))
    return usage.total.joules;
  if (reason == Reason::HostHot) return usage.total.host_seconds;
  // An inference's record does not say which device has failed, so all of them are avoided.
  if (reason == Reason::NpuFailing) return usage.total.device_seconds;
  double seconds = 0;
  for (size_t i = 0; i < devices_.size(); ++i) {
    if (reason == Reason::NpuHot ? devices_[i].is_hot : devices_[i].is_busy)
      seconds += usage.by_device[i].device_seconds;
  }
  return seconds;
}

size_t PlanSelector::best(std::span<const PlanFacts> plans, const Conditions& conditions,
                          size_t preferred, size_t current, Pressure& pressure) const {
  const double budget = pressure.reason == Reason::NpuFailing
                            ? INFINITY
                            : policy_.latency_budget_ms.value_or(INFINITY);
  // Another plan must do better by the margin.
  const auto time = [&](size_t i) {
    return estimated_ms(plans[i].usage, conditions) /
           (i == current ? 1 : 1 - policy_.latency_margin);
  };
  const auto rank = [&](size_t i, double limit) {
    return std::tuple(std::max(time(i), limit), burden(plans[i].usage, pressure.reason),
                      i != preferred, i != current, i);
  };
  const auto first = [&](double limit) {
    size_t found = 0;
    for (size_t i = 1; i < plans.size(); ++i)
      found = rank(i, limit) < rank(found, limit) ? i : found;
    return found;
  };
  const size_t chosen = first(budget);
  if (time(current) > budget && chosen != first(INFINITY))
    pressure = {Reason::Latency, time(current), budget};
  return chosen;
}

PlanSelector::Choice PlanSelector::choose(std::span<const PlanFacts> plans,
                                          const Conditions& conditions) {
  const auto index_of = [&](const auto& is_it, size_t otherwise) {
    const auto found = std::ranges::find_if(plans, is_it, &PlanFacts::name);
    return found == plans.end() ? otherwise : static_cast<size_t>(found - plans.begin());
  };
  const size_t preferred = index_of([&](const char* name) { return policy_.preferred == name; }, 0);
  const size_t current = index_of([&](const char* name) { return name == current_; }, preferred);
  Pressure pressure = sense(conditions);
  const int64_t inference = inferences_++;
  const bool is_held = inference < holds_until_ && pressure.reason != Reason::NpuFailing;
  const size_t chosen = is_held ? current : best(plans, conditions, preferred, current, pressure);
  const PlanFacts& from = plans[current];
  const PlanFacts& to = plans[chosen];
  // A shape that has only one plan says nothing about the others.
  if (plans.size() > 1) current_ = to.name;
  if (chosen == current) return {chosen};
  holds_until_ = inference + policy_.dwell;
  return {chosen, Switch{inference, 0, from.name, to.name, pressure.reason, pressure.reading,
                         pressure.level, from.is_exact && to.is_exact, from.sqnr_db, to.sqnr_db}};
}

}  // namespace tg::runtime
