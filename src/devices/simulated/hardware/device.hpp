#pragma once

#include "devices/simulated/hardware/faults.hpp"
#include "devices/simulated/hardware/heat.hpp"
#include "devices/simulated/hardware/port.hpp"
#include "devices/simulated/hardware/registers.hpp"
#include "devices/simulated/hardware/stream.hpp"
#include "target/firmware.hpp"

namespace tg::sim {

/// An NPU with its firmware, behind registers, in simulated time. docs/reference/device.md
/// describes it.
///
/// What it does depends on its own events and on writes alone: never on how often it is advanced or
/// read. It is for one thread at a time.
class SimulatedNpu final : public RegisterFile {
 public:
  static constexpr double kRoomCelsius = 25;

  /// `target` has an NPU. `pool` must outlive the device.
  SimulatedNpu(Target target, ThreadPool& pool, double ambient_celsius = kRoomCelsius);
  SimulatedNpu(const SimulatedNpu&) = delete;

  uint32_t read(uint32_t offset) override;
  void write(uint32_t offset, uint32_t value) override;
  bool interrupts() const override;
  Bus& bus() { return bus_; }

  Nanoseconds now() const { return now_; }
  /// When it next does something of itself.
  Nanoseconds next_event() const;
  /// A time before now() counts as now().
  void advance_to(Nanoseconds time);

  // The world around it, which no driver touches.
  const Target& target() const { return target_; }
  const Firmware& firmware() const { return firmware_; }
  const RegisterMap& register_map() const { return map_; }
  FaultSource& faults() { return faults_; }
  void set_ambient(double celsius);
  /// The share of the bus that other masters take.
  void set_bus_traffic(double share);
  /// The device starts again, and what it was running is lost.
  void update_firmware(const Firmware& firmware);
  /// Decodes the stream at `address` ahead of its first run, and says what a run takes on a free
  /// bus. Throws if it does not decode.
  const StreamCost& prepare(uint64_t address, uint32_t size);
  /// Frees what prepare() or a run has kept of it.
  void forget(uint64_t address) { streams_.erase(address); }
  /// From now on, streams that it reads take one cycle. That spares the timing model's work.
  void skip_timing() { is_timed_ = false; }
  /// Runs a whole stream in the simulator's place. It is for a device that skips timing.
  using Runner = std::function<void(Simulator&, const Regions&)>;
  void run_with(Runner* runner) { runner_ = runner; }
  /// If the simulator has stopped a run, throws what it did. No register holds that much.
  void rethrow_failure();
  double joules_of(const StreamCost& cost) const;
  double idle_watts() const;

 private:
  enum class State : uint8_t { Idle, Resetting, Waking, Running, Stuck };
  enum class Event : uint8_t { Step, Watchdog, Gate, Warning, Throttle };

  /// What a reset clears.
  struct Registers {
    Monitor monitor;
    uint32_t status = 0;
    uint32_t command = command::kGating;
    uint32_t protection = 0;
    uint32_t error = 0;
    uint32_t thermal = 0;
    uint32_t queue_read = 0;
    /// The registers below the monitor's that hold what was written, by word.
    std::array<uint32_t, reg::kRegionBases / 4 + 2 * region::kBindable> plain{};
  };

  /// The run of one stream.
  struct Run {
    std::shared_ptr<Stream> stream;
    std::array<uint64_t, region::kBindable> bases{};
    double progress = 0;  ///< At `since_`.
    size_t executed = 0;
    std::optional<FaultSource::Strike> strike;
    bool is_silent = false;  ///< Whether its end raises no interrupt.
  };

  // In device_registers.cpp.
  uint32_t read_firmware(uint32_t offset) const;
  void write_firmware(uint32_t offset, uint32_t value);
  void write_command(uint32_t value);
  uint32_t plain_bits(uint32_t offset) const;
  uint64_t address_at(uint32_t offset) const;
  bool uses_port_1(std::optional<int> region) const;

  bool is_busy() const { return state_ >= State::Waking; }
  double clock_hz() const;
  double volts() const;
  double watts() const;
  double progress() const;
  EventCounts events_since() const;
  Monitor monitor() const;
  std::pair<Nanoseconds, Event> next() const;

  /// Accounts for the time up to now, makes the change, and works out what follows from it.
  template <class Change>
  void changing(const Change& change) {
    settle();
    change();
    replan();
  }
  void settle();
  void replan();

  void handle(Event event);
  void step();
  void power_up();
  void start();
  const std::shared_ptr<Stream>& stream_at(uint64_t address, ByteSpan commands);
  std::optional<Regions> regions();
  bool execute();
  void strike(Fault fault);
  void corrupt_results();
  void stall();
  void halt(uint32_t status_bits, uint32_t error_bits = 0);
  /// Without a region, the access was to the queue.
  void abort_bus(status::Channel channel, std::optional<int> region, uint32_t error_bits = 0);
  void reset(uint32_t protection);
  void become(State state, Nanoseconds duration = kNever);

  Target target_;
  ThreadPool& pool_;
  bool is_timed_ = true;
  Runner* runner_ = nullptr;
  std::exception_ptr failure_;
  Firmware firmware_;
  Identity identity_;
  const RegisterMap& map_;
  Bus bus_;
  FaultSource faults_;
  std::map<uint64_t, std::shared_ptr<Stream>> streams_;  ///< By address.

  Registers registers_{Monitor(map_)};
  Run run_;
  State state_ = State::Idle;
  Nanoseconds now_ = 0;
  Nanoseconds since_ = 0;           ///< The last change.
  Nanoseconds step_ends_ = kNever;  ///< When the state has run its course.
  Nanoseconds fed_ = 0;
  Nanoseconds idle_since_ = 0;
  Nanoseconds powered_at_ = 0;
  StreamCost cost_;  ///< The cost of the last stream, with the present traffic.
  int bus_parts_ = kBusParts;
  bool is_wedged_ = false;  ///< The DMA waits for an answer that never comes.
  bool is_gated_ = false;

  double ambient_celsius_;
  Heat heat_;
  double joules_ = 0;  ///< At `since_`.
  bool is_warm_ = false;
  bool is_throttled_ = false;
  Nanoseconds warmth_holds_ = 0;  ///< Until then.
  Nanoseconds clock_holds_ = 0;
};

}  // namespace tg::sim
