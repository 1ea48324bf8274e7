#include "compiler/memory/banks.hpp"

#include <algorithm>

#include "base/math.hpp"

namespace tg::compiler {
namespace {

/// A local search, in which each buffer moves to the best place that the others leave it.
class BankSearch {
 public:
  BankSearch(const TiledWorkload& schedule, Allocation& allocation, const Memory& sram,
             int64_t room)
      : buffers_(schedule.workload.buffers),
        placement_(allocation),
        bank_bytes_(sram.bank_bytes()),
        room_(room),
        is_fixed_(buffers_.end()),
        rivals_(buffers_.end()) {
    for (BufferId id = kFirstBuffer; id < buffers_.end(); ++id) {
      if (allocation.time_steps.lifetimes[id] && is_in_sram(id)) ids_.push_back(id);
    }
    for (const Overlap& overlap : schedule.overlaps)
      is_fixed_[overlap.input] = is_fixed_[overlap.output] = true;
    std::vector<std::vector<BufferId>> arriving(allocation.time_steps.count());
    for (const BufferId id : ids_) {
      if (buffers_[id].role == Buffer::Role::Staging) arriving[lifetime(id).first].push_back(id);
    }
    for (int64_t time_step = 0; time_step < allocation.time_steps.count(); ++time_step) {
      if (const Task* task = allocation.time_steps.tasks[time_step])
        add_rivals(*task, arriving[time_step]);
    }
  }

  void run() {
    // Each buffer is held against all others.
    constexpr size_t kMostBuffers = 16384;
    constexpr int kSweeps = 2;
    for (int sweep = 0; sweep < kSweeps && ids_.size() <= kMostBuffers; ++sweep) {
      for (const BufferId id : ids_) {
        if (!is_fixed_[id] && conflicts(id, placement_.offsets[id]) > 0) move(id);
      }
    }
  }

 private:
  bool is_in_sram(BufferId id) const { return buffers_[id].region == region::kFastScratch; }
  const Lifetime& lifetime(BufferId id) const { return *placement_.time_steps.lifetimes[id]; }
  int64_t size(BufferId id) const { return round_up(buffers_[id].bytes, placement_.alignment); }

  /// Two streams can hold each other up for as long as the shorter one lasts.
  void add_rivals(const Task& task, const std::vector<BufferId>& arriving) {
    std::map<BufferId, int64_t> bytes;
    Instruction kernel = task.instruction;
    for (const FeatureMap* map : maps_of(kernel))
      bytes[map->region] += map->shape.elements() * byte_width(map->type);
    if (task.staging) bytes[*task.staging] += size(*task.staging) * task.weight_reads;
    for (const BufferId id : arriving) bytes[id] += size(id);
    std::erase_if(bytes, [&](const auto& one) { return !is_in_sram(one.first); });
    for (const auto& [one, its_bytes] : bytes) {
      for (const auto& [other, other_bytes] : bytes) {
        if (one != other) rivals_[one][other] += std::min(its_bytes, other_bytes);
      }
    }
  }

  /// The bytes that are likely to meet a rival's in a bank.
  double conflicts(BufferId id, int64_t offset) const {
    const auto banks = [&](BufferId of, int64_t at) {
      return std::pair(at / bank_bytes_, (at + size(of) - 1) / bank_bytes_ + 1);
    };
    const auto [first, end] = banks(id, offset);
    double sum = 0;
    for (const auto& [rival, bytes] : rivals_[id]) {
      const auto [its_first, its_end] = banks(rival, placement_.offsets[rival]);
      const int64_t shared = std::min(end, its_end) - std::max(first, its_first);
      if (shared > 0)
        sum += static_cast<double>(bytes * shared) /
               static_cast<double>((end - first) * (its_end - its_first));
    }
    return sum;
  }

  void move(BufferId id) {
    std::vector<std::pair<int64_t, int64_t>> taken{{room_, room_}};
    for (const BufferId other : ids_) {
      // A place that a neighbouring kernel uses would need a wait.
      if (other != id && lifetime(other).first <= lifetime(id).last + 1 &&
          lifetime(id).first <= lifetime(other).last + 1)
        taken.emplace_back(placement_.offsets[other], placement_.offsets[other] + size(other));
    }
    std::ranges::sort(taken);
    int64_t& offset = placement_.offsets[id];
    double least = conflicts(id, offset);
    int64_t free_start = 0;
    for (const auto& [start, end] : taken) {
      for (int64_t at = free_start; at + size(id) <= std::min(start, room_);
           at = round_up(round_up(at + 1, bank_bytes_), placement_.alignment)) {
        if (const double there = conflicts(id, at); there < least) least = there, offset = at;
      }
      free_start = std::max(free_start, end);
    }
  }

  const Buffers& buffers_;
  Allocation& placement_;
  int64_t bank_bytes_;
  int64_t room_;
  std::vector<BufferId> ids_;
  /// Whether each buffer must stay where it is, as one that lies over another must.
  std::vector<bool> is_fixed_;
  std::vector<std::map<BufferId, int64_t>> rivals_;
};

}  // namespace

void assign_banks(const TiledWorkload& schedule, Allocation& allocation, const Memory& sram,
                  int64_t room) {
  BankSearch(schedule, allocation, sram, room).run();
}

}  // namespace tg::compiler
