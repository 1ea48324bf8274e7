#include "compiler/schedule/refine.hpp"

#include <algorithm>
#include <random>
#include <set>

#include "npu/program/blocks.hpp"

namespace tg::compiler {
namespace {

/// Between two time steps at which both schedules have a boundary, the candidates of the one that
/// took fewer cycles there.
Schedule faster_parts(const Trial& one, const Trial& other) {
  const std::array<const Trial*, 2> trials{&one, &other};
  std::array<size_t, 2> next{};
  Schedule joined;
  while (next[0] < one.durations.size()) {
    const std::array<size_t, 2> first = next;
    std::array<int64_t, 2> end{};
    std::array<double, 2> cycles{};
    do {
      const size_t side = end[1] < end[0] ? 1 : 0;
      end[side] = trials[side]->schedule.candidates[next[side]]->end;
      cycles[side] += trials[side]->durations[next[side]++];
    } while (end[0] != end[1]);
    const size_t side = cycles[1] < cycles[0] ? 1 : 0;
    for (size_t i = first[side]; i < next[side]; ++i)
      joined.append(*trials[side]->schedule.candidates[i]);
  }
  return joined;
}

/// The same candidates, but for the blocks of their kernels.
Schedule with_other_blocks(const Schedule& schedule, std::mt19937& random,
                           std::deque<Candidate>& made) {
  Schedule changed;
  for (const Candidate* candidate : schedule.candidates) {
    Candidate& other = made.emplace_back(*candidate);
    other.block_choice = static_cast<uint32_t>(random());
    changed.append(other);
  }
  return changed;
}

/// Rules of thumb from the range in which each has been seen to be right.
Guesses other_guesses(std::mt19937& random) {
  const auto between = [&](double least, double most) {
    return least + (most - least) * static_cast<double>(random() % 1024) / 1024;
  };
  return {.usable_share = std::min(between(0.5, 1.4), 1.0),
          .transfer_slowdown = between(0.2, 0.7),
          .direct_penalty = between(0, 0.3),
          .lump_penalty = between(0, 0.8),
          .noise_seed = static_cast<uint32_t>(random())};
}

}  // namespace

Trial::Trial(Schedule tried, const ScheduledModel& plan, const Target& target)
    : schedule(std::move(tried)),
      figures(plan.figures),
      cost(plan.figures.cycles + plan.price * static_cast<double>(plan.command_bytes)),
      host_cycles(plan.figures.cycles - plan.npu_cycles),
      arena_excess(plan.arena_excess(target)),
      durations(plan.durations) {
  constexpr int64_t kPassesPerInstruction = 40;
  for (const Step& step : plan.workload.steps) {
    for (const Instruction& instruction : step.program.instructions) {
      work += kPassesPerInstruction;
      if (const Kernel* kernel = instruction.kernel())
        work += Blocks(*kernel).count() * passes_per_block(instruction);
    }
  }
}

Trial refine(const Variant& variant, const Terms& terms, Trial best, int64_t rounds, Costs& costs,
             std::deque<Candidate>& made) {
  std::mt19937 random;  // The seed is fixed, so that every host gives the same plan.
  std::set<std::vector<const Candidate*>> seen{best.schedule.candidates};
  const auto attempt = [&](Schedule schedule) -> std::optional<Trial> {
    if (!seen.insert(schedule.candidates).second) return std::nullopt;
    const ScheduledModel plan = realise(variant, schedule, terms, costs);
    return Trial(std::move(schedule), plan, costs.target());
  };
  const auto keep_if_better = [&](std::optional<Trial> trial) {
    if (trial && trial->cost < best.cost && trial->arena_excess <= best.arena_excess &&
        trial->figures.sram_bytes <= best.figures.sram_bytes)
      best = std::move(*trial);
  };
  for (int64_t round = 0; round < rounds; ++round) {
    Terms others = terms;
    others.guesses = other_guesses(random);
    const std::optional<Trial> rival =
        attempt(round % 2 == 0 ? fastest_schedule(variant.candidates, costs, others).value()
                               : with_other_blocks(best.schedule, random, made));
    if (!rival) continue;
    std::optional<Trial> child;
    if (!best.durations.empty()) child = attempt(faster_parts(best, *rival));
    keep_if_better(rival);
    keep_if_better(std::move(child));
  }
  return best;
}

}  // namespace tg::compiler
