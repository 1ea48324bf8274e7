#include "compiler/schedule/realise.hpp"

#include <algorithm>
#include <utility>

#include "base/poll.hpp"
#include "compiler/memory/banks.hpp"
#include "compiler/memory/fast_constants.hpp"
#include "compiler/memory/tensor_pins.hpp"
#include "compiler/schedule/cores.hpp"
#include "compiler/schedule/prefetch.hpp"
#include "compiler/schedule/sync.hpp"
#include "compiler/workload_text.hpp"
#include "graph/ops/delegate.hpp"
#include "graph/ops/scratch.hpp"
#include "npu/timing/host.hpp"

namespace tg::compiler {
namespace {

void count_traffic(const timing::Timeline& timeline, const Costs& costs, Figures& figures) {
  const timing::MemorySystem& memories = costs.model().memories();
  for (const timing::InstructionTime& time : timeline.instructions) {
    for (const auto& [memory, traffic] : time.streams) {
      if (memory == timing::Access::kLocal) continue;
      if (memory == memories.memory_of(costs.sram_region()))
        figures.sram_traffic_bytes += traffic.bytes;
      if (memories.memories()[memory].external) figures.external_traffic_bytes += traffic.bytes;
    }
  }
}

/// Fills in the plan's figures, and gives the time at which each kernel or indexed transfer ends.
std::vector<double> simulate(ScheduledModel& plan, const Costs& costs) {
  const Graph& graph = plan.workload.graph;
  Figures& figures = plan.figures = {.sram_bytes = plan.bytes(costs.sram_region())};
  const int64_t arena_bytes = plan.bytes(region::kArena);
  std::vector<double> ends;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (node.as<ops::Scratch>()) continue;
    if (!node.as<ops::Delegate>()) {
      figures.cycles += timing::host_cost(graph, node, costs.target()).cycles;
      continue;
    }
    std::optional<Program> moved;
    if (!plan.allocation.fast_constants.empty()) {
      ConstantPool::relocate(moved.emplace(plan.workload.steps[index].program),
                             fast_constant_moves(plan.workload.buffers, plan.allocation));
    }
    // Only a decoded program knows how long its commands are.
    const Bytes stream = costs.isa().encode(moved ? *moved : plan.workload.steps[index].program);
    const Program program = costs.isa().decode(stream, LayerTable());
    const timing::Timeline timeline = costs.model().run(program);
    for (size_t i = 0; i < program.instructions.size(); ++i) {
      const Instruction& instruction = program.instructions[i];
      const auto* transfer = instruction.as<Transfer>();
      if (instruction.kernel() || (transfer && transfer->runs.indices.size > 0))
        ends.push_back(figures.cycles + timeline.instructions[i].end);
    }
    figures.cycles += timing::call_overhead_cycles(arena_bytes, timing::tensor_bytes(graph, node),
                                                   costs.target()) +
                      timeline.cycles;
    plan.npu_cycles += timeline.cycles;
    plan.command_bytes += std::ssize(stream);
    count_traffic(timeline, costs, figures);
  }
  return ends;
}

/// As many weights get their room early as can be packed into `room` bytes.
Allocation pack(const TiledWorkload& tiled, int64_t enough, int64_t room, bool may_prefetch,
                const Costs& costs) {
  for (const int64_t roomy : {room, room / 10 * 9}) {
    if (!may_prefetch) break;
    Allocation allocation = place(tiled, costs, enough, roomy);
    if (allocation.bytes(tiled.workload.buffers, costs.sram_region()) <= room) return allocation;
  }
  return place(tiled, costs, enough, 0);
}

void write_programs(TiledWorkload& tiled, Allocation& allocation, const Costs& costs) {
  write_addresses(tiled, allocation);
  const Npu& npu = costs.model().npu();
  const int64_t sram_bytes = allocation.bytes(tiled.workload.buffers, costs.sram_region());
  for (Step& step : tiled.workload.steps) {
    step.program.kernels_in_flight = static_cast<int>(npu.kernels_in_flight);
    step.program.transfers_in_flight = static_cast<int>(npu.transfers_in_flight);
    synchronise(step.program, costs.isa().max_overlap(), deal_out(step, costs, sram_bytes));
    step.tasks.clear();
  }
  allocation.time_steps.tasks.clear();
}

}  // namespace

int64_t ScheduledModel::arena_excess(const Target& target) const {
  if (!target.fast_scratch || !target.arena.size_bytes) return 0;
  return std::max<int64_t>(bytes(region::kArena) - *target.arena.size_bytes, 0);
}

ScheduledModel realise(const Variant& variant, const Schedule& schedule, const Terms& terms,
                       Costs& costs, const Finishing& finishing) {
  poll_caller();
  const int region = costs.sram_region();
  TiledWorkload tiled = cut_along(schedule, variant.workload, variant.time_steps, costs);
  const int64_t with_weights =
      terms.keeps_weights ? keep_weights(tiled, region, terms.sram_bytes) : 0;
  Allocation allocation = pack(tiled, std::max(schedule.sram_bytes, with_weights), terms.sram_bytes,
                               terms.may_prefetch, costs);
  allocation.reserved = {region, 0, terms.sram_bytes};
  const int64_t bytes = allocation.bytes(tiled.workload.buffers, region);
  add_transfers(tiled.workload, allocation, costs,
                terms.may_prefetch ? std::optional(bytes) : std::nullopt);
  const Memory& sram = costs.target().sram();
  if (finishing.assigns_banks) assign_banks(tiled, allocation, sram, finishing.cap.value_or(bytes));
  if (finishing.cap && !keeps_banks(tiled.workload, finishing.pins, sram, allocation))
    keep_to_banks(tiled.workload, finishing.pins, sram, *finishing.cap, allocation);
  const bool has_kept = keeps_banks(tiled.workload, finishing.pins, sram, allocation);
  verify(tiled.workload);
  std::string text = finishing.keeps_text ? to_text(tiled.workload) : "";
  write_programs(tiled, allocation, costs);
  if (costs.target().fast_constants) choose_fast_constants(tiled.workload, allocation, costs);
  ScheduledModel plan{.workload = std::move(tiled.workload),
                      .allocation = std::move(allocation),
                      .style = variant.style,
                      .price = terms.cycles_per_command_byte,
                      .keeps_banks = has_kept,
                      .text = std::move(text)};
  const std::vector<double> ends = simulate(plan, costs);
  if (costs.model().npu().cores > 1) return plan;
  double before = 0;
  for (const int64_t tasks : tiled.tasks_through) {
    const double end = tasks == 0 ? 0 : ends.at(tasks - 1);
    plan.durations.push_back(end - std::exchange(before, end));
  }
  return plan;
}

}  // namespace tg::compiler
