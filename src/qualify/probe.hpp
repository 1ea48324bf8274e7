#pragma once

#include "devices/simulated/hardware/device.hpp"
#include "profile/profile.hpp"

namespace tg::qualify {

/// A new device with one NPU call in its memory, for a test that has nothing but its registers.
class Probe {
 public:
  /// `call` is one of the profile's. Its tensors are zeros.
  Probe(const profile::Profile& profile, const profile::Call& call, ThreadPool& pool);

  /// Reads a register, and records the value with its fields and the `moment` of the test.
  uint32_t read(uint32_t offset, std::string_view moment = {});
  void write(uint32_t offset, uint32_t value) { device.write(offset, value); }
  void point_at_stream();
  void start();
  /// Lets time pass, from event to event, until `holds` or for at most `patience`.
  bool wait_until(const std::function<bool()>& holds, Nanoseconds patience);
  /// Waits until the device has stopped, or is long overdue. Returns how long that took.
  Nanoseconds finish(bool feeds_watchdog);
  /// Resets the device, and returns whether it came out of the reset.
  bool reset();

  sim::SimulatedNpu device;
  Payload payload;
  double cycles;  ///< The stream's duration.
  /// Each row has the time in ms, the moment of the test, the register, its value and its fields.
  std::vector<std::vector<std::string>> readings;

 private:
  uint64_t map(Bytes contents);

  std::vector<Bytes> memory_;
  uint64_t commands_ = 0;
  std::array<uint64_t, region::kBindable> bases_{};
};

}  // namespace tg::qualify
