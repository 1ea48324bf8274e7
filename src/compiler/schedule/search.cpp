#include "compiler/schedule/search.hpp"

#include <algorithm>

namespace tg::compiler {
namespace {

/// A schedule up to some time step.
struct Label {
  double cycles = 0;
  int64_t early_bytes = 0;  ///< Of later weights, already in SRAM.
  const Candidate* last = nullptr;
  size_t before = 0;  ///< The label at the start of `last`.
};

double penalties(const Candidate& candidate, const Costs& costs, const Terms& terms) {
  constexpr double kStagingPenalty = 0.03;
  constexpr int64_t kLumpsInSram = 32;
  constexpr int64_t kHandyBytes = 64 << 10;
  const int64_t commands =
      candidate.command_bytes + (candidate.staged ? Costs::kTransferCommandBytes : 0);
  double cycles = kStagingPenalty * costs.constant_cycles(candidate.staged_bytes) +
                  terms.cycles_per_command_byte * static_cast<double>(commands);
  if (!terms.may_prefetch) return cycles;
  const int64_t handy = std::min(terms.sram_bytes / kLumpsInSram, kHandyBytes);
  const int64_t lump = std::max<int64_t>(candidate.opening_bytes - handy, 0);
  return cycles + terms.guesses.direct_penalty * costs.constant_cycles(candidate.direct_bytes) +
         terms.guesses.lump_penalty * costs.transfer_cycles(lump);
}

bool keeps_weights(const Candidate& candidate, const Terms& terms) {
  return terms.keeps_weights && candidate.repetitions > 1 && candidate.staged &&
         !candidate.slice_channels;
}

/// The cycles for which a schedule waits for the weights that it would keep: once for those that
/// fit, and for each repetition otherwise.
double cycles_for_kept_weights(const Schedule& schedule, const Costs& costs, const Terms& terms) {
  int64_t copies = 0;
  int64_t distinct = 0;
  for (const Candidate* candidate : schedule.candidates) {
    if (!keeps_weights(*candidate, terms)) continue;
    copies += candidate->staged_bytes;
    distinct += candidate->staged_bytes / candidate->repetitions;
  }
  if (distinct == 0) return 0;
  const int64_t kept = std::min(terms.sram_bytes - schedule.sram_bytes, distinct);
  return costs.transfer_cycles(copies - (copies - distinct) * kept / distinct);
}

/// From -3% to 3% of its cycles. It depends on nothing but the candidate and the seed.
double noise(const Candidate& candidate, uint32_t seed) {
  if (seed == 0) return 0;
  uint64_t hash = seed;
  for (const int64_t number : {candidate.first, candidate.end, candidate.stripe_rows,
                               candidate.slice_channels, candidate.sram_bytes()})
    hash = (hash + static_cast<uint64_t>(number)) * 0x9e3779b97f4a7c15 >> 7;
  return candidate.cycles * 0.03 * (static_cast<double>(hash >> 20 & 1023) / 512 - 1);
}

Label extended(const Label& label, const Candidate& candidate, const Costs& costs,
               const Terms& terms) {
  // Weights that stay cost the same for any candidate, so that all repetitions take one candidate,
  // and one encoding.
  if (keeps_weights(candidate, terms)) {
    const double price =
        terms.cycles_per_command_byte * static_cast<double>(candidate.command_bytes);
    const double cycles = std::max(candidate.cycles, costs.constant_cycles(candidate.direct_bytes));
    return {label.cycles + cycles + price, label.early_bytes, &candidate};
  }
  const auto usable = static_cast<int64_t>(
      static_cast<double>(terms.sram_bytes - candidate.tensor_bytes) * terms.guesses.usable_share);
  const int64_t early = std::min(label.early_bytes, usable);
  const auto wait_for = [&](int64_t bytes) {
    return costs.transfer_cycles(std::max<int64_t>(bytes - early, 0));
  };
  const double direct = costs.constant_cycles(candidate.direct_bytes);
  // For so long no transfer gets anything done.
  const double blocked =
      std::min(direct + terms.guesses.transfer_slowdown * costs.contended(candidate.sram_cycles),
               std::max(direct, candidate.cycles));
  double cycles = std::max(wait_for(candidate.opening_bytes) + candidate.cycles,
                           direct + wait_for(candidate.staged_bytes));
  if (candidate.slice_channels && early < candidate.staged_bytes) {
    // The closing slice runs once all has arrived, and so hinders no transfer.
    const double before_closing = 1 - candidate.closing_cycles / candidate.cycles;
    cycles = std::max(cycles, blocked * before_closing + wait_for(candidate.staged_bytes) +
                                  candidate.closing_cycles);
  }
  Label next{label.cycles + cycles + penalties(candidate, costs, terms), 0, &candidate};
  const bool is_task = candidate.cycles > 0;
  if (!terms.may_prefetch || (!is_task && !costs.fetches_across_calls())) return next;
  const int64_t fetched =
      early + costs.transfer_bytes_in(cycles - blocked) - candidate.staged_bytes;
  const int64_t room =
      usable - (candidate.slice_channels ? candidate.opening_bytes : candidate.held_bytes);
  next.early_bytes = std::max<int64_t>(std::min(fetched, room), 0);
  return next;
}

/// Early bytes are worth at most the time that fetching them takes.
bool is_no_better(const Label& label, const Label& other, const Costs& costs) {
  const int64_t more_bytes = std::max<int64_t>(label.early_bytes - other.early_bytes, 0);
  return label.cycles >= other.cycles + costs.transfer_cycles(more_bytes);
}

/// Keeps a few labels, from the fastest to the one with most weights fetched.
void prune(std::vector<Label>& labels, const Costs& costs) {
  constexpr size_t kMostLabels = 6;
  const auto rank = [](const Label& label) {
    return std::tuple(label.cycles, -label.early_bytes, label.last ? label.last->first : 0,
                      label.last, label.before);
  };
  std::sort(labels.begin(), labels.end(),
            [&](const Label& a, const Label& b) { return rank(a) < rank(b); });
  std::vector<Label> front;
  for (const Label& label : labels) {
    if (front.empty() || !is_no_better(label, front.back(), costs)) front.push_back(label);
  }
  labels.clear();
  const size_t count = std::min(front.size(), kMostLabels);
  for (size_t i = 0; i < count; ++i)
    labels.push_back(front[i * (front.size() - 1) / std::max<size_t>(count - 1, 1)]);
}

}  // namespace

std::optional<Schedule> fastest_schedule(const Candidates& candidates, const Costs& costs,
                                         const Terms& terms) {
  constexpr size_t kMostUnpruned = 16;
  std::vector<std::vector<Label>> labels(candidates.size() + 1);
  labels[0].emplace_back();
  for (size_t time_step = 0; time_step < candidates.size(); ++time_step) {
    prune(labels[time_step], costs);
    for (const Candidate& candidate : candidates[time_step]) {
      if (candidate.sram_bytes() > terms.sram_bytes || !terms.allows(candidate)) continue;
      const double extra = noise(candidate, terms.guesses.noise_seed);
      std::vector<Label>& next = labels[candidate.end];
      for (size_t i = 0; i < labels[time_step].size(); ++i) {
        Label label = extended(labels[time_step][i], candidate, costs, terms);
        label.cycles += extra;
        label.before = i;
        const auto beats_it = [&](const Label& other) { return is_no_better(label, other, costs); };
        if (std::ranges::none_of(next, beats_it)) next.push_back(label);
      }
      if (next.size() > kMostUnpruned) prune(next, costs);
    }
  }
  prune(labels.back(), costs);
  if (labels.back().empty()) return std::nullopt;
  Schedule chosen{.cycles = labels.back()[0].cycles};
  for (const Label* label = labels.back().data(); label->last;
       label = &labels[label->last->first][label->before])
    chosen.append(*label->last);
  std::reverse(chosen.candidates.begin(), chosen.candidates.end());
  chosen.cycles += cycles_for_kept_weights(chosen, costs, terms);
  return chosen;
}

int64_t least_schedule_bytes(const Candidates& candidates, const Terms& terms) {
  std::vector<int64_t> least(candidates.size() + 1, INT64_MAX);
  least[0] = 0;
  for (size_t time_step = 0; time_step < candidates.size(); ++time_step) {
    for (const Candidate& candidate : candidates[time_step]) {
      if (!terms.allows(candidate)) continue;
      least[candidate.end] =
          std::min(least[candidate.end], std::max(least[time_step], candidate.sram_bytes()));
    }
  }
  return least.back();
}

}  // namespace tg::compiler
