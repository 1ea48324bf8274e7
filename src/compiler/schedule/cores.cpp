#include "compiler/schedule/cores.hpp"

#include <algorithm>
#include <deque>
#include <numeric>
#include <utility>

#include "base/math.hpp"
#include "compiler/partition/assign.hpp"
#include "compiler/schedule/stripes.hpp"
#include "compiler/schedule/sync.hpp"
#include "npu/timing/host.hpp"

namespace tg::compiler {
namespace {

int64_t extent_along(const Instruction& kernel, Cut cut) {
  const Extent& shape = kernel.kernel()->output.shape;
  return cut == Cut::Rows ? shape.height : cut == Cut::Columns ? shape.width : shape.channels;
}

int64_t part_extent(const Instruction& kernel, Cut cut, const Npu& npu) {
  const int64_t step =
      cut == Cut::Channels ? std::max(npu.micro_block.channels, kBrickChannels) : 1;
  return round_up(ceil_div(extent_along(kernel, cut), npu.cores), step);
}

void move_to_stage(Instruction& instruction, int core, int64_t sram_bytes, int64_t table_bytes) {
  const auto distance = [&](int region) {
    return core * (region == region::kFastScratch ? sram_bytes
                   : region == region::kLocal     ? table_bytes
                                                  : 0);
  };
  std::vector<ByteRange*> ranges = streams_of(instruction);
  if (auto* transfer = std::get_if<Transfer>(&instruction.what))
    ranges = {&transfer->from, &transfer->to};
  if (Kernel* kernel = instruction.kernel()) {
    instruction.core = core;
    ranges.push_back(&kernel->stage.table);
  }
  for (ByteRange* range : ranges) range->offset += distance(range->region);
  for (FeatureMap* map : maps_of(instruction)) {
    if (map->left_top_height < map->shape.height) map->base[2] += distance(map->region);
    map->base[0] += distance(map->region);
  }
}

/// Follows the cores with estimated times, to find where a whole kernel can start first.
class Dealer {
 public:
  explicit Dealer(const Npu& npu) : npu_(npu), free_at_(npu.cores) {}

  int best_core(const Instruction& kernel) const {
    const std::vector<double> starts = start_times(kernel);
    return static_cast<int>(std::ranges::min_element(starts) - starts.begin());
  }

  void add(const std::vector<Instruction>& parts, double cycles) {
    double start = 0;
    for (const Instruction& part : parts) start = std::max(start, start_times(part)[part.core]);
    for (const Instruction& part : parts) {
      recent_.emplace_back(part, free_at_[part.core] = start + cycles);
      if (std::ssize(recent_) > npu_.cores * npu_.kernels_in_flight) recent_.pop_front();
    }
    // Commands are issued in order, so nothing later starts much before this.
    now_ = std::max(now_, start - cycles);
  }

 private:
  std::vector<double> start_times(const Instruction& kernel) const {
    std::vector<double> starts = free_at_;
    for (double& start : starts) start = std::max(start, now_);
    for (const auto& [earlier, end] : recent_) {
      if (!must_follow(kernel, earlier)) continue;
      for (int core = 0; core < npu_.cores; ++core) {
        const double signal = core == earlier.core ? 0 : npu_.rates.barrier_cycles + 1;
        starts[core] = std::max(starts[core], end + signal);
      }
    }
    return starts;
  }

