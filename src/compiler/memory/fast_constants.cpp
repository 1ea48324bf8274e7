#include "compiler/memory/fast_constants.hpp"

#include <algorithm>

#include "base/math.hpp"

namespace tg::compiler {
namespace {

constexpr int64_t kFillingRounds = 4;

struct Waits {
  double cycles = 0;                    ///< Of all programs.
  std::map<int64_t, double> by_offset;  ///< For each slow constant, by where it starts.
};

Waits simulate_waits(const Workload& workload, const Allocation& allocation, const Costs& costs) {
  using enum timing::Spent;
  const ConstantPool::Moves moves = fast_constant_moves(workload.buffers, allocation);
  Waits waits;
  for (const Step& step : workload.steps) {
    Program program = step.program;
    ConstantPool::relocate(program, moves);
    const timing::Timeline timeline = costs.model().run(program);
    waits.cycles += timeline.cycles;
    for (size_t index = 0; index < program.instructions.size(); ++index) {
      std::vector<ByteRange> reads = read_ranges(program.instructions[index]);
      std::erase_if(reads, [](const ByteRange& read) {
        return read.region != region::kConstants || read.size == 0;
      });
      int64_t bytes = 0;
      for (const ByteRange& read : reads) bytes += read.size;
      const timing::Breakdown& spent = timeline.instructions[index].spent;
      for (const ByteRange& read : reads) {
        waits.by_offset[std::prev(moves.upper_bound(read.offset))->first] +=
            (spent[Transfer] + spent[WeightReads] + spent[InputReads]) *
            static_cast<double>(read.size) / static_cast<double>(bytes);
      }
    }
  }
  return waits;
}

std::vector<BufferId> constants_in(const Buffers& buffers, const Allocation& allocation) {
  std::vector<BufferId> ids;
  for (BufferId id = kFirstBuffer; id < buffers.end(); ++id) {
    if (allocation.time_steps.lifetimes[id] && buffers[id].region == region::kConstants &&
        buffers[id].bytes > 0)
      ids.push_back(id);
  }
  return ids;
}

}  // namespace

ConstantPool::Moves fast_constant_moves(const Buffers& buffers, const Allocation& allocation) {
  ConstantPool::Moves moves;
  for (const BufferId id : constants_in(buffers, allocation)) {
    const bool is_fast = allocation.fast_constants.contains(id);
    moves[allocation.offsets[id]] = {is_fast ? region::kFastConstants : region::kConstants,
                                     allocation.offsets[id], buffers[id].bytes};
  }
  return moves;
}

void choose_fast_constants(const Workload& workload, Allocation& allocation, const Costs& costs) {
  const auto size_of = [&](BufferId id) {
    return round_up(workload.buffers[id].bytes, allocation.alignment);
  };
  const int64_t room = costs.target().fast_constants.value().size_bytes.value();
  std::vector<BufferId> slow = constants_in(workload.buffers, allocation);
  std::erase_if(slow, [&](BufferId id) { return size_of(id) > room; });
  if (slow.empty()) return;
  Waits waits = simulate_waits(workload, allocation, costs);
  std::pair best(waits.cycles, allocation.fast_constants);
  const auto try_choice = [&] {
    Waits found = simulate_waits(workload, allocation, costs);
    if (found.cycles < best.first) best = {found.cycles, allocation.fast_constants};
    return found;
  };
  const auto waited_for = [&](BufferId id) { return waits.by_offset[allocation.offsets[id]]; };
  // Smaller constants could crowd out one that fills most of the memory.
  if (const BufferId costliest = std::ranges::max(slow, {}, waited_for);
      2 * size_of(costliest) > room) {
    allocation.fast_constants = {costliest};
    try_choice();
    allocation.fast_constants.clear();
  }
  int64_t used = 0;
  for (int64_t round = 1; round <= kFillingRounds && !slow.empty(); ++round) {
    std::ranges::stable_sort(slow, std::greater(), [&](BufferId id) {
      return waited_for(id) / static_cast<double>(size_of(id));
    });
    for (const BufferId id : slow) {
      if (used * kFillingRounds >= room * round || used + size_of(id) > room) continue;
      allocation.fast_constants.insert(id);
      used += size_of(id);
    }
    std::erase_if(slow, [&](BufferId id) { return allocation.fast_constants.contains(id); });
    waits = try_choice();
  }
  allocation.fast_constants = std::move(best.second);
}

}  // namespace tg::compiler
