#include "devices/simulated/hardware/stream.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "devices/simulated/hardware/registers.hpp"
#include "npu/timing/model.hpp"
#include "npu/timing/work.hpp"

namespace tg::sim {
namespace {

Program decode(ByteSpan commands, const Npu& npu) {
  const auto instruction_set = make_instruction_set(npu);
  return instruction_set->decode(instruction_set->stream_of(commands), LayerTable(""));
}

/// A banked SRAM is the NPU's own. All else is on the system's bus.
Target with_bus_share(Target target, double share) {
  for (Memory* memory : target.memories()) {
    if (memory->banks == 0) memory->bytes_per_cycle *= share;
  }
  return target;
}

void add_instruction(const Instruction& instruction, const timing::InstructionTime& time,
                     const timing::Model& model, StreamCost& cost) {
  using enum timing::Spent;
  const std::vector<Memory>& memories = model.memories().memories();
  cost.macs +=
      timing::peak_cycles(instruction, model.npu()) * model.npu().peak_macs[NumberType::Int8];
  for (const auto& [memory, traffic] : time.streams) {
    if (memory == timing::Access::kLocal) continue;
    const double bytes = traffic.beats * static_cast<double>(memories[memory].beat_bytes);
    cost.bytes += bytes;
    cost.joules_of_bytes += bytes * memories[memory].picojoules_per_byte * 1e-12;
  }
  const int written = time[timing::Stream::Output].memory;
  const bool writes_out = written != timing::Access::kLocal && memories[written].external;
  cost.load_share += time.spent[WeightReads] + time.spent[InputReads] + time.spent[Commands];
  cost.store_share += time.spent[OutputWrites];
  (writes_out ? cost.store_share : cost.load_share) += time.spent[timing::Spent::Transfer];
}

StreamCost cost_of(const Program& program, const timing::Timeline& timeline,
                   const timing::Model& model) {
  StreamCost cost{std::max(timeline.cycles, 1.0)};
  for (size_t i = 0; i < program.instructions.size(); ++i)
    add_instruction(program.instructions[i], timeline.instructions[i], model, cost);
  cost.load_share /= cost.cycles;
  cost.store_share /= cost.cycles;
  const RegisterMap& map = register_map_of(model.npu());
  for (const timing::Counter& counter : timing::counters({&timeline}, model.memories(), map)) {
    const auto event = std::ranges::find(map.events, counter.name, &PmuEvent::name);
    cost.events[event->what] = static_cast<double>(counter.value);
  }
  return cost;
}

}  // namespace

Stream::Stream(ByteSpan commands, const Target& target, ThreadPool& pool, bool is_timed)
    : commands_(commands.begin(), commands.end()), target_(target) {
  constexpr int64_t kLargestRegion = int64_t{1} << 40;
  const Npu& npu = *target.npu;
  Program program = decode(commands, npu);
  RegionSizes largest;
  largest.fill(kLargestRegion);
  largest[region::kLocal] = npu.local_memory.bytes();
  verify(program, largest);
  for (const Instruction& instruction : program.instructions) {
    for (const ByteRange& range : read_ranges(instruction))
      sizes_[range.region] = std::max(sizes_[range.region], range.end());
    for (const ByteRange& range : write_ranges(instruction)) {
      sizes_[range.region] = std::max(sizes_[range.region], range.end());
      access_[range.region] = Bus::Access::Write;
    }
  }
  simulator_.emplace(std::move(program), npu, sizes_, pool);
  if (!is_timed) {
    costs_.fill(StreamCost{1});
    ends_.assign(simulator_->program().instructions.size(), 1);
  }
  cost(kBusParts);
}

const StreamCost& Stream::cost(int bus_parts) {
  std::optional<StreamCost>& cost = costs_[bus_parts];
  if (cost) return *cost;
  const timing::Model model(with_bus_share(target_, static_cast<double>(bus_parts) / kBusParts));
  const timing::Timeline timeline = model.run(simulator_->program());
  cost = cost_of(simulator_->program(), timeline, model);
  if (bus_parts != kBusParts) return *cost;
  double end = 0;
  for (const timing::InstructionTime& time : timeline.instructions)
    ends_.push_back(end = std::max(end, std::min(time.end / cost->cycles, 1.0)));
  return *cost;
}

size_t Stream::finished(double progress) const {
  return std::ranges::upper_bound(ends_, progress) - ends_.begin();
}

int64_t Stream::offset_after(size_t count) const {
  const std::vector<Instruction>& instructions = simulator_->program().instructions;
  return count < instructions.size() ? instructions[count].stream_offset : std::ssize(commands_);
}

}  // namespace tg::sim
