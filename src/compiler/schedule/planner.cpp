#include "compiler/schedule/planner.hpp"

#include <algorithm>
#include <set>

#include "base/poll.hpp"
#include "compiler/memory/banks.hpp"
#include "compiler/memory/layout.hpp"
#include "compiler/memory/tensor_pins.hpp"
#include "compiler/schedule/batches.hpp"
#include "compiler/schedule/chains.hpp"
#include "compiler/schedule/copies.hpp"
#include "compiler/schedule/cores.hpp"
#include "compiler/schedule/prefetch.hpp"
#include "compiler/schedule/sync.hpp"
#include "compiler/workload_text.hpp"
#include "graph/ops/delegate.hpp"
#include "graph/ops/scratch.hpp"
#include "npu/timing/host.hpp"

namespace tg::compiler {
namespace {

constexpr int64_t kUnlimited = int64_t{1} << 40;
/// Plans whose cycles differ by less than this count as equally fast.
constexpr double kNearlyEqual = 1.004;

/// Without a cap, the last of the speed would take far more SRAM than it is worth.
constexpr double kUncappedSlack = 1.02;

/// A plan of more times the least estimate is not held against the smallest, which saves a search.
constexpr double kTight = 2;
constexpr double kNearLeast = 1.05;
/// A schedule that just fits by its estimate may not pack. Smaller budgets call up others.
constexpr double kBudgetShares[] = {1.0, 0.92, 0.8, 0.6};

constexpr Guesses kOtherGuesses[] = {
    {.transfer_slowdown = 0.3, .direct_penalty = 0.03, .lump_penalty = 0.6},
    {.direct_penalty = 0.3, .lump_penalty = 0.05},
    {.usable_share = 0.5, .direct_penalty = 0.05},
    {.usable_share = 0.8, .transfer_slowdown = 0.4, .direct_penalty = 0.2, .lump_penalty = 0.8},
};

int64_t times(int64_t bytes, double factor) {
  return static_cast<int64_t>(static_cast<double>(bytes) * factor) / kAlignment * kAlignment;
}

Figures simulate(const ScheduledModel& plan, const Costs& costs) {
  const Graph& graph = plan.workload.graph;
  const timing::MemorySystem& memories = costs.model().memories();
  Figures figures{.sram_bytes = plan.bytes(costs.sram_region())};
  const int64_t arena_bytes = plan.bytes(region::kArena);
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (node.as<ops::Scratch>()) continue;
    if (!node.as<ops::Delegate>()) {
      figures.cycles += timing::host_cost(graph, node, costs.target()).cycles;
      continue;
    }
    // Only a decoded program knows how long its commands are.
    const Bytes stream = costs.isa().encode(plan.workload.steps[index].program);
    const timing::Timeline timeline = costs.model().run(costs.isa().decode(stream, LayerTable()));
    figures.cycles += timing::call_overhead_cycles(arena_bytes, timing::tensor_bytes(graph, node),
                                                   costs.target()) +
                      timeline.cycles;
    for (const timing::InstructionTime& time : timeline.instructions) {
      for (const auto& [memory, traffic] : time.streams) {
        if (memory == timing::Access::kLocal) continue;
        if (memory == memories.memory_of(costs.sram_region()))
          figures.sram_traffic_bytes += traffic.bytes;
        if (memories.memories()[memory].external) figures.external_traffic_bytes += traffic.bytes;
      }
    }
  }
  return figures;
}

/// Where the arena is not the SRAM.
std::optional<int64_t> arena_limit(const Target& target) {
  return target.fast_scratch ? target.arena.size_bytes : std::nullopt;
}

/// The smaller of two plans may take `slack` times the other's cycles.
bool is_better(const Figures& a, const Figures& b, double slack) {
  if (a.sram_bytes == b.sram_bytes) return a.cycles < b.cycles;
  return a.sram_bytes < b.sram_bytes ? a.cycles < b.cycles * slack : a.cycles * slack < b.cycles;
}

}  // namespace

int64_t ScheduledModel::arena_excess(const Target& target) const {
  return arena_limit(target) ? std::max<int64_t>(bytes(region::kArena) - *arena_limit(target), 0)
                             : 0;
}

/// A workload with its layouts and memories chosen, and the candidates for running it.
struct Planner::Variant {
  Variant(Style lowered_in, Workload prepared, Costs& costs, const Techniques& techniques)
      : style(lowered_in),
        workload(std::move(prepared)),
        time_steps(workload),
        candidates(find_candidates(workload, time_steps, costs, techniques)),
        least_bytes(least_schedule_bytes(candidates)) {}

