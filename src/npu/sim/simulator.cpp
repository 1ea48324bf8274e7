#include "npu/sim/simulator.hpp"

#include "base/error.hpp"

namespace tg::sim {

Simulator::Simulator(Program program, const Npu& npu, RegionSizes sizes, ThreadPool& pool)
    : program_(std::move(program)), sizes_(sizes), datapath_(program_, npu, pool) {
  sizes_[region::kLocal] = npu.local_memory.bytes();
  verify(program_, sizes_);
}

Regions Simulator::with_local_memory(Regions regions, bool starts) {
  local_.resize(sizes_[region::kLocal]);
  regions[region::kLocal] = local_;
  for (size_t i = 0; i < regions.size(); ++i) TG_ASSERT(std::ssize(regions[i]) == sizes_[i]);
  // Nothing in it survives from one call to the next.
  if (starts) clobber_local_memory(regions, sizes_[region::kLocal]);
  return regions;
}

void Simulator::run(const Regions& given, size_t first, size_t end) {
  const Regions regions = with_local_memory(given, first == 0);
  for (size_t index = first; index < end; ++index) {
    const Instruction& instruction = program_.instructions[index];
    if (const auto* transfer = instruction.as<Transfer>()) {
      copy(regions, *transfer);
    } else if (const Kernel* kernel = instruction.kernel()) {
      const Bytes& results = datapath_.compute(index, regions);
      if (writes_output(instruction)) scatter(regions, kernel->output, results);
      clobber_local_memory(regions, kernel->blocking.end);
    }
  }
}

}  // namespace tg::sim
