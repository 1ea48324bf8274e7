#include "base/arena.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <random>

#include "base/math.hpp"

namespace tg {
namespace {

using Order = std::vector<size_t>;
constexpr size_t kNobody = SIZE_MAX;
constexpr int64_t kUnplaced = -1;

/// An item whose lifetime overlaps another's. Relative to this item's offset, the other may not
/// start between `below` and `above`, except exactly at `exception`.
struct Rival {
  size_t item;
  int64_t below;
  int64_t above;
  std::optional<int64_t> exception;
};

struct Packing {
  Order order;
  ArenaPlan plan;
  std::vector<size_t> rests_on;  ///< For each item, the conflicting item that decided its offset.
  int64_t excess = 0;            ///< The sum of the bytes by which items exceed the wanted size.

  bool is_no_worse_than(const Packing& other) const {
    return std::pair(plan.bytes, excess) <= std::pair(other.plan.bytes, other.excess);
  }
};

class Packer {
 public:
  Packer(std::span<const Lifetime> items, std::span<const Overlap> overlaps, int64_t alignment,
         int64_t enough)
      : items_(items), alignment_(alignment), enough_(enough), rivals_(items.size()) {
    std::map<std::pair<size_t, size_t>, const Overlap*> allowed;
    for (const Overlap& overlap : overlaps)
      allowed[std::minmax(overlap.input, overlap.output)] = &overlap;
    std::vector<size_t> alive;
    for (const size_t item : by_descending([&](size_t i) { return -items[i].first; })) {
      std::erase_if(alive, [&](size_t other) { return items[other].last < items[item].first; });
      for (const size_t other : alive) {
        const auto overlap = allowed.find(std::minmax(item, other));
        if (overlap == allowed.end()) {
          add_rivals({item, other, size(other)});
        } else {
          add_rivals(*overlap->second);
        }
      }
      alive.push_back(item);
    }
  }

  /// No one order is best for all graphs, so several are tried, and the best is then improved.
  ArenaPlan run() {
    const std::function<int64_t(size_t)> keys[] = {
        [&](size_t i) { return items_[i].bytes; }, [&](size_t i) { return items_[i].last; },
        [&](size_t i) { return items_[i].bytes * (items_[i].last - items_[i].first + 1); },
        [&](size_t i) { return -items_[i].first; }};
    std::optional<Packing> best;
    for (const auto& key : keys) {
      Packing packing = first_fit(by_descending(key));
      if (!best || !best->is_no_worse_than(packing)) best = std::move(packing);
    }
    constexpr int64_t kMostRounds = 4000;
    constexpr int64_t kMostWork = 4'000'000;
    const int64_t rounds = std::min(kMostRounds, kMostWork / (1 + std::ssize(items_) + pairs_));
    Packing current = *best;
    for (int64_t round = 1; round <= rounds && best->plan.bytes > enough_; ++round) {
      Packing packing = shaken(current);
      // The search accepts a worse packing now and then, to escape a local minimum.
      constexpr int64_t kRoundsPerLeap = 150;
      if (packing.is_no_worse_than(current) || round % kRoundsPerLeap == 0)
        current = std::move(packing);
      if (!best->is_no_worse_than(current)) best = current;
    }
    return best->plan;
  }

 private:
  int64_t size(size_t item) const { return round_up(items_[item].bytes, alignment_); }

  Order by_descending(const std::function<int64_t(size_t)>& key) const {
    std::vector<std::pair<int64_t, size_t>> keyed;
    for (size_t i = 0; i < items_.size(); ++i) keyed.emplace_back(-key(i), i);
    std::sort(keyed.begin(), keyed.end());
    Order order;
    for (const auto& entry : keyed) order.push_back(entry.second);
    return order;
  }

  void add_rivals(const Overlap& pair) {
    const int64_t input = size(pair.input);
    const int64_t lead =
        round_up(std::clamp(pair.lead, -input, size(pair.output)) + input, alignment_) - input;
    const bool has_exception = pair.row_lead && *pair.row_lead % alignment_ == 0;
    rivals_[pair.output].push_back({pair.input, -lead, input});
    rivals_[pair.input].push_back({pair.output, -input, lead});
    if (has_exception) {
      rivals_[pair.output].back().exception = -*pair.row_lead;
      rivals_[pair.input].back().exception = *pair.row_lead;
    }
    ++pairs_;
  }

  /// Gives the lowest offset that is free for `item`, and the placed item that decides it.
  std::pair<int64_t, size_t> lowest_offset(size_t item, const std::vector<int64_t>& offsets) {
    placed_.clear();
    for (Rival rival : rivals_[item]) {
      const int64_t at = offsets[rival.item];
      if (at == kUnplaced) continue;
      rival.below += at;
      rival.above += at;
      if (rival.exception) *rival.exception += at;
      placed_.push_back(rival);
    }
    std::sort(placed_.begin(), placed_.end(), [](const Rival& a, const Rival& b) {
      return std::pair(a.below, a.item) < std::pair(b.below, b.item);
    });
    std::pair<int64_t, size_t> lowest{0, kNobody};
    for (const Rival& rival : placed_) {
      if (lowest.first <= rival.below) break;
      if (rival.above > lowest.first) lowest = {rival.above, rival.item};
    }
    for (const Rival& rival : placed_) {
      const int64_t at = rival.exception.value_or(-1);
      const auto allows = [&](const Rival& other) {
        return at <= other.below || at >= other.above || at == other.exception;
      };
      if (at >= 0 && at < lowest.first && std::all_of(placed_.begin(), placed_.end(), allows))
        lowest = {at, rival.item};
    }
    return lowest;
  }

