#pragma once

#include "devices/simulated/device_memory.hpp"
#include "devices/simulated/hardware/port.hpp"
#include "devices/simulated/job_queue.hpp"

namespace tg::runtime {

/// What the firmware says of itself.
struct Handshake {
  uint32_t version = 0;
  Nanoseconds watchdog = 0;  ///< 0 if it has none, as with the next.
  Nanoseconds bus_timeout = 0;
  Nanoseconds reset = 0;
  Nanoseconds wake = 0;
};

/// The NPU's state, as one client sees it.
struct DeviceReadings {
  double celsius = 0;
  double warning_celsius = 0;
  double volts = 0;
  double clock_hz = 0;
  double bus_share = 1;        ///< What other masters leave of the bus.
  double share_of_others = 0;  ///< Other clients' share of the NPU's recent time.
};

inline constexpr size_t kDeviceErrors = static_cast<size_t>(DeviceError::Incompatible) + 1;

/// Since the driver started.
struct DriverCounts {
  int64_t jobs = 0;
  std::array<int64_t, kDeviceErrors> faults{};  ///< By DeviceError.
  int64_t retries = 0;
  int64_t resets = 0;
  int64_t dma_resets = 0;
  int64_t failed_jobs = 0;
  int64_t swaps = 0;  ///< Of SRAM between clients.
  int64_t thermal_warnings = 0;
  int64_t firmware_changes = 0;
  Nanoseconds busy = 0;
};

/// Runs clients' jobs on an NPU, of which it has only registers, memory and an interrupt. Every job
/// ends within a bounded time, and as Done only if the device has vouched for it.
///
/// It never waits: its owner calls service() on an interrupt, after submit(), and at wakes_at().
/// Calls at other times change nothing. It is for one thread at a time, and allocates only when
/// clients and their memory come.
class Driver {
 public:
  /// The major version of the firmware's registers that it knows.
  static constexpr uint32_t kFirmwareMajor = 1;

  /// `port` and `bus` must outlive it. `target` has the host's speed and the SRAM's size.
  Driver(sim::RegisterFile& port, sim::Bus& bus, const Target& target,
         const DriverOptions& options);

  /// Bad input unless the device is of the architecture and configuration that a stream needs.
  void check_compatible(uint32_t architecture, uint32_t configuration) const;
  DeviceMemory& memory() { return memory_; }
  JobQueue& queue() { return queue_; }

  /// The job must stay until its result has ended, or it is abandoned.
  void submit(Job& job, Nanoseconds now);
  void abandon(Job& job, Nanoseconds now);
  void service(Nanoseconds now);
  Nanoseconds wakes_at() const;

  DeviceReadings readings(const Client& client, Nanoseconds now) const;
  const DriverCounts& counts() const { return counts_; }

 private:
  enum class State : uint8_t { Idle, Swapping, Running, Resetting };

  Handshake shake_hands() const;
  double cycles_per_nanosecond() const;
  void command(uint32_t bits);
  bool take_interrupt();
  void end_unwanted_jobs();
  bool advance(bool was_interrupted);
  void begin();
  void launch();
  void look(bool was_interrupted);
  void plan_next_look();
  void succeed();
  void note(DeviceError error);
  void fail_attempt(DeviceError error);
  void reset();
  void await_reset();
  void account(Nanoseconds Job::Result::* part);
  void end(Job& job, Outcome outcome);

  sim::RegisterFile& port_;
  DriverOptions options_;
  double copied_bytes_per_second_;
  DeviceMemory memory_;
  JobQueue queue_;
  DriverCounts counts_;
  uint32_t id_;
  uint32_t configuration_;
  Handshake firmware_;
  Nanoseconds first_watchdog_;
  double nominal_clock_hz_;

  State state_ = State::Idle;
  Nanoseconds now_ = 0;
  Nanoseconds wakes_at_ = kNever;
  int reset_polls_ = 0;

  // These members describe the job that has the NPU.
  Job* job_ = nullptr;
  int attempts_ = 0;
  Nanoseconds began_ = 0;
  Nanoseconds accounted_ = 0;  ///< The job's time until then is in its result.
  Nanoseconds waking_ = 0;
  double spent_cycles_ = 0;
  double rate_ = 0;  ///< cycles_per_nanosecond() at `looked_at_`.
  Nanoseconds looked_at_ = 0;
  Nanoseconds feeds_at_ = kNever;
  Nanoseconds overdue_at_ = kNever;
};

}  // namespace tg::runtime
