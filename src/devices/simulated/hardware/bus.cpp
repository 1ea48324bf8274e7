#include "devices/simulated/hardware/bus.hpp"

#include "base/error.hpp"
#include "base/math.hpp"

namespace tg::sim {

void Bus::map(uint64_t address, std::span<uint8_t> memory, Access access) {
  if (memory.empty() || address >= end_ || memory.size() > end_ - address) {
    bad_input("{} bytes at {:#x} do not lie within the NPU's addresses, which end at {:#x}",
              memory.size(), address, end_);
  }
  const auto next = windows_.lower_bound(address);
  if (!reach(address, Access::Read).empty() ||
      (next != windows_.end() && next->first < address + memory.size()))
    bad_input("{} bytes at {:#x} overlap memory that is mapped", memory.size(), address);
  windows_[address] = {memory, access};
}

bool Bus::unmap(uint64_t address) { return windows_.erase(address) > 0; }

uint64_t Bus::free_address(uint64_t least, uint64_t size) const {
  constexpr uint64_t kPage = 4096;
  uint64_t address = round_up(least, kPage);
  for (const auto& [start, window] : windows_) {
    if (start >= address + size) break;
    address = std::max(address, round_up(start + window.memory.size(), kPage));
  }
  return address;
}

std::span<uint8_t> Bus::reach(uint64_t address, Access access) const {
  const auto next = windows_.upper_bound(address);
  if (next == windows_.begin()) return {};
  const auto& [start, window] = *std::prev(next);
  if (address - start >= window.memory.size() || access > window.access) return {};
  return window.memory.subspan(address - start);
}

}  // namespace tg::sim
