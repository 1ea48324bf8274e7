#include "backends/ethos_u/memories.hpp"

#include <map>

#include "target/section.hpp"

namespace tg::ethos_u {
namespace {

Memory read_memory(const std::string& name, Section section, const Rates& rates, bool holds_arena) {
  Memory memory{
      .name = name, .beat_bytes = rates.beat_bytes, .max_burst_bytes = rates.max_burst_bytes};
  // The word is how a file takes back an inherited size.
  if (section.has("size_bytes") && !section.is_text("size_bytes", "unlimited"))
    memory.size_bytes = section.integer("size_bytes", 0, int64_t{1} << 40);
  memory.external = section.boolean("external");
  memory.shared = section.has("shared") ? section.boolean("shared") : holds_arena;
  memory.port = static_cast<int>(section.integer("port", 0, kPorts - 1));
  if (section.has("ports")) memory.ports = section.power_of_two("ports", 1, 4);
  if (section.has("max_burst_bytes"))
    memory.max_burst_bytes = section.power_of_two("max_burst_bytes", rates.beat_bytes, 4096);
  memory.bytes_per_cycle = section.number("bytes_per_cycle", 1e-4, 1024);
  memory.burst_bytes = section.integer("burst_bytes", 1, 4096);
  memory.read_latency_cycles = section.number("read_latency_cycles", 0, 1e5);
  memory.write_latency_cycles = section.number("write_latency_cycles", 0, 1e5);
  memory.reads_in_flight = section.integer("reads_in_flight", 1, 1024);
  memory.writes_in_flight = section.integer("writes_in_flight", 1, 1024);
  if (section.has("pause_cycles")) memory.pause_cycles = section.number("pause_cycles", 0, 1e5);
  if (memory.pause_cycles > 0 || section.has("pause_period_cycles")) {
    memory.pause_period_cycles =
        section.number("pause_period_cycles", memory.pause_cycles + 1, 1e9);
  }
  if (section.has("picojoules_per_byte"))
    memory.picojoules_per_byte = section.number("picojoules_per_byte", 0, 1e4);
  section.finish();
  return memory;
}

}  // namespace

void read_memories(Section& top, Target& target) {
  Section placement = top.section("placement");
  Section memories = top.section("memory");
  const std::vector<std::string> names = memories.keys();
  std::map<std::string, Memory> by_name;
  const std::string arena = placement.choice("arena", names);
  for (const std::string& name : names)
    by_name[name] = read_memory(name, memories.section(name), target.npu->rates, name == arena);
  target.constants = by_name[placement.choice("constants", names)];
  target.arena = by_name[arena];
  if (placement.has("fast_scratch")) {
    // Naming the arena's memory is how a file takes back an inherited fast scratch.
    const std::string name = placement.choice("fast_scratch", names);
    if (name != target.arena.name) target.fast_scratch = by_name[name];
  }
  if (placement.has("fast_constants")) {
    // Likewise, naming the constants' memory takes it back.
    const Memory& memory = by_name[placement.choice("fast_constants", names)];
    if (memory.name != target.constants.name) target.fast_constants = memory;
  }
  if (const auto& fast = target.fast_constants) {
    if (fast->name == arena || fast->name == target.sram().name)
      placement.reject("fast_constants", "must name a memory that holds no tensors");
    if (!fast->size_bytes)
      placement.reject("fast_constants", "must name a memory that has size_bytes");
  }
  placement.finish();
}

}  // namespace tg::ethos_u
