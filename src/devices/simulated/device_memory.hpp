#pragma once

#include "devices/simulated/hardware/bus.hpp"
#include "devices/simulated/job.hpp"
#include "target/target.hpp"

namespace tg::runtime {

/// The driver's side of the memory that it shares with the NPU: the SRAM, which all clients must
/// share, a buffer for tensors that lie elsewhere, and clients' commands and constants.
class DeviceMemory {
 public:
  /// `bus` must outlive it.
  DeviceMemory(sim::Bus& bus, const Target& target, bool isolates);

  /// Gives the bus address of `bytes`, which must stay until they are withdrawn. 0 if empty.
  uint64_t expose(ByteSpan bytes);
  void withdraw(uint64_t address);

  /// Makes room for jobs of this slot, which has none in flight: beside the other slots if they all
  /// fit, and else over them. It never shrinks.
  void reserve(Slot& slot, int64_t sram_bytes, int64_t other_bytes);
  void release(Slot& slot);

  uint64_t address(const Job& job, int region) const;

  /// How many bytes a driver on a board would save and restore to give the slot its SRAM back.
  int64_t make_resident(Slot& slot);
  /// Copies a job's blocks that lie in SRAM, or its others, to where the NPU finds them.
  void load(const Job& job, bool in_sram);
  /// Copies back those that it writes.
  void store(const Job& job);

 private:
  std::span<uint8_t> place(const Job& job, const Block& block);
  int64_t free_offset(int64_t bytes) const;
  void grow(Bytes& memory, uint64_t address, int64_t bytes);

  sim::Bus& bus_;
  int64_t capacity_;
  bool isolates_;
  uint64_t window_bytes_;  ///< The addresses kept for each of the next two.
  Bytes sram_;
  Bytes other_;
  std::vector<Slot*> slots_;
};

}  // namespace tg::runtime