  Style style;
  Workload workload;
  TimeSteps time_steps;
  Candidates candidates;
  int64_t least_bytes;
};

struct Planner::Attempt {
  const Variant* variant;
  Terms terms;
  double cycles;  ///< Estimated.
};

Planner::Planner(Lower lower, Costs& costs, const Techniques& techniques,
                 std::span<const TensorPin> pins)
    : lower_(std::move(lower)), costs_(costs), techniques_(techniques), pins_(pins) {}

Planner::~Planner() = default;

/// Where the SRAM is a fast scratch, larger tensors than `largest_in_sram` spill to the arena.
const Planner::Variant& Planner::variant(Style style, int64_t largest_in_sram) {
  const Workload& lowered = lower_(style);
  int64_t largest = 0;
  for (BufferId id = kFirstBuffer; id < lowered.buffers.end(); ++id) {
    const Buffer& buffer = lowered.buffers[id];
    if (buffer.may_lie_anywhere() && buffer.bytes <= largest_in_sram)
      largest = std::max(largest, buffer.bytes);
  }
  std::unique_ptr<Variant>& known = variants_[{style, largest}];
  if (known) return *known;
  Workload workload = lowered;
  const bool fetches = techniques_.prefetch && techniques_.fuse == Fuse::Graph;
  remove_copies(workload, {techniques_.fusion && techniques_.fuse >= Fuse::Activation,
                           !style.is_frugal, fetches ? largest : 0});
  if (techniques_.fusion && costs_.abilities().most_links > 0)
    form_chains(workload, costs_.abilities(), techniques_.fuse);
  const TimeSteps time_steps(workload);
  const auto may_stay = [&](const std::optional<Lifetime>& lifetime) {
    const Task* first = lifetime ? time_steps.tasks[lifetime->first] : nullptr;
    const Task* last = lifetime ? time_steps.tasks[lifetime->last] : nullptr;
    return !first || !last ||
           may_join(techniques_.fuse, *first, *last, lifetime->last - lifetime->first);
  };
  for (BufferId id = kFirstBuffer; id < workload.buffers.end(); ++id) {
    Buffer& buffer = workload.buffers[id];
    if (buffer.may_lie_anywhere() && buffer.bytes <= largest && may_stay(time_steps.lifetimes[id]))
      buffer.region = costs_.sram_region();
  }
  choose_layouts(workload, costs_, !style.is_frugal, pins_);
  return *(known = std::make_unique<Variant>(style, std::move(workload), costs_, techniques_));
}

std::vector<bool> Planner::image_orders() {
  if (techniques_.fusion && has_batches(lower_({}))) return {false, true};
  return {false};
}

int64_t Planner::least_bytes() {
  int64_t least = kUnlimited;
  for (const bool by_image : image_orders())
    least = std::min(least, variant({false, by_image}, kUnlimited).least_bytes);
  return least;
}

/// Further variants are worth their search only while the cap holds the ones before them back.
std::vector<const Planner::Variant*> Planner::variants(std::optional<int64_t> cap, bool by_image) {
  std::vector<const Variant*> found{&variant({false, by_image}, kUnlimited)};
  const auto is_held_back = [&] {
    constexpr double kNoticeably = 1.03;
    const auto cycles = [&](int64_t bytes) {
      const auto chosen = fastest_schedule(found.back()->candidates, costs_, {bytes, false});
      return chosen ? chosen->cycles : 1e30;
    };
    return cap && cycles(times(*cap, 0.95)) > kNoticeably * cycles(kUnlimited);
  };
  if (!costs_.target().fast_scratch) {
    if (is_held_back()) found.push_back(&variant({true, by_image}, kUnlimited));
    return found;
  }
  for (const double share : {1.0, 0.7, 0.5, 0.3, 0.15, 0.05, 0.0}) {
    if (!is_held_back()) break;
    if (const Variant* next = &variant({false, by_image}, times(*cap, share)); next != found.back())
      found.push_back(next);
  }
  return found;
}

