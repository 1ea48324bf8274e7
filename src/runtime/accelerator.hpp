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
  double bus_seconds = 0;  ///< The part of the device's that waits for memory.
  double joules = 0;

  double seconds() const { return host_seconds + device_seconds; }
  void add(const Usage& other, double times = 1) {
    host_seconds += times * other.host_seconds;
    device_seconds += times * other.device_seconds;
    bus_seconds += times * other.bus_seconds;
    joules += times * other.joules;
  }
};

/// What the host is estimated to take for so many of the target's cycles.
Usage host_usage(const Target& target, double cycles);

/// What a policy decides by. What is not known is not set.
struct Conditions {
  std::optional<double> device_celsius;
  std::optional<double> warning_celsius;
  std::optional<double> host_celsius;
  std::optional<double> battery_percent;
  double share_of_others = 0;  ///< Other clients' share of the device's recent time.
  double clock_share = 1;      ///< The share of its nominal clock that it runs at.
  double bus_share = 1;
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

  /// The step for a node that is this device's, and else an empty one. It must not allocate. It
  /// adds its times and faults to the flight's record, and fails by setting the outcome there.
  /// Throws if the node is this device's and cannot run on it.
  virtual cpu::Step step_for(const Graph& graph, const Node& node) = 0;
  /// Nothing unless the node is this device's.
  virtual std::optional<Usage> usage(const Graph& graph, const Node& node) = 0;
  /// Null if the device runs in the host's time.
  virtual Clock* clock() { return nullptr; }
  /// Adds what it knows, as of the clock's last now().
  virtual void read(Conditions&) const {}
  virtual void read(Inference&) const {}
};

/// A device, as one session has it.
class Accelerator {
 public:
  virtual ~Accelerator() = default;

  /// `flight` and the accelerator must outlive the channel, and that its steps.
  virtual std::unique_ptr<Channel> open(Flight& flight) = 0;
};

}  // namespace tg::runtime
