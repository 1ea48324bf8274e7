#include "compiler/schedule/search.hpp"

#include <algorithm>

namespace tg::compiler {
namespace {

/// A route up to some moment.
struct Label {
  double cycles = 0;
  int64_t early_bytes = 0;  ///< Of later weights, already in SRAM.
  const Way* last = nullptr;
  size_t before = 0;  ///< The label at the start of `last`.
};

double tolls(const Way& way, const Costs& costs, const Terms& terms) {
  constexpr double kStagingToll = 0.03;
  constexpr int64_t kLumpsInSram = 32;
  constexpr int64_t kHandyBytes = 64 << 10;
  const int64_t commands = way.command_bytes + (way.staged ? Costs::kTransferCommandBytes : 0);
  double cycles = kStagingToll * costs.constant_cycles(way.staged_bytes) +
                  terms.cycles_per_command_byte * static_cast<double>(commands);
  if (!terms.may_prefetch) return cycles;
  const int64_t handy = std::min(terms.sram_bytes / kLumpsInSram, kHandyBytes);
  const int64_t lump = std::max<int64_t>(way.opening_bytes - handy, 0);
  return cycles + terms.guesses.direct_toll * costs.constant_cycles(way.direct_bytes) +
         terms.guesses.lump_toll * costs.constant_cycles(lump);
}

Label extended(const Label& label, const Way& way, const Costs& costs, const Terms& terms) {
  // Weights that stay cost the same for any way, so that all images take one, and one encoding.
  if (terms.resident_room > 0 && way.is_of_batch && way.staged && !way.slice_channels) {
    const double price = terms.cycles_per_command_byte * static_cast<double>(way.command_bytes);
    const double cycles = std::max(way.cycles, costs.constant_cycles(way.direct_bytes));
    return {label.cycles + cycles + price, label.early_bytes, &way};
  }
  const auto usable = static_cast<int64_t>(
      static_cast<double>(terms.sram_bytes - way.tensor_bytes) * terms.guesses.usable_share);
  const int64_t early = std::min(label.early_bytes, usable);
  const auto wait_for = [&](int64_t bytes) {
    return costs.constant_cycles(std::max<int64_t>(bytes - early, 0));
  };
  const double direct = costs.constant_cycles(way.direct_bytes);
  // For so long no transfer gets anything done.
  const double blocked = std::min(direct + terms.guesses.transfer_slowdown * way.sram_cycles,
                                  std::max(direct, way.cycles));
  double cycles =
      std::max(wait_for(way.opening_bytes) + way.cycles, direct + wait_for(way.staged_bytes));
  if (way.slice_channels && early < way.staged_bytes)
    cycles = std::max(cycles, blocked + wait_for(way.staged_bytes) + way.closing_cycles);
  Label next{label.cycles + cycles + tolls(way, costs, terms), 0, &way};
  // Nothing is fetched across a moment that is no task.
  if (!terms.may_prefetch || way.cycles == 0) return next;
  const int64_t fetched = early + costs.constant_bytes_in(cycles - blocked) - way.staged_bytes;
  const int64_t room = usable - (way.slice_channels ? way.opening_bytes : way.held_bytes);
  next.early_bytes = std::max<int64_t>(std::min(fetched, room), 0);
  return next;
}

/// Early bytes are worth at most the time that fetching them takes.
bool is_no_better(const Label& label, const Label& other, const Costs& costs) {
  const int64_t more_bytes = std::max<int64_t>(label.early_bytes - other.early_bytes, 0);
  return label.cycles >= other.cycles + costs.constant_cycles(more_bytes);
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

std::optional<Route> fastest_route(const Ways& ways, const Costs& costs, const Terms& terms) {
  constexpr size_t kMostUnpruned = 16;
  std::vector<std::vector<Label>> labels(ways.size() + 1);
  labels[0].emplace_back();
  for (size_t moment = 0; moment < ways.size(); ++moment) {
    prune(labels[moment], costs);
    for (const Way& way : ways[moment]) {
      if (way.sram_bytes() > terms.sram_bytes) continue;
      std::vector<Label>& next = labels[way.end];
      for (size_t i = 0; i < labels[moment].size(); ++i) {
        Label label = extended(labels[moment][i], way, costs, terms);
        label.before = i;
        const auto beats_it = [&](const Label& other) { return is_no_better(label, other, costs); };
        if (std::ranges::none_of(next, beats_it)) next.push_back(label);
      }
      if (next.size() > kMostUnpruned) prune(next, costs);
    }
  }
  prune(labels.back(), costs);
  if (labels.back().empty()) return std::nullopt;
  Route route{.cycles = labels.back()[0].cycles};
  for (const Label* label = labels.back().data(); label->last;
       label = &labels[label->last->first][label->before]) {
    route.ways.push_back(label->last);
    route.sram_bytes = std::max(route.sram_bytes, label->last->sram_bytes());
  }
  std::reverse(route.ways.begin(), route.ways.end());
  return route;
}

int64_t least_route_bytes(const Ways& ways) {
  std::vector<int64_t> least(ways.size() + 1, INT64_MAX);
  least[0] = 0;
  for (size_t moment = 0; moment < ways.size(); ++moment) {
    for (const Way& way : ways[moment])
      least[way.end] = std::min(least[way.end], std::max(least[moment], way.sram_bytes()));
  }
  return least.back();
}

}  // namespace tg::compiler
