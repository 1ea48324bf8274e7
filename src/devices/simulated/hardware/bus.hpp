#pragma once

#include <map>

#include "base/bytes.hpp"

namespace tg::sim {

/// The memory that the NPU reaches: windows of the host's memory, each at a bus address.
class Bus {
 public:
  enum class Access : uint8_t { Read, Write };

  explicit Bus(int address_bits) : end_(uint64_t{1} << address_bits) {}

  /// `memory` must stay until it is unmapped. It is bad input for it to be empty, to overlap a
  /// window, or to pass the last address.
  void map(uint64_t address, std::span<uint8_t> memory, Access access);
  /// Returns whether a window started there.
  bool unmap(uint64_t address);

  /// The lowest address from `least` on, at a multiple of 4 KiB, with room for `size` bytes.
  uint64_t free_address(uint64_t least, uint64_t size) const;

  /// From `address` to the end of its window; empty if there is none that allows the access.
  std::span<uint8_t> reach(uint64_t address, Access access) const;

 private:
  struct Window {
    std::span<uint8_t> memory;
    Access access;
  };

  uint64_t end_;
  std::map<uint64_t, Window> windows_;
};

}  // namespace tg::sim
