#include "compiler/memory/tensor_pins.hpp"

#include <algorithm>

#include "base/math.hpp"
#include "base/poll.hpp"
#include "base/text.hpp"
#include "base/words.hpp"

namespace tg::compiler {
namespace {

/// A buffer in the SRAM, and the addresses that it must stay within.
struct Item {
  BufferId id = 0;
  Lifetime lifetime;
  int64_t offset = 0;
  bool is_pinned = false;
  int64_t start = 0;
  int64_t end = INT64_MAX;

  bool is_within() const { return offset >= start && offset + lifetime.bytes <= end; }
};

std::vector<Item> items_of(const Workload& workload, std::span<const TensorPin> pins,
                           const Memory& sram, const Allocation& allocation) {
  const std::vector<const TensorPin*> pinned = pins_by_buffer(workload, pins);
  std::vector<Item> items;
  for (BufferId id = kFirstBuffer; id < workload.buffers.end(); ++id) {
    const std::optional<Lifetime>& lifetime = allocation.time_steps.lifetimes[id];
    if (!lifetime || workload.buffers[id].region != region::kFastScratch) continue;
    Item& item = items.emplace_back(Item{id, *lifetime, allocation.offsets[id]});
    item.lifetime.bytes = round_up(workload.buffers[id].bytes, allocation.alignment);
    if (!pinned[id] || !pinned[id]->banks) continue;
    item.is_pinned = true;
    item.start = round_up(pinned[id]->banks->first * sram.bank_bytes(), allocation.alignment);
    item.end = (pinned[id]->banks->second + 1) * sram.bank_bytes();
  }
  return items;
}

/// Gives `item` the lowest place that `settled` leave it, if they take whole units of `granule`.
bool find_place(Item& item, const std::vector<Item>& settled, int64_t granule, int64_t room) {
  std::vector<std::pair<int64_t, int64_t>> taken;
  for (const Item& other : settled) {
    if (other.lifetime.first <= item.lifetime.last && item.lifetime.first <= other.lifetime.last)
      taken.emplace_back(other.offset / granule * granule,
                         round_up(other.offset + other.lifetime.bytes, granule));
  }
  std::ranges::sort(taken);
  item.offset = item.start;
  for (const auto& [start, end] : taken) {
    if (item.offset + item.lifetime.bytes <= start) break;
    item.offset = std::max(item.offset, end);
  }
  return item.offset + item.lifetime.bytes <= std::min(item.end, room);
}

/// In banks of its own, if it can have those.
bool settle(Item item, int64_t bank_bytes, int64_t room, std::vector<Item>& settled) {
  poll_caller();
  if (!find_place(item, settled, bank_bytes, room) && !find_place(item, settled, 1, room))
    return false;
  settled.push_back(item);
  return true;
}

}  // namespace

std::vector<const TensorPin*> pins_by_buffer(const Workload& workload,
                                             std::span<const TensorPin> pins) {
  std::vector<const TensorPin*> found(workload.buffers.end());
  if (pins.empty()) return found;
  std::map<std::pair<std::string, TensorPin::Kind>, const TensorPin*> by_name;
  for (const TensorPin& pin : pins) by_name[{pin.name, pin.kind}] = &pin;
  for (const Step& step : workload.steps) {
    for (const Task& task : step.tasks) {
      if (task.instruction.layer == Instruction::kNoLayer) continue;
      const std::string name = trimmed(printable(step.program.layers[task.instruction.layer]));
      const auto take = [&](BufferId id, TensorPin::Kind kind) {
        if (const auto pin = by_name.find({name, kind}); pin != by_name.end())
          found[id] = pin->second;
      };
      take(task.output().region, TensorPin::Kind::Written);
      if (task.staging) take(*task.staging, TensorPin::Kind::Staged);
    }
  }
  return found;
}

bool keeps_banks(const Workload& workload, std::span<const TensorPin> pins, const Memory& sram,
                 const Allocation& allocation) {
  return pins.empty() ||
         std::ranges::all_of(items_of(workload, pins, sram, allocation), &Item::is_within);
}

void keep_to_banks(const Workload& workload, std::span<const TensorPin> pins, const Memory& sram,
                   int64_t room, Allocation& allocation) {
  std::vector<Item> items = items_of(workload, pins, sram, allocation);
  std::ranges::stable_sort(
      items, {}, [](const Item& item) { return std::pair(!item.is_pinned, -item.lifetime.bytes); });
  // Each round moves more: those that are out of their banks, then the free ones too, then all.
  for (int round = 0; round < 3; ++round) {
    const auto stays = [&](const Item& item) {
      return item.is_within() && round < (item.is_pinned ? 2 : 1);
    };
    std::vector<Item> settled;
    std::ranges::copy_if(items, std::back_inserter(settled), stays);
    const auto has_place = [&](const Item& item) {
      return stays(item) ||
             settle(item, round_up(sram.bank_bytes(), allocation.alignment), room, settled);
    };
    if (!std::ranges::all_of(items, has_place)) continue;
    for (const Item& item : settled) allocation.offsets[item.id] = item.offset;
    return;
  }
}

}  // namespace tg::compiler
