#include "profile/pipeline.hpp"

#include <algorithm>
#include <map>

namespace tg::profile {
namespace {

struct Stage {
  Program program;
  int64_t sram_start = INT64_MAX;
  int64_t sram_end = 0;
  double call_overhead_cycles = 0;

  void add(const Instruction& instruction) {
    program.instructions.push_back(instruction);
    for (const auto& ranges : {read_ranges(instruction), write_ranges(instruction)}) {
      for (const ByteRange& range : ranges) {
        if (range.region != region::kFastScratch) continue;
        sram_start = std::min(sram_start, range.offset);
        sram_end = std::max(sram_end, range.end());
      }
    }
  }
};

/// Gives each core's stage, or nothing if a call uses several cores.
std::map<int, Stage> stages_of(const Profile& profile) {
  std::map<int, Stage> stages;
  auto call_overhead = profile.layers.begin();
  for (const Call& call : profile.calls) {
    std::optional<int> core;
    for (const Instruction& instruction : call.program.instructions) {
      if (!instruction.kernel()) continue;
      if (core.value_or(instruction.core) != instruction.core) return {};
      core = instruction.core;
    }
    Stage& stage = stages[core.value_or(0)];
    stage.program.kernels_in_flight = call.program.kernels_in_flight;
    stage.program.transfers_in_flight = call.program.transfers_in_flight;
    for (const Instruction& instruction : call.program.instructions) stage.add(instruction);
    stage.add({Barrier{}});
    call_overhead = std::ranges::find(call_overhead, profile.layers.end(), Processor::CallOverhead,
                                      &Layer::device);
    stage.call_overhead_cycles += call_overhead++->cycles;
  }
  return stages;
}

}  // namespace

std::optional<double> pipeline_interval(const Profile& profile) {
  if (profile.calls.size() < 2 || profile.model->npu().cores == 1) return std::nullopt;
  std::map<int, Stage> stages = stages_of(profile);
  if (stages.size() < 2) return std::nullopt;
  std::vector<Program> programs;
  double handing_over = 0;
  for (auto& [core, stage] : stages) {
    for (const auto& [other_core, other] : stages) {
      if (other_core != core && stage.sram_start < other.sram_end &&
          other.sram_start < stage.sram_end)
        return std::nullopt;
    }
    programs.push_back(std::move(stage.program));
    handing_over = std::max(handing_over, stage.call_overhead_cycles);
  }
  const double on_host = profile.cycles - profile.npu.cycles;
  return std::min(std::max(profile.model->run_together(programs) + handing_over, on_host),
                  profile.cycles);
}

}  // namespace tg::profile