std::optional<std::pair<Planner::Attempt, Planner::Attempt>> Planner::sweep(
    const Variant& variant, std::optional<int64_t> cap, double price) const {
  const auto terms = [&](int64_t bytes) { return Terms{bytes, techniques_.prefetch, price}; };
  const Target& target = costs_.target();
  const Schedule unlimited =
      fastest_schedule(variant.candidates, costs_, terms(kUnlimited)).value();
  int64_t useful = unlimited.sram_bytes;
  for (const Candidate* candidate : unlimited.candidates) useful += candidate->staged_bytes;
  std::vector<Attempt> found;
  for (int64_t bytes = std::min(cap.value_or(kUnlimited), times(useful, 1.1) + kAlignment);
       bytes >= variant.least_bytes; bytes = std::min(times(bytes, 0.87), bytes - kAlignment)) {
    const double cycles =
        fastest_schedule(variant.candidates, costs_, terms(bytes)).value().cycles +
        timing::call_overhead_cycles(target.fast_scratch ? 0 : bytes, 0, target);
    if (!found.empty() && cycles > 1.1 * found[0].cycles) break;
    found.push_back({&variant, terms(bytes), cycles});
  }
  if (found.empty()) return std::nullopt;
  const Attempt best = std::ranges::min(found, {}, &Attempt::cycles);
  while (found.back().cycles > best.cycles * (cap ? kNearlyEqual : kUncappedSlack))
    found.pop_back();
  return std::pair(best, found.back());
}

std::vector<Planner::Attempt> Planner::attempts(std::optional<int64_t> cap, double price,
                                                bool by_image) {
  const Target& target = costs_.target();
  std::vector<std::pair<Attempt, Attempt>> by_variant;
  for (const Variant* one : variants(cap, by_image)) {
    if (const auto pair = sweep(*one, cap, price)) by_variant.push_back(*pair);
  }
  if (by_variant.empty()) return {};
  const auto [best, lean] =
      std::ranges::min(by_variant, {}, [](const auto& pair) { return pair.first.cycles; });
  std::vector<Attempt> found{lean};
  if (cap && best.terms.sram_bytes != lean.terms.sram_bytes) found.push_back(best);
  const Attempt roomiest = found.back();
  for (const Guesses& guesses : kOtherGuesses) {
    if (!techniques_.prefetch || !costs_.constants_are_slow()) break;
    found.emplace_back(roomiest).terms.guesses = guesses;
  }
  // Spilled tensors compete with early weights for the external memory.
  if (techniques_.prefetch && target.fast_scratch)
    found.emplace_back(roomiest).terms.may_prefetch = false;
  for (const auto& [other, unused] : by_variant) {
    const bool may_win = other.cycles < 1.05 * best.cycles || arena_limit(target);
    if (other.variant != best.variant && may_win) found.push_back(other);
  }
  // A batch reads its weights once for each image, unless there is room to keep them.
  if (costs_.constants_are_slow() && has_batches(lean.variant->workload)) {
    for (const Attempt& attempt : {lean, best})
      found.emplace_back(attempt).terms.resident_room = cap.value_or(kUnlimited);
  }
  // Different guesses often lead to the same schedule.
  std::set<std::tuple<int64_t, bool, int64_t, std::vector<const Candidate*>>> seen;
  std::erase_if(found, [&](const Attempt& attempt) {
    const Schedule chosen =
        fastest_schedule(attempt.variant->candidates, costs_, attempt.terms).value();
    const Terms& terms = attempt.terms;
    return !seen.emplace(terms.sram_bytes, terms.may_prefetch, terms.resident_room,
                         chosen.candidates)
                .second;
  });
  return found;
}

/// The most promising first.
std::vector<Planner::Attempt> Planner::attempts(std::optional<int64_t> cap, double price) {
  std::vector<Attempt> found;
  for (const bool by_image : image_orders()) {
    const std::vector<Attempt> more = attempts(cap, price, by_image);
    const bool go_first = !found.empty() && !more.empty() && more[0].cycles < found[0].cycles;
    found.insert(go_first ? found.begin() : found.end(), more.begin(), more.end());
  }
  return found;
}

/// As many weights get their room early as can be packed into `room` bytes.
Allocation Planner::pack(const TiledWorkload& schedule, int64_t enough, int64_t room) const {
  const int region = costs_.sram_region();
  for (const double share : {1.0, 0.9}) {
    if (!techniques_.prefetch) break;
    Allocation allocation = place(schedule, costs_, enough, times(room, share));
    if (allocation.bytes(schedule.workload.buffers, region) <= room) return allocation;
  }
  return place(schedule, costs_, enough, 0);
}

