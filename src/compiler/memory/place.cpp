#include "compiler/memory/place.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/math.hpp"
#include "compiler/schedule/leads.hpp"

namespace tg::compiler {
namespace {

/// The buffers of one region, as the arena planner sees them.
struct Items {
  Items(const Buffers& buffers, const TimeSteps& time_steps, int region,
        std::span<const Overlap> all_overlaps = {}) {
    std::map<size_t, size_t> index_of;
    for (BufferId id = kFirstBuffer; id < buffers.end(); ++id) {
      if (!time_steps.lifetimes[id] || buffers[id].region != region) continue;
      index_of[id] = ids.size();
      ids.push_back(id);
      lifetimes.push_back(*time_steps.lifetimes[id]);
    }
    for (Overlap overlap : all_overlaps) {
      if (!index_of.contains(overlap.input) || !index_of.contains(overlap.output)) continue;
      overlap.input = index_of[overlap.input];
      overlap.output = index_of[overlap.output];
      overlaps.push_back(overlap);
    }
  }

  std::vector<BufferId> ids;
  std::vector<Lifetime> lifetimes;
  std::vector<Overlap> overlaps;
};

/// Gives the bytes that are alive at each time step.
std::vector<int64_t> alive_bytes(const TimeSteps& time_steps, const Items& items) {
  std::vector<int64_t> alive(time_steps.count() + 1);
  for (const Lifetime& item : items.lifetimes) {
    alive[item.first] += item.bytes;
    alive[item.last + 1] -= item.bytes;
  }
  for (const Overlap& overlap : items.overlaps) {
    const Lifetime& input = items.lifetimes[overlap.input];
    const Lifetime& output = items.lifetimes[overlap.output];
    const int64_t first = std::max(input.first, output.first);
    const int64_t last = std::min(input.last, output.last);
    if (last < first) continue;
    const int64_t saved =
        input.bytes + output.bytes - joint_bytes(overlap, input.bytes, output.bytes);
    alive[first] -= saved;
    alive[last + 1] += saved;
  }
  std::partial_sum(alive.begin(), alive.end(), alive.begin());
  return alive;
}

/// Lets weights arrive beside the kernel before theirs: those of a further slice always, and others
/// where that leaves no more than `most` bytes alive.
void overlap_transfers(TimeSteps& time_steps, const Items& items, int64_t most) {
  const std::vector<int64_t> alive = alive_bytes(time_steps, items);
  for (int64_t time_step = 1; time_step < time_steps.count(); ++time_step) {
    const Task* before = time_steps.tasks[time_step - 1];
    const Task* task = time_steps.tasks[time_step];
    if (!before || !task || !task->staging) continue;
    Lifetime& lifetime = *time_steps.lifetimes[*task->staging];
    const bool is_slice = lifetime.first == lifetime.last && before->staging &&
                          before->instruction.layer == task->instruction.layer &&
                          before->output().region == task->output().region;
    if (lifetime.first == time_step && (is_slice || alive[time_step - 1] + lifetime.bytes <= most))
      --lifetime.first;
  }
}

/// The indices of the tasks that read each constant's weights, where they are repeated.
std::vector<std::vector<int64_t>> shared_weights(const std::vector<Task>& tasks) {
  std::map<BufferId, std::vector<int64_t>> readers;
  for (int64_t index = 0; index < std::ssize(tasks); ++index) {
    if (tasks[index].encoded && tasks[index].repetition.count > 1)
      readers[*tasks[index].encoded].push_back(index);
  }
  std::vector<std::vector<int64_t>> shared;
  for (auto& [unused, indices] : readers) {
    if (tasks[indices[0]].repetition.index != tasks[indices.back()].repetition.index)
      shared.push_back(std::move(indices));
  }
  return shared;
}

void relocate(Instruction& instruction, const Buffers& buffers, const Allocation& allocation) {
  const auto move = [&](ByteRange& range) {
    if (range.region < kFirstBuffer) return;
    range.offset += allocation.offsets[range.region];
    range.region = buffers[range.region].region;
  };
  for (FeatureMap* map : maps_of(instruction)) {
    // Only a rolling buffer makes a second tile, below the first.
    if (map->left_top_height < map->shape.height) map->base[2] += allocation.offsets[map->region];
    map->base[0] += allocation.offsets[map->region];
    map->region = buffers[map->region].region;
  }
  for (ByteRange* range : ranges_of(instruction)) move(*range);
}

}  // namespace

int64_t Allocation::bytes(const Buffers& buffers, int region) const {
  int64_t end = region == reserved.region ? round_up(reserved.size, alignment) : 0;
  for (const BufferId id : Items(buffers, time_steps, region).ids)
    end = std::max(end, offsets[id] + round_up(buffers[id].bytes, alignment));
  return end;
}

std::vector<BufferId> Allocation::fullest(const Buffers& buffers, int region) const {
  Items items(buffers, time_steps, region);
  std::map<int64_t, int64_t> changes;
  for (const Lifetime& item : items.lifetimes) {
    changes[item.first] += item.bytes;
    changes[item.last + 1] -= item.bytes;
  }
  int64_t level = 0;
  std::pair<int64_t, int64_t> peak;  // The peak's bytes and its time step.
  for (const auto& [time_step, change] : changes)
    peak = std::max(peak, {level += change, time_step});
  std::erase_if(items.ids, [&](BufferId id) {
    return time_steps.lifetimes[id]->first > peak.second ||
           time_steps.lifetimes[id]->last < peak.second;
  });
  std::sort(items.ids.begin(), items.ids.end(), [&](BufferId a, BufferId b) {
    return std::pair(-buffers[a].bytes, a) < std::pair(-buffers[b].bytes, b);
  });
  return items.ids;
}

int64_t keep_weights(TiledWorkload& schedule, int sram_region, int64_t room) {
  auto& [graph, buffers, steps] = schedule.workload;
  const TimeSteps time_steps(schedule.workload);
  std::vector<int64_t> alive =
      alive_bytes(time_steps, Items(buffers, time_steps, sram_region, schedule.overlaps));
  const auto count = [&](const Lifetime& copy, int64_t times) {
    for (int64_t time_step = copy.first; time_step <= copy.last; ++time_step)
      alive[time_step] += times * copy.bytes;
  };
  bool keeps_any = false;
  for (size_t step = 0; step < steps.size(); ++step) {
    std::vector<Task>& tasks = steps[step].tasks;
    for (const std::vector<int64_t>& readers : shared_weights(tasks)) {
      const Buffer weights = buffers[tasks[readers[0]].encoded.value()];
      const Lifetime kept{weights.bytes, time_steps.of_step[step] + readers[0],
                          time_steps.of_step[step] + readers.back()};
      std::set<BufferId> copies;
      for (const int64_t index : readers) {
        if (const std::optional<BufferId>& copy = tasks[index].staging) copies.insert(*copy);
      }
      const auto exchange = [&](int64_t times) {
        for (const BufferId copy : copies) count(time_steps.lifetimes[copy].value(), -times);
        count(kept, times);
      };
      exchange(1);
      if (*std::max_element(&alive[kept.first], &alive[kept.last + 1]) > room) {
        exchange(-1);
        continue;
      }
      const BufferId staging = buffers.add_staging(weights.name, weights.bytes, sram_region);
      for (const int64_t index : readers) tasks[index].read_weights_from(staging);
      keeps_any = true;
    }
  }
  return keeps_any ? std::ranges::max(alive) : 0;
}

Allocation place(const TiledWorkload& schedule, const Costs& costs, int64_t enough, int64_t roomy) {
  const int sram_region = costs.sram_region();
  const Buffers& buffers = schedule.workload.buffers;
  Allocation allocation{TimeSteps(schedule.workload), std::vector<int64_t>(buffers.end()),
                        costs.alignment()};
  overlap_transfers(allocation.time_steps,
                    Items(buffers, allocation.time_steps, sram_region, schedule.overlaps), roomy);
  int64_t end = 0;
  for (const BufferId id : Items(buffers, allocation.time_steps, region::kConstants).ids)
    end = (allocation.offsets[id] = end) + round_up(buffers[id].bytes, allocation.alignment);
  for (const int region : {region::kArena, region::kFastScratch}) {
    const Items items(buffers, allocation.time_steps, region, schedule.overlaps);
    const ArenaPlan plan = plan_arena(items.lifetimes, items.overlaps, allocation.alignment,
                                      region == sram_region ? enough : INT64_MAX);
    for (size_t i = 0; i < items.ids.size(); ++i)
      allocation.offsets[items.ids[i]] = plan.offsets[i];
  }
  return allocation;
}

void write_addresses(TiledWorkload& schedule, const Allocation& allocation) {
  auto& [graph, buffers, steps] = schedule.workload;
  for (const int region : {region::kArena, region::kFastScratch}) {
    const Items items(buffers, allocation.time_steps, region, schedule.overlaps);
    ArenaPlan plan{{}, allocation.bytes(buffers, region)};
    for (const BufferId id : items.ids) plan.offsets.push_back(allocation.offsets[id]);
    check_arena(items.lifetimes, items.overlaps, plan, allocation.alignment);
  }
  for (Step& step : steps) {
    for (Instruction& instruction : step.program.instructions)
      relocate(instruction, buffers, allocation);
  }
  const std::vector<bool> planned = arena_values(graph);
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (planned[id]) graph.values[id].arena_offset = allocation.offsets[buffers.holding(id)];
  }
}

}  // namespace tg::compiler
