#include "npu/timing/traffic.hpp"

#include <algorithm>
#include <numeric>

#include "base/math.hpp"

namespace tg::timing {
namespace {

/// The factor by which a memory's pauses slow a unit that uses up its buffer in `buffer_cycles`.
double pause_factor(const Memory& memory, double latency, double buffer_cycles) {
  if (memory.pause_cycles == 0) return 1;
  // What was asked for before a pause still arrives in it, which hides this share of a round trip.
  constexpr double kHiddenShare = 0.25;
  const double stall = memory.pause_cycles + (1 - kHiddenShare) * latency - buffer_cycles;
  return 1 / (1 - std::clamp(stall, 0.0, memory.pause_cycles) / memory.pause_period_cycles);
}

}  // namespace

Access Access::times(double times) const {
  Access result = *this;
  result.traffic = {};
  result.traffic.add(traffic, times);
  result.memory_cycles *= times;
  result.channel_cycles *= times;
  result.buffer_fills *= times;
  return result;
}

void Access::add(const Access& other) {
  traffic.add(other.traffic);
  memory_cycles += other.memory_cycles;
  channel_cycles += other.channel_cycles;
  buffer_fills += other.buffer_fills;
}

MemorySystem::MemorySystem(const Target& target)
    : writes_by_bricks_(target.npu->rates.writes_in_bricks),
      port_lanes_(static_cast<double>(target.npu->rates.port_lanes)) {
  const auto index_of = [&](const Memory& memory) {
    for (int i = 0; i < std::ssize(memories_); ++i) {
      if (memories_[i].name == memory.name) return i;
    }
    memories_.push_back(memory);
    return static_cast<int>(memories_.size()) - 1;
  };
  by_region_[region::kFastScratch] = index_of(target.sram());
  by_region_[region::kArena] = index_of(target.arena);
  by_region_[region::kConstants] = index_of(target.constants);
  by_region_[region::kFastConstants] = index_of(target.fast_constants.value_or(target.arena));
}

int MemorySystem::memory_of(int region) const {
  if (region == region::kLocal) return Access::kLocal;
  // The further regions are a call's inputs and outputs, which lie in the arena.
  return by_region_[region < kMaxMemories ? region : region::kArena];
}

double MemorySystem::peak_bytes_per_cycle(int memory, Direction direction) const {
  const Traffic burst =
      access(memory, {.length = memories_[memory].max_burst_bytes}, direction).traffic;
  return burst.bytes / burst.cycles;
}

Access MemorySystem::access(int index, const Runs& runs, Direction direction) const {
  if (index == Access::kLocal || runs.length <= 0) return {};
  // The mean number of aligned units that a run touches, over the places where runs start.
  const auto touched = [&](int64_t unit) {
    const int64_t grain = std::gcd(unit, runs.step);
    const int64_t beyond_first = ((runs.start & (grain - 1)) + runs.length - 1) / grain * grain;
    return 1 + static_cast<double>(beyond_first) / static_cast<double>(unit);
  };
  const Memory& memory = memories_[index];
  const bool reads = direction == Direction::Read;
  Access result{index, direction};
  Traffic& traffic = result.traffic;
  traffic.bytes = runs.count * static_cast<double>(runs.length);
  traffic.beats = runs.count * touched(memory.beat_bytes);
  traffic.transactions = runs.count * touched(memory.max_burst_bytes);
  const double latency = reads ? memory.read_latency_cycles : memory.write_latency_cycles;
  const double pauses = pause_factor(memory, latency, latency);
  result.latency = latency * pauses;
  const auto least_burst =
      static_cast<double>(std::min(memory.burst_bytes, memory.max_burst_bytes));
  result.memory_cycles = std::max(traffic.beats * static_cast<double>(memory.beat_bytes),
                                  traffic.transactions * least_burst) /
                         memory.bytes_per_cycle;
  result.channel_cycles = traffic.beats;
  if (memory.banks > 0) {
    const auto bank_of = [&](int64_t address) {
      return static_cast<int>(
          std::clamp<int64_t>(address / memory.bank_bytes(), 0, memory.banks - 1));
    };
    const auto [first, last] =
        std::minmax({bank_of(runs.start), bank_of(runs.start + runs.reach - 1)});
    result.first_bank = first;
    result.banks = last - first + 1;
  } else {
    const auto ports = static_cast<double>(memory.ports);
    // A transaction keeps its place among those in flight from its address to its last beat.
    const auto in_flight =
        static_cast<double>(reads ? memory.reads_in_flight : memory.writes_in_flight) * ports;
    result.channel_cycles =
        std::max(traffic.beats * pauses / (port_lanes_ * ports),
                 (traffic.transactions * result.latency + traffic.beats) / in_flight);
  }
  traffic.cycles = std::max(result.memory_cycles, result.channel_cycles);
  return result;
}

Access MemorySystem::access(const ByteRange& range, Direction direction) const {
  return access(memory_of(range.region), {1, range.size, range.offset}, direction);
}

Access MemorySystem::access(const Transfer& transfer, Direction direction) const {
  const bool reads = direction == Direction::Read;
  const ByteRange& range = reads ? transfer.from : transfer.to;
  if (transfer.is_plain()) return access(range, direction);
  const StridedRuns& runs = transfer.runs;
  const auto [first, second] = reads ? runs.from_strides : runs.to_strides;
  Access result = access(memory_of(range.region),
                         {static_cast<double>(runs.counts[0] * runs.counts[1]), runs.length,
                          range.offset, std::gcd(first, second), range.size},
                         direction);
  // No run can start before its index has come.
  if (reads) result.latency += access(runs.indices, direction).latency;
  return result;
}

Access MemorySystem::access(const FeatureMap& box, Direction direction) const {
  if (box.order != Order::Hwc) return access(box.stored(), direction);
  const int64_t width = byte_width(box.type);
  const Extent& shape = box.shape;
  const int64_t bricks = ceil_div(shape.channels, kBrickChannels);
  Runs runs{.start = box.base[0]};
  runs.reach = (std::min(shape.height, box.left_top_height) - 1) * box.stride_y +
               (shape.width - 1) * box.stride_x + box.channel_offset(shape.channels - 1) + width;
  const auto repeat = [&](int64_t count, int64_t stride) {
    runs.count *= static_cast<double>(count);
    if (count > 1) runs.step = std::gcd(runs.step, stride);
  };
  repeat(shape.height, box.stride_y);
  if (box.layout == Layout::Nhcwb16) {
    runs.length = shape.width * kBrickChannels * width;
    repeat(bricks, box.stride_brick);
  } else if (direction == Direction::Write && bricks > 1 && writes_by_bricks_) {
    // The output unit finishes a brick's worth of channels at a time.
    runs.length = ceil_div(shape.channels, bricks) * width;
    repeat(bricks, kBrickChannels * width);
    repeat(shape.width, box.stride_x);
  } else if (box.stride_x == shape.channels * width) {
    runs.length = shape.width * box.stride_x;
  } else {
    runs.length = shape.channels * width;
    repeat(shape.width, box.stride_x);
  }
  Access result = access(memory_of(box.region), runs, direction);
  result.traffic.bytes = static_cast<double>(shape.elements() * width);
  return result;
}

Access MemorySystem::through(Access access, int64_t buffer_bytes) const {
  if (access.memory == Access::kLocal || buffer_bytes == 0) return access;
  access.buffer_fills = access.traffic.beats *
                        static_cast<double>(memories_[access.memory].beat_bytes) /
                        static_cast<double>(buffer_bytes);
  return access;
}

double MemorySystem::with_pauses(const Access& access, double cycles) const {
  if (access.buffer_fills == 0) return cycles;
  const Memory& memory = memories_[access.memory];
  const double latency = memory.read_latency_cycles;
  return cycles * pause_factor(memory, latency, std::max(cycles / access.buffer_fills, latency));
}

void MemorySystem::add_load(const Access& access, double times, Load& load) const {
  if (access.memory == Access::kLocal) return;
  const int channels = kMaxMemories + (access.direction == Direction::Read ? 0 : kPorts);
  load[access.memory] += access.memory_cycles * times;
  // Each stream has a path of its own to the banks.
  if (access.banks == 0)
    load[channels + memories_[access.memory].port] += access.channel_cycles * times;
}

}  // namespace tg::timing
