#pragma once

#include "base/simulated_time.hpp"

namespace tg::sim {

/// All that a driver has of a device, beside the memory that they share.
class RegisterFile {
 public:
  virtual ~RegisterFile() = default;

  /// An offset that is no register's reads as 0, and takes no write.
  virtual uint32_t read(uint32_t offset) = 0;
  virtual void write(uint32_t offset, uint32_t value) = 0;
  /// The level of the interrupt line.
  virtual bool interrupts() const = 0;
};

}  // namespace tg::sim
