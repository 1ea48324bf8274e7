#include "pipeline/retarget.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "npu/timing/traffic.hpp"
#include "pipeline/memory_use.hpp"

namespace tg::pipeline {

void retarget(Package& package, Target target) {
  const Target& own = package.target;
  if (package.has_npu_calls() && own.is_described() && target.is_described()) {
    const auto refuse = [&](const std::string& what) {
      bad_input("it was compiled for {} than {} has; compile the source model again", what,
                quote(target.name));
    };
    if (target.npu->arithmetic != own.npu->arithmetic) refuse("other arithmetic");
    if (target.npu->without != own.npu->without) refuse("other operators");
    const MemoryUse use = memory_use(package.graph, own);
    if (use.sram > target.sram().size_bytes)
      refuse(fmt::format("{} of SRAM, more", size_text(use.sram)));
    const int64_t dram = std::max(use.arena, use.constants);
    if (dram > target.arena.size_bytes.value_or(dram)) refuse("more DRAM");
  }
  package.target = std::move(target);
}

std::optional<std::string> doubt_bandwidth(const Target& target) {
  constexpr double kNearly = 0.9;
  if (!target.is_described()) return std::nullopt;
  const timing::MemorySystem memories(target);
  const double rate =
      memories.peak_bytes_per_cycle(memories.memory_of(region::kArena), timing::Direction::Read);
  if (rate >= kNearly * target.arena.bytes_per_cycle) return std::nullopt;
  return fmt::format(
      "the DMA of {} reaches only {:.3g} GB/s of its DRAM's rate; raise channels, burst_bytes or "
      "bursts_in_flight in [npu.dma]",
      printable(target.name), rate * target.clock_hz() / 1e9);
}

}  // namespace tg::pipeline
