#include "npu/timing/sharing.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace tg::timing {
namespace {

constexpr double kShortestCycles = 1e-3;
/// Each core has five: commands, transfers, input, array and output.
constexpr size_t kMostActivities = size_t{5} * kMaxCores;
constexpr size_t kFirstBank = std::tuple_size_v<Load>;
constexpr size_t kMostResources = kFirstBank + kMaxBanks;

double heaviest(const Load& load) { return *std::max_element(load.begin(), load.end()); }

double load_on(size_t resource, const Activity& activity) {
  return resource < kFirstBank ? activity.load[resource] : activity.banks[resource - kFirstBank];
}

/// All rise together in the time that they get on their busiest resource. One stops rising when it
/// has its full speed, or when something that it needs is full.
struct Rising {
  Activity* activity;
  double rate_per_level;
  double top_level;
};

Load total_load(std::span<Activity* const> activities) {
  Load total{};
  for (const Activity* activity : activities) {
    for (size_t resource = 0; resource < total.size(); ++resource)
      total[resource] += activity->load[resource] * activity->rate;
  }
  return total;
}

/// Slows the heaviest users of a resource to equal shares of what the lighter ones leave.
void deal_out(std::span<Activity*> activities, size_t resource) {
  const auto use = [&](const Activity* one) { return one->load[resource] * one->rate; };
  std::ranges::sort(activities, {}, use);
  double left = 1;
  auto users = static_cast<double>(activities.size());
  for (Activity* activity : activities) {
    if (use(activity) > left / users) activity->rate = left / users / activity->load[resource];
    left -= use(activity);
    --users;
  }
}

}  // namespace

void Activity::add(const Access& access, double times, const MemorySystem& memories) {
  memories.add_load(access, times, load);
  if (access.banks == 0) return;
  const double cycles = access.traffic.beats * times;
  port_cycles = std::max(port_cycles, cycles);
  for (float& bank : std::span(banks).subspan(access.first_bank, access.banks))
    bank += static_cast<float>(cycles / access.banks);
}

double Activity::cycles_alone() const {
  return std::max({own_cycles, least_cycles, port_cycles, heaviest(load), kShortestCycles});
}

void share(std::span<Activity> activities, int banks) {
  TG_ASSERT(activities.size() <= kMostActivities);
  std::array<Rising, kMostActivities> rising;
  auto end = rising.begin();
  std::array<double, kMostResources> wanted{};
  for (Activity& activity : activities) {
    if (!activity.running) continue;
    const double busiest =
        std::max({heaviest(activity.load), activity.port_cycles, kShortestCycles});
    const double cycles = activity.cycles_alone();
    *end++ = {&activity, 1 / busiest, busiest / cycles};
    for (size_t resource = 0; resource < kFirstBank + banks; ++resource)
      wanted[resource] += load_on(resource, activity) / cycles;
  }
  // A bank that can serve all at their full speed holds up none.
  constexpr double kFullBank = 1.0001;
  std::array<size_t, kMostResources> scarce;
  size_t scarce_count = 0;
  for (size_t resource = 0; resource < kFirstBank + banks; ++resource) {
    if (wanted[resource] > (resource < kFirstBank ? 0 : kFullBank))
      scarce[scarce_count++] = resource;
  }
  std::array<double, kMostResources> taken{};
  while (end != rising.begin()) {
    auto next = std::min_element(rising.begin(), end, [](const Rising& a, const Rising& b) {
      return a.top_level < b.top_level;
    });
    double level = next->top_level;
    bool is_held_by_bank = false;
    for (const size_t resource : std::span(scarce).first(scarce_count)) {
      double slope = 0;
      auto user = end;
      for (auto one = rising.begin(); one != end; ++one) {
        if (load_on(resource, *one->activity) <= 0) continue;
        slope += load_on(resource, *one->activity) * one->rate_per_level;
        user = one;
      }
      if (user == end || slope * level <= 1 - taken[resource]) continue;
      level = std::max(1 - taken[resource], 1e-12) / slope;
      next = user;
      is_held_by_bank = resource >= kFirstBank;
    }
    Activity& settled = *next->activity;
    settled.rate = level * next->rate_per_level;
    settled.is_held_by_bank = is_held_by_bank;
    for (const size_t resource : std::span(scarce).first(scarce_count))
      taken[resource] += load_on(resource, settled) * settled.rate;
    *next = *--end;
  }
}

void share_round_robin(std::span<Activity> activities) {
  TG_ASSERT(activities.size() <= kMostActivities);
  constexpr double kFull = 1 + 1e-9;
  std::array<Activity*, kMostActivities> room;
  size_t count = 0;
  for (Activity& activity : activities) {
    if (!activity.running) continue;
    activity.rate = 1 / activity.cycles_alone();
    room[count++] = &activity;
  }
  const std::span running(room.data(), count);
  // Rates only fall, so no resource is dealt out twice.
  Load total = total_load(running);
  int dealt = 0;
  for (; heaviest(total) > kFull; ++dealt) {
    deal_out(running, std::ranges::max_element(total) - total.begin());
    total = total_load(running);
  }
  if (dealt < 2) return;
  // What a later resource has made one give up of an earlier goes to those that can use it.
  for (Activity* activity : running) {
    double gain = 1 / activity->cycles_alone() - activity->rate;
    for (size_t resource = 0; resource < total.size(); ++resource) {
      if (activity->load[resource] > 0)
        gain = std::min(gain, (1 - total[resource]) / activity->load[resource]);
    }
    activity->rate += std::max(gain, 0.0);
    total = total_load(running);
  }
}

}  // namespace tg::timing
