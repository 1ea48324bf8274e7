#pragma once

#include "compiler/schedule/front.hpp"

namespace tg::compiler {

/// Picks the plans of one lowered model from its front. Each function takes the techniques that it
/// may use, which must be among those of the options.
class Planner {
 public:
  using Fits = std::function<bool(const ScheduledModel&)>;

  /// The options must outlive this.
  Planner(Variants::Lower lower, Costs& costs, const Options& options);

  /// The fastest plan within `cap`; of nearly equal ones the smallest. Nothing if the cap is below
  /// the size of smallest(). A `price` in cycles for each byte of commands gives a smaller file.
  std::optional<ScheduledModel> fastest(const Techniques& techniques, std::optional<int64_t> cap,
                                        double price = 0);
  /// The plan for Options::least_memory among those that `fit`, as `fastest` does.
  ScheduledModel leanest(const Techniques& techniques, ScheduledModel fastest, const Fits& fits);
  /// No other function here gives a smaller plan, and its size works as a cap.
  ScheduledModel smallest(const Techniques& techniques);

 private:
  ScheduledModel plan_of(const FrontPoint& point, std::optional<int64_t> cap,
                         bool assigns_banks = false);
  bool keeps_limits(const FrontPoint& point, std::optional<int64_t> cap);

  Costs& costs_;
  const Options& options_;
  Front front_;
};

/// The most times its fastest plan's cycles that Options::least_memory may cost.
inline constexpr double kLeanSlowdown = 1.5;

}  // namespace tg::compiler
