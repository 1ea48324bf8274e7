#include "compiler/schedule/planner.hpp"

#include <algorithm>

namespace tg::compiler {
namespace {

/// Plans whose cycles differ by less than this count as equally fast.
constexpr double kNearlyEqual = 1.003;
/// Without a cap, the last of the speed would take far more SRAM than it is worth.
constexpr double kUncappedSlack = 1.02;
/// For Options::least_memory, a hundredth of the SRAM is worth so many hundredths of the cycles.
constexpr double kLeanExponent = 4;
/// With this exponent, cycles only decide between plans of one size.
constexpr double kSmallestExponent = 1e9;

}  // namespace

Planner::Planner(Variants::Lower lower, Costs& costs, const Options& options)
    : costs_(costs), options_(options), front_(std::move(lower), costs, options_) {}

ScheduledModel Planner::plan_of(const FrontPoint& point, std::optional<int64_t> cap,
                                bool assigns_banks) {
  ScheduledModel plan = realise(*point.variant, point.best().schedule, point.terms, costs_,
                                {options_.tensors, cap, assigns_banks, options_.keeps_texts});
  plan.estimate = point.estimate;
  for (const Candidate* candidate : point.best().schedule.candidates) {
    for (int64_t time_step = candidate->first; time_step < candidate->end; ++time_step) {
      const Task* task = point.variant->time_steps.tasks[time_step];
      if (task && task->weights && !task->weights->values.empty())
        plan.slicings.emplace(hash_of(*task->weights), candidate->slice_channels);
    }
  }
  return plan;
}

bool Planner::keeps_limits(const FrontPoint& point, std::optional<int64_t> cap) {
  const auto has_banks = [](const TensorPin& pin) { return pin.banks.has_value(); };
  return point.found.arena_excess == 0 &&
         (std::ranges::none_of(options_.tensors, has_banks) || plan_of(point, cap).keeps_banks);
}

std::optional<ScheduledModel> Planner::fastest(const Techniques& techniques,
                                               std::optional<int64_t> cap, double price) {
  const FrontPoint* closest = nullptr;  // Of those that break a limit.
  const auto accepts = [&](const FrontPoint& point) {
    if (keeps_limits(point, cap)) return true;
    if (!closest || point.found.arena_excess < closest->found.arena_excess) closest = &point;
    return false;
  };
  const double slack = cap ? kNearlyEqual : kUncappedSlack;
  const std::vector<const FrontPoint*> points =
      front_.best_points({.techniques = techniques,
                          .cap = cap.value_or(kUnlimitedBytes),
                          .price = price,
                          .slack = slack,
                          .accepts = accepts});
  if (points.empty()) return closest ? std::optional(plan_of(*closest, cap)) : std::nullopt;
  const FrontPoint& point = *std::ranges::min(
      points, {}, [](const FrontPoint* one) { return one->best().figures.sram_bytes; });
  ScheduledModel plan = plan_of(point, cap);
  if (!techniques.banks || costs_.target().sram().banks <= 1) return plan;
  ScheduledModel banked = plan_of(point, cap, true);
  const bool is_larger = banked.figures.sram_bytes > plan.figures.sram_bytes;
  const bool is_faster = banked.figures.cycles * (is_larger ? slack : 1) < plan.figures.cycles;
  return is_faster && banked.keeps_banks ? std::move(banked) : std::move(plan);
}

ScheduledModel Planner::leanest(const Techniques& techniques, ScheduledModel fastest,
                                const Fits& fits) {
  const int64_t cap = fastest.figures.sram_bytes;
  const auto accepts = [&](const FrontPoint& point) {
    return keeps_limits(point, cap) && (!fits || fits(plan_of(point, cap)));
  };
  const Goal goal{.techniques = techniques,
                  .cap = cap,
                  .exponent = kLeanExponent,
                  .most_cycles = kLeanSlowdown * fastest.figures.cycles,
                  .most_estimate = kLeanSlowdown * fastest.estimate,
                  .price = fastest.price,
                  .accepts = accepts};
  const std::vector<const FrontPoint*> points = front_.best_points(goal);
  if (points.empty()) return fastest;
  ScheduledModel lean = plan_of(*points[0], cap);
  const auto score = [&](const Figures& one) { return goal.score(one.sram_bytes, one.cycles); };
  const bool is_better = score(lean.figures) < score(fastest.figures);
  return is_better && lean.keeps_banks && (!fits || fits(lean)) ? lean : fastest;
}

ScheduledModel Planner::smallest(const Techniques& techniques) {
  return plan_of(*front_.best_points({.techniques = techniques, .exponent = kSmallestExponent})[0],
                 std::nullopt);
}

}  // namespace tg::compiler
