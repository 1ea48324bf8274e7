#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "base/arena.hpp"
#include "base/error.hpp"

namespace tg {

void check_arena(std::span<const Lifetime> items, std::span<const Overlap> overlaps,
                 const ArenaPlan& plan, int64_t alignment) {
  TG_ASSERT(plan.offsets.size() == items.size());
  std::set<std::pair<size_t, size_t>> excused;
  for (const Overlap& overlap : overlaps) {
    const int64_t distance = plan.offsets[overlap.input] - plan.offsets[overlap.output];
    if (distance >= overlap.lead || distance == overlap.row_lead)
      excused.insert(std::minmax(overlap.input, overlap.output));
  }
  // At one time step, lifetimes start before others end, since both ends are included.
  enum Event { kBirth, kDeath };
  std::vector<std::tuple<int64_t, Event, size_t>> events;
  for (size_t i = 0; i < items.size(); ++i) {
    if (items[i].bytes == 0) continue;
    events.emplace_back(items[i].first, kBirth, i);
    events.emplace_back(items[i].last, kDeath, i);
  }
  std::sort(events.begin(), events.end());
  std::set<size_t> is_excused;
  for (const auto& [one, other] : excused) is_excused.insert({one, other});
  // Of the live items, the few that may overlap another are kept apart from the sorted rest.
  std::set<size_t> overlapping;
  std::map<int64_t, int64_t> ends;
  for (const auto& [moment, event, item] : events) {
    const int64_t start = plan.offsets[item];
    const int64_t end = start + items[item].bytes;
    if (event == kDeath) {
      if (overlapping.erase(item) == 0) ends.erase(start);
      continue;
    }
    const bool lies_aligned_inside = start >= 0 && start % alignment == 0 && end <= plan.bytes;
    TG_ASSERT(lies_aligned_inside);
    const auto above = ends.lower_bound(start);
    const bool overlaps_nothing_alive =
        (above == ends.end() || end <= above->first) &&
        (above == ends.begin() || std::prev(above)->second <= start) &&
        std::ranges::all_of(overlapping, [&](size_t other) {
          return end <= plan.offsets[other] || plan.offsets[other] + items[other].bytes <= start ||
                 excused.contains(std::minmax(item, other));
        });
    TG_ASSERT(overlaps_nothing_alive);
    if (is_excused.contains(item)) {
      overlapping.insert(item);
    } else {
      ends.emplace(start, end);
    }
  }
}

}  // namespace tg
