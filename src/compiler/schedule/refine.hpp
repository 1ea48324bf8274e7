#pragma once

#include <deque>

#include "compiler/schedule/realise.hpp"

namespace tg::compiler {

/// A schedule that has been simulated.
struct Trial {
  Trial(Schedule tried, const ScheduledModel& plan, const Target& target);

  Schedule schedule;
  Figures figures;
  double cost;             ///< Its cycles, with the price of its commands.
  double host_cycles = 0;  ///< The part of the cost that is not the NPU's.
  int64_t arena_excess;
  std::vector<double> durations;
  int64_t work = 0;  ///< A measure of the time that one such trial takes.
};

/// Improves a schedule against the simulator, in no more SRAM than it takes. Each round simulates
/// another schedule for the same terms, and then one that has the faster parts of the two. The
/// result depends on the arguments alone. `made` keeps the candidates that are not the variant's.
Trial refine(const Variant& variant, const Terms& terms, Trial best, int64_t rounds, Costs& costs,
             std::deque<Candidate>& made);

}  // namespace tg::compiler