  /// Puts each item, in `order`, as low as it can lie. If `known` has the same order but for the
  /// item `moved`, only the items whose rivals have changed are fitted anew.
  Packing first_fit(Order order, const Packing* known = nullptr, size_t moved = kNobody) {
    Packing packing{std::move(order),
                    {std::vector(items_.size(), kUnplaced)},
                    std::vector(items_.size(), kNobody)};
    std::vector<int64_t>& offsets = packing.plan.offsets;
    std::vector<bool> is_stale(items_.size());
    const auto disturb = [&](size_t item) {
      is_stale[item] = true;
      for (const Rival& rival : rivals_[item]) is_stale[rival.item] = true;
    };
    if (known) disturb(moved);
    for (const size_t item : packing.order) {
      std::tie(offsets[item], packing.rests_on[item]) =
          known && !is_stale[item] ? std::pair(known->plan.offsets[item], known->rests_on[item])
                                   : lowest_offset(item, offsets);
      if (known && offsets[item] != known->plan.offsets[item]) disturb(item);
      packing.plan.bytes = std::max(packing.plan.bytes, offsets[item] + size(item));
      packing.excess += std::max<int64_t>(offsets[item] + size(item) - enough_, 0);
    }
    return packing;
  }

  /// Perturbs the order of the items under one that exceeds the wanted size, and packs them again.
  Packing shaken(const Packing& packing) {
    const auto any_of = [&](const auto& list) { return list[random_() % list.size()]; };
    std::vector<size_t> highest;
    for (size_t item = 0; item < items_.size(); ++item) {
      if (packing.plan.offsets[item] + size(item) == packing.plan.bytes) highest.push_back(item);
    }
    std::vector<size_t> stack{any_of(highest)};
    while (packing.rests_on[stack.back()] != kNobody)
      stack.push_back(packing.rests_on[stack.back()]);
    size_t item = any_of(stack);
    if (random_() % 3 == 0 && !rivals_[item].empty()) item = any_of(rivals_[item]).item;
    Order order = packing.order;
    const auto from = std::find(order.begin(), order.end(), item);
    const auto to = rivals_[item].empty() || random_() % 2 == 0
                        ? order.begin() + static_cast<int64_t>(random_() % order.size())
                        : std::find(order.begin(), order.end(), any_of(rivals_[item]).item);
    to < from ? std::rotate(to, from, from + 1) : std::rotate(from, from + 1, to + 1);
    return first_fit(std::move(order), &packing, item);
  }

  std::span<const Lifetime> items_;
  int64_t alignment_;
  int64_t enough_;
  std::vector<std::vector<Rival>> rivals_;
  int64_t pairs_ = 0;
  std::vector<Rival> placed_;
  std::mt19937 random_;  ///< The seed is fixed, so that every host gives the same plan.
};

/// A time step, whether an item's life ends there or begins, and the item.
using Event = std::tuple<int64_t, bool, size_t>;

/// Packs by best fit in one sweep over time. This serves when so many items are live at once that
/// their pairs cannot be listed.
ArenaPlan pack_in_one_sweep(std::span<const Lifetime> items, const std::vector<Event>& events,
                            int64_t alignment) {
  ArenaPlan plan{std::vector<int64_t>(items.size())};
  // Maps the size of each free block to its offset.
  std::multimap<int64_t, int64_t> free_stretches;
  std::vector<int64_t> sizes(items.size());
  for (const auto& [moment, is_death, item] : events) {
    if (is_death) {
      free_stretches.emplace(sizes[item], plan.offsets[item]);
    } else if (const auto stretch = free_stretches.lower_bound(items[item].bytes);
               stretch != free_stretches.end()) {
      std::tie(sizes[item], plan.offsets[item]) = *stretch;
      free_stretches.erase(stretch);
    } else {
      plan.offsets[item] = plan.bytes;
      plan.bytes += sizes[item] = round_up(items[item].bytes, alignment);
    }
  }
  return plan;
}

}  // namespace

ArenaPlan plan_arena(std::span<const Lifetime> items, std::span<const Overlap> overlaps,
                     int64_t alignment, int64_t enough) {
  constexpr int64_t kMostPairs = 500'000;
  std::vector<Event> events;
  for (size_t i = 0; i < items.size(); ++i) {
    events.emplace_back(items[i].first, false, i);
    events.emplace_back(items[i].last, true, i);
  }
  std::sort(events.begin(), events.end());
  int64_t alive = 0;
  int64_t pairs = 0;
  for (const auto& [moment, is_death, item] : events) is_death ? --alive : pairs += alive++;
  return pairs > kMostPairs ? pack_in_one_sweep(items, events, alignment)
                            : Packer(items, overlaps, alignment, enough).run();
}

}  // namespace tg