ScheduledModel Planner::finish(TiledWorkload schedule, Allocation allocation) const {
  verify(schedule.workload);
  std::string text = keeps_text ? to_text(schedule.workload) : "";
  write_addresses(schedule, allocation);
  const Npu& npu = costs_.model().npu();
  const int64_t sram_bytes = allocation.bytes(schedule.workload.buffers, costs_.sram_region());
  for (Step& step : schedule.workload.steps) {
    step.program.kernels_in_flight = static_cast<int>(npu.kernels_in_flight);
    step.program.transfers_in_flight = static_cast<int>(npu.transfers_in_flight);
    synchronise(step.program, costs_.isa().max_overlap(), deal_out(step, costs_, sram_bytes));
    step.tasks.clear();
  }
  allocation.time_steps.tasks.clear();
  ScheduledModel plan{std::move(schedule.workload), std::move(allocation)};
  plan.figures = simulate(plan, costs_);
  plan.text = std::move(text);
  return plan;
}

std::optional<ScheduledModel> Planner::realise(const Variant& variant, Terms terms,
                                               std::optional<int64_t> cap, bool assigns_banks) {
  constexpr int kMostTries = 6;
  const int64_t budget = std::min(terms.sram_bytes, cap.value_or(kUnlimited));
  for (int tries = 0; tries < kMostTries; ++tries) {
    poll_caller();
    const std::optional<Schedule> chosen = fastest_schedule(variant.candidates, costs_, terms);
    if (!chosen) break;
    TiledWorkload schedule = cut_along(*chosen, variant.workload, variant.time_steps, costs_);
    const int64_t with_weights =
        terms.resident_room > 0 ? keep_weights(schedule, costs_.sram_region(), terms.resident_room)
                                : 0;
    if (terms.resident_room > 0 && with_weights == 0) break;
    const int64_t room = with_weights > 0 ? with_weights : budget;
    Allocation allocation = pack(schedule, std::max(chosen->sram_bytes, with_weights), room);
    const int64_t bytes = allocation.bytes(schedule.workload.buffers, costs_.sram_region());
    if (cap && bytes > *cap) {
      // Packing leaves gaps, and weights are not quite their estimated size.
      const int64_t less = std::max(kAlignment, (bytes - *cap) * (tries + 1) / 2);
      if (with_weights > less) {
        terms.resident_room = with_weights - less;
      } else {
        terms.sram_bytes = chosen->sram_bytes - less;
      }
      continue;
    }
    add_transfers(schedule.workload, allocation, costs_,
                  terms.may_prefetch ? std::optional(std::max(room, bytes)) : std::nullopt);
    const Memory& sram = costs_.target().sram();
    if (assigns_banks) assign_banks(schedule, allocation, sram, cap.value_or(bytes));
    if (cap && !keeps_banks(schedule.workload, pins_, sram, allocation))
      keep_to_banks(schedule.workload, pins_, sram, *cap, allocation);
    const bool has_kept = keeps_banks(schedule.workload, pins_, sram, allocation);
    ScheduledModel plan = finish(std::move(schedule), std::move(allocation));
    plan.keeps_banks = has_kept;
    plan.style = variant.style;
    plan.price = terms.cycles_per_command_byte;
    return plan;
  }
  return std::nullopt;
}

const ScheduledModel& Planner::frugal() {
  if (frugal_) return *frugal_;
  std::vector<const Variant*> all;
  for (const bool by_image : image_orders()) {
    all.push_back(&variant({true, by_image}, costs_.target().fast_scratch ? 0 : kUnlimited));
    if (!costs_.target().fast_scratch) all.push_back(&variant({false, by_image}, kUnlimited));
  }
  for (const Variant* one : all) {
    // A schedule that needs a little more may pack better.
    for (const double factor : {1.0, 1.03, 1.08, 1.2}) {
      const Terms terms = {std::max(times(one->least_bytes, factor), one->least_bytes),
                           techniques_.prefetch};
      if (frugal_ && frugal_->figures.sram_bytes <= terms.sram_bytes) break;
      ScheduledModel plan = realise(*one, terms, std::nullopt).value();
      if (!frugal_ || plan.figures.sram_bytes < frugal_->figures.sram_bytes)
        frugal_ = std::move(plan);
    }
  }
  return *frugal_;
}