  const Npu& npu_;
  std::vector<double> free_at_;
  std::deque<std::pair<Instruction, double>> recent_;  ///< Kernels, and when they end.
  double now_ = 0;
};

}  // namespace

std::vector<Cut> cuts_for(const Instruction& kernel, Split split, const Npu& npu) {
  const auto largest_share = [&](Cut cut) {
    return static_cast<double>(part_extent(kernel, cut, npu)) /
           static_cast<double>(extent_along(kernel, cut));
  };
  std::vector<Cut> cuts;
  if ((split == Split::Auto || split == Split::Space) && can_be_striped(kernel))
    cuts.push_back(largest_share(Cut::Rows) <= largest_share(Cut::Columns) ? Cut::Rows
                                                                           : Cut::Columns);
  if ((split == Split::Auto || split == Split::Channel) &&
      (kernel.as<Matrix>() || is_channelwise(kernel)))
    cuts.push_back(Cut::Channels);
  std::erase_if(cuts, [&](Cut cut) { return largest_share(cut) >= 1; });
  return cuts;
}

std::vector<Instruction> parts_of(const Instruction& kernel, Cut cut, const Npu& npu) {
  if (cut == Cut::None) return {kernel};
  const int64_t extent = extent_along(kernel, cut);
  const int64_t step = part_extent(kernel, cut, npu);
  std::vector<Instruction> parts;
  for (int64_t first = 0; first < extent; first += step) {
    const Rows part{first, std::min(first + step, extent)};
    parts.push_back(cut == Cut::Rows      ? stripe_of(kernel, part)
                    : cut == Cut::Columns ? band_of(kernel, part)
                                          : slice_of(kernel, first, part.count()));
    parts.back().core = static_cast<int>(first / step);
  }
  return parts;
}

void cut_into_stages(const Graph& board, std::vector<Partition>& partitions, Costs& costs) {
  const Uses uses(board);
  std::vector<double> cycles(board.nodes.size());
  for (const Partition& part : partitions) {
    for (const int index : part.is_delegated() ? part.nodes : std::vector<int>()) {
      int64_t constants = 0;
      for (const ValueId id : board.nodes[index].inputs)
        constants += board.values[id].is_constant() ? board.type(id).bytes() : 0;
      cycles[index] =
          std::max(cycles_on_npu(board, uses, index, costs), costs.constant_cycles(constants));
    }
  }
  const double total = std::accumulate(cycles.begin(), cycles.end(), 1.0);
  // The host starts each stage for each input, and with many of them it would set the pace.
  const double call = timing::call_overhead_cycles(0, 0, costs.target());
  const auto interval = [&](double stages) {
    return std::max(total / stages + call, stages * call);
  };
  double stages = 1;
  while (stages < static_cast<double>(costs.stages()) && interval(stages + 1) < interval(stages))
    ++stages;
  const double per_stage = total / stages;
  double before = 0;
  for (Partition& part : std::exchange(partitions, {})) {
    if (!part.is_delegated()) {
      partitions.push_back(std::move(part));
      continue;
    }
    for (const int index : part.nodes) {
      const auto core = static_cast<int>((before + cycles[index] / 2) / per_stage);
      if (index == part.nodes[0] || core != partitions.back().core)
        partitions.push_back({true, {}, core});
      partitions.back().nodes.push_back(index);
      before += cycles[index];
    }
  }
}

std::vector<bool> deal_out(Step& step, const Costs& costs, int64_t stage_bytes) {
  std::vector<Instruction>& instructions = step.program.instructions;
  for (Instruction& instruction : instructions) {
    if (step.core)
      move_to_stage(instruction, *step.core, stage_bytes, costs.isa().table_memory().size);
  }
  if (costs.cores() == 1) return std::vector<bool>(instructions.size());
  const Npu& npu = costs.model().npu();
  Dealer dealer(npu);
  std::vector<bool> is_further_part;
  auto task = step.tasks.begin();
  for (const Instruction& whole : std::exchange(instructions, {})) {
    std::vector<Instruction> parts = parts_of(whole, whole.kernel() ? task->cut : Cut::None, npu);
    if (whole.kernel()) {
      if (parts.size() == 1) parts[0].core = dealer.best_core(whole);
      dealer.add(parts, task++->cycles);
    }
    is_further_part.push_back(false);
    is_further_part.insert(is_further_part.end(), parts.size() - 1, true);
    std::ranges::move(parts, std::back_inserter(instructions));
  }
  return is_further_part;
}

}  // namespace tg::compiler
