#include "devices/simulated/device_memory.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/math.hpp"
#include "base/text.hpp"
#include "devices/simulated/hardware/registers.hpp"

namespace tg::runtime {
namespace {

constexpr int64_t kSlotAlignment = 16;
/// Nothing lies below it, so that a base that was never set reaches nothing.
constexpr uint64_t kSramAddress = 0x1000'0000;

bool overlap(const Slot& a, const Slot& b) {
  return a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes;
}

}  // namespace

DeviceMemory::DeviceMemory(sim::Bus& bus, const Target& target, bool isolates)
    : bus_(bus),
      isolates_(isolates),
      window_bytes_(uint64_t{1} << (sim::identity_of(*target.npu).address_bits - 2)) {
  const auto window = static_cast<int64_t>(window_bytes_);
  capacity_ = std::min(target.sram().size_bytes.value_or(window), window);
}

uint64_t DeviceMemory::expose(ByteSpan bytes) {
  if (bytes.empty()) return 0;
  const uint64_t address = bus_.free_address(kSramAddress + 2 * window_bytes_, bytes.size());
  // The bus lets nothing write to it.
  bus_.map(address, {const_cast<uint8_t*>(bytes.data()), bytes.size()}, sim::Bus::Access::Read);
  return address;
}

void DeviceMemory::withdraw(uint64_t address) { bus_.unmap(address); }

void DeviceMemory::grow(Bytes& memory, uint64_t address, int64_t bytes) {
  if (bytes <= std::ssize(memory)) return;
  if (static_cast<uint64_t>(bytes) > window_bytes_) {
    unsupported("its tensors take {}, and the NPU's addresses have room for {}", size_text(bytes),
                size_text(static_cast<int64_t>(window_bytes_)));
  }
  memory.resize(bytes);
  bus_.unmap(address);
  bus_.map(address, memory, sim::Bus::Access::Write);
}

int64_t DeviceMemory::free_offset(int64_t bytes) const {
  std::vector<Slot*> taken = slots_;
  std::ranges::sort(taken, {}, &Slot::offset);
  int64_t offset = 0;
  for (const Slot* slot : taken) {
    if (slot->offset >= offset + bytes) break;
    offset = std::max(offset, round_up(slot->offset + slot->bytes, kSlotAlignment));
  }
  return isolates_ && offset + bytes <= capacity_ ? offset : 0;
}

void DeviceMemory::reserve(Slot& slot, int64_t sram_bytes, int64_t other_bytes) {
  grow(other_, kSramAddress + window_bytes_, other_bytes);
  if (sram_bytes <= slot.bytes) return;
  grow(sram_, kSramAddress, sram_bytes);
  release(slot);
  const int64_t offset = free_offset(sram_bytes);
  slots_.push_back(&slot);
  grow(sram_, kSramAddress, offset + sram_bytes);
  slot = {offset, sram_bytes};
  slot.is_resident = std::ranges::none_of(
      slots_, [&](const Slot* other) { return other != &slot && overlap(*other, slot); });
}

void DeviceMemory::release(Slot& slot) { std::erase(slots_, &slot); }

uint64_t DeviceMemory::address(const Job& job, int region) const {
  if (region == region::kConstants) return job.constants;
  if (region == region::kFastConstants && job.fast_constants != 0) return job.fast_constants;
  const auto [index, offset] = job.regions[region];
  if (index == Job::Region::kNone) return 0;
  const Block& block = job.blocks[index];
  return kSramAddress + (block.is_in_sram ? job.slot->offset : window_bytes_) + block.offset +
         offset;
}

int64_t DeviceMemory::make_resident(Slot& slot) {
  if (slot.is_resident || !isolates_) return 0;
  int64_t bytes = slot.bytes;
  for (Slot* other : slots_) {
    if (overlap(*other, slot) && std::exchange(other->is_resident, false)) bytes += other->bytes;
  }
  slot.is_resident = true;
  return bytes;
}

std::span<uint8_t> DeviceMemory::place(const Job& job, const Block& block) {
  return block.is_in_sram
             ? std::span(sram_).subspan(job.slot->offset + block.offset, block.home.size())
             : std::span(other_).subspan(block.offset, block.home.size());
}

void DeviceMemory::load(const Job& job, bool in_sram) {
  for (const Block& block : job.blocks) {
    if (block.is_in_sram == in_sram) std::ranges::copy(block.home, place(job, block).begin());
  }
}

void DeviceMemory::store(const Job& job) {
  for (const Block& block : job.blocks) {
    if (block.is_written) std::ranges::copy(place(job, block), block.home.begin());
  }
}

}  // namespace tg::runtime