/// Lowers the cap for as long as the search of fastest() still finds a plan.
const ScheduledModel& Planner::smallest() {
  if (costs_.target().fast_scratch) return frugal();
  if (smallest_) return *smallest_;
  ScheduledModel least = frugal();
  const auto improves = [&](const Attempt& attempt) {
    std::optional<ScheduledModel> plan =
        realise(*attempt.variant, attempt.terms, least.figures.sram_bytes - kAlignment);
    if (plan) least = std::move(*plan);
    return plan.has_value();
  };
  // Estimates can be too high, so a schedule with a little more room may turn out smaller.
  for (const Attempt& attempt : attempts(times(least.figures.sram_bytes, kNearLeast), 0))
    improves(attempt);
  constexpr int kMostRounds = 8;
  for (int round = 0; round < kMostRounds; ++round) {
    const auto share_improves = [&](double share) {
      return std::ranges::any_of(attempts(times(least.figures.sram_bytes - kAlignment, share), 0),
                                 improves);
    };
    if (std::ranges::none_of(kBudgetShares, share_improves)) break;
  }
  return smallest_.emplace(std::move(least));
}

bool Planner::is_below_least(int64_t bytes) {
  return !costs_.target().fast_scratch && bytes < times(least_bytes(), kTight) &&
         bytes < frugal().figures.sram_bytes && bytes < smallest().figures.sram_bytes;
}

std::optional<ScheduledModel> Planner::reach(const Attempt& attempt, std::optional<int64_t> cap,
                                             bool assigns_banks) {
  std::optional<ScheduledModel> plan = realise(*attempt.variant, attempt.terms, cap, assigns_banks);
  if (plan && is_below_least(plan->figures.sram_bytes)) plan.reset();
  return plan;
}

std::optional<ScheduledModel> Planner::fastest(std::optional<int64_t> cap, double price) {
  if (cap && is_below_least(*cap)) return std::nullopt;
  const auto excess = [&](const ScheduledModel& plan) {
    return std::pair(plan.arena_excess(costs_.target()), !plan.keeps_banks);
  };
  // The attempts on a batch differ widely in size.
  const double slack = !cap && has_batches(lower_({})) ? kUncappedSlack : kNearlyEqual;
  std::optional<ScheduledModel> best;
  std::optional<Attempt> winner;
  for (const double share : kBudgetShares) {
    if (best && best->keeps_banks) break;
    for (const Attempt& attempt : attempts(cap && share < 1 ? times(*cap, share) : cap, price)) {
      std::optional<ScheduledModel> plan = reach(attempt, cap);
      if (!plan) continue;
      if (!best || (excess(*plan) == excess(*best) ? is_better(plan->figures, best->figures, slack)
                                                   : excess(*plan) < excess(*best))) {
        best = std::move(plan);
        winner = attempt;
      }
    }
  }
  if (winner && techniques_.banks && costs_.target().sram().banks > 1) {
    std::optional<ScheduledModel> plan = reach(*winner, cap, true);
    if (plan && excess(*plan) <= excess(*best) && is_better(plan->figures, best->figures, slack))
      best = std::move(plan);
  }
  if (!best && smallest().figures.sram_bytes <= cap.value_or(kUnlimited)) return smallest();
  return best;
}

ScheduledModel Planner::leanest(ScheduledModel known, double most_cycles,
                                const std::function<bool(const ScheduledModel&)>& fits) {
  constexpr double kPrecision = 0.98;
  const auto does = [&](const std::optional<ScheduledModel>& plan) {
    return plan && plan->figures.cycles <= most_cycles && plan->keeps_banks && fits(*plan);
  };
  // Sizes above `too_few` may do. Bisection can miss the least, as time does not fall steadily.
  int64_t too_few = -kAlignment;
  if (!costs_.target().fast_scratch) {
    too_few = smallest().figures.sram_bytes;
    if (too_few >= known.figures.sram_bytes) return known;
    if (std::optional<ScheduledModel> plan = fastest(too_few, known.price); does(plan))
      return std::move(*plan);
  }
  while (too_few + kAlignment < known.figures.sram_bytes &&
         too_few < times(known.figures.sram_bytes, kPrecision)) {
    const int64_t cap = (too_few + known.figures.sram_bytes) / 2 / kAlignment * kAlignment;
    std::optional<ScheduledModel> plan;
    for (const Attempt& attempt : attempts(cap, known.price)) {
      plan = reach(attempt, cap);
      // The further attempts seldom gain more than a few hundredths.
      if (plan &&
          (plan->figures.cycles <= most_cycles || plan->figures.cycles > 1.05 * most_cycles))
        break;
    }
    if (does(plan)) {
      known = std::move(*plan);
    } else {
      too_few = cap;
    }
  }
  return known;
}

}  // namespace tg::compiler
