#pragma once

#include "cpu/step.hpp"
#include "runtime/clock.hpp"
#include "target/target.hpp"
#include "tensorglass/inference.hpp"

// What a session needs of a processor beside the CPU. The simulated NPU is one kind. Another, such
// as a GPU, takes the Delegate nodes of its own instruction set, and implements these two classes.
namespace tg::runtime {

using tensorglass::Inference;
using tensorglass::Outcome;

/// An estimate of what a node, or a plan, takes when nothing delays it.
struct Usage {
  double host_seconds = 0;
  double device_seconds = 0;
  double bus_seconds = 0;  ///< The part of `device_seconds` that is spent waiting for memory.
  double joules = 0;

  double seconds() const { return host_seconds + device_seconds; }
  void add(const Usage& other, double times = 1) {
    host_seconds += times * other.host_seconds;
    device_seconds += times * other.device_seconds;
    bus_seconds += times * other.bus_seconds;
    joules += times * other.joules;
  }
};

/// The usage of a whole graph, and the part of it that each device's calls make up.
struct GraphUsage {
  Usage total;
  std::vector<Usage> by_device;  ///< In the order of SessionSetup::devices.
};

/// What the host is estimated to take for so many of the target's cycles.
Usage host_usage(const Target& target, double cycles);

/// The state of one device. A reading that the device does not have is not set.
struct DeviceConditions {
  std::optional<double> celsius;
  std::optional<double> warning_celsius;
  double share_of_others = 0;  ///< Other clients' share of the device's recent time.
  double clock_share = 1;      ///< The share of its nominal clock that the device runs at.
  double bus_share = 1;        ///< The share of the bus that other masters leave to the device.
};

/// The readings by which a policy chooses a plan.
struct Conditions {
  std::span<const DeviceConditions> devices;  ///< In the order of SessionSetup::devices.
  std::optional<double> host_celsius;
  std::optional<double> battery_percent;
};

/// The inference that a lane is running.
struct Flight {
  Inference record;
  Nanoseconds deadline = kNever;
  const std::atomic<bool>* cancelled = nullptr;
};

/// One lane's connection to a device. It is used by one thread at a time.
class Channel {
 public:
  virtual ~Channel() = default;

  /// Gives the step for one of this device's nodes, and an empty step for any other node. The step
  /// must not allocate. It adds its times and faults to the flight's record, and fails by setting
  /// the outcome there. This function throws if the node is this device's and cannot run on it.
  virtual cpu::Step step_for(const Graph& graph, const Node& node) = 0;
  /// Gives nothing unless the node is this device's.
  virtual std::optional<Usage> usage(const Graph& graph, const Node& node) = 0;
  /// Gives null if the device runs in the host's time.
  virtual Clock* clock() { return nullptr; }
  /// These two functions add the device's readings, as of the clock's last now().
  virtual void read(DeviceConditions&) const {}
  virtual void read(Inference&) const {}
};

/// A device, as one session has it.
class Accelerator {
 public:
  virtual ~Accelerator() = default;

  /// `flight` and the accelerator must outlive the channel, and the channel must outlive its steps.
  virtual std::unique_ptr<Channel> open(Flight& flight) = 0;
};

}  // namespace tg::runtime
