// What the device does as time passes. Its registers are in device_registers.cpp.
#include "devices/simulated/hardware/device.hpp"

#include <utility>

#include "base/error.hpp"

namespace tg::sim {
namespace {

/// How far below the warning level it must cool before it warns again.
constexpr double kWarningHysteresis = 1;
/// Neither the warning nor the clock changes again sooner, however small the thermal mass.
constexpr Nanoseconds kSensorPeriod = 1'000'000;
constexpr size_t kMostStreams = 4096;

Nanoseconds unless_off(Nanoseconds duration) { return duration > 0 ? duration : kNever; }

}  // namespace

SimulatedNpu::SimulatedNpu(Target target, ThreadPool& pool, double ambient_celsius)
    : target_(std::move(target)),
      pool_(pool),
      firmware_(*target_.firmware),
      identity_(identity_of(*target_.npu)),
      map_(register_map_of(*target_.npu)),
      bus_(identity_.address_bits),
      ambient_celsius_(ambient_celsius),
      heat_(ambient_celsius) {
  replan();
  advance_to(0);
}

double SimulatedNpu::clock_hz() const {
  return target_.clock_hz() * (is_throttled_ ? firmware_.thermal.throttled_clock : 1);
}

double SimulatedNpu::volts() const {
  return is_throttled_ ? firmware_.thermal.throttled_volts : firmware_.thermal.volts;
}

double SimulatedNpu::joules_of(const StreamCost& cost) const {
  const Thermal& thermal = firmware_.thermal;
  if (target_.npu->picojoules_per_mac > 0)
    return cost.macs * target_.npu->picojoules_per_mac * 1e-12 + cost.joules_of_bytes;
  return (cost.macs * thermal.assumed_mac_picojoules +
          cost.bytes * thermal.assumed_byte_picojoules) *
         1e-12;
}

double SimulatedNpu::idle_watts() const {
  const Npu& npu = *target_.npu;
  return 1e-3 * (npu.picojoules_per_mac > 0 ? npu.idle_milliwatts * static_cast<double>(npu.cores)
                                            : firmware_.thermal.assumed_idle_milliwatts);
}

double SimulatedNpu::watts() const {
  const double idle = idle_watts() * (is_gated_ ? firmware_.gated_power : 1);
  const double working =
      state_ == State::Running ? joules_of(cost_) * clock_hz() / cost_.cycles : 0;
  return (idle + working) * std::pow(volts() / firmware_.thermal.volts, 2);
}

double SimulatedNpu::progress() const {
  if (state_ != State::Running) return run_.progress;
  const double goal = run_.strike ? run_.strike->progress : 1;
  if (now_ >= step_ends_) return goal;
  return std::min(run_.progress + to_seconds(now_ - since_) * clock_hz() / cost_.cycles, goal);
}

EventCounts SimulatedNpu::events_since() const {
  EventCounts events{};
  if (is_gated_) return events;
  const double cycles = to_seconds(now_ - since_) * clock_hz();
  for (size_t i = 0; i < kCountedKinds; ++i)
    events.all[i] = cost_.events.all[i] * (progress() - run_.progress);
  if (state_ == State::Stuck) events[Counted::Active] = cycles;
  events[Counted::Cycle] = cycles;
  events[Counted::Idle] = state_ < State::Running ? cycles : 0;
  return events;
}

Monitor SimulatedNpu::monitor() const {
  Monitor monitor = registers_.monitor;
  monitor.count(events_since());
  return monitor;
}

void SimulatedNpu::settle() {
  registers_.monitor = monitor();
  joules_ += watts() * to_seconds(now_ - since_);
  run_.progress = progress();
  since_ = now_;
}

void SimulatedNpu::replan() {
  if (state_ == State::Running) {
    cost_ = run_.stream->cost(bus_parts_);
    const double left = (run_.strike ? run_.strike->progress : 1) - run_.progress;
    step_ends_ = now_ + from_seconds(left * cost_.cycles / clock_hz());
  }
  const Thermal& thermal = firmware_.thermal;
  heat_.aim(now_, ambient_celsius_ + watts() * thermal.kelvin_per_watt, thermal.time_constant_ms);
}

std::pair<Nanoseconds, SimulatedNpu::Event> SimulatedNpu::next() const {
  const Thermal& thermal = firmware_.thermal;
  const bool may_gate = state_ == State::Idle && !is_gated_ && !interrupts() &&
                        (registers_.command & command::kAllowPowerGating);
  const double warning = thermal.warning_celsius - (is_warm_ ? kWarningHysteresis : 0);
  const double throttle = is_throttled_ ? thermal.release_celsius : thermal.throttle_celsius;
  const auto [time, event] = std::min<std::pair<Nanoseconds, Event>>(
      {{step_ends_, Event::Step},
       {is_busy() ? fed_ + unless_off(from_ms(firmware_.watchdog_ms)) : kNever, Event::Watchdog},
       {may_gate ? idle_since_ + unless_off(from_us(firmware_.gate_after_us)) : kNever,
        Event::Gate},
       {std::max(heat_.reaches(warning, !is_warm_), warmth_holds_), Event::Warning},
       {std::max(heat_.reaches(throttle, !is_throttled_), clock_holds_), Event::Throttle}});
  return {std::clamp(time, now_, kNever), event};
}

Nanoseconds SimulatedNpu::next_event() const { return next().first; }

void SimulatedNpu::advance_to(Nanoseconds time) {
  time = std::clamp(time, now_, kNever - 1);
  for (auto due = next(); due.first <= time; due = next()) {
    now_ = due.first;
    changing([&] { handle(due.second); });
  }
  now_ = time;
}

void SimulatedNpu::handle(Event event) {
  switch (event) {
    case Event::Step:
      return step();
    case Event::Watchdog:
      if (execute()) halt(0, error::kWatchdog);
      return;
    case Event::Gate:
      is_gated_ = true;
      registers_.monitor = Monitor(map_);
      return;
    case Event::Warning:
      is_warm_ = !is_warm_;
      warmth_holds_ = now_ + kSensorPeriod;
      if (is_warm_) registers_.thermal |= thermal::kWarned;
      return;
    case Event::Throttle:
      is_throttled_ = !is_throttled_;
      clock_holds_ = now_ + kSensorPeriod;
  }
}

void SimulatedNpu::become(State state, Nanoseconds duration) {
  state_ = state;
  step_ends_ = std::min(now_ + duration, kNever);
  idle_since_ = now_;
}

void SimulatedNpu::step() {
  if (state_ == State::Resetting) return become(State::Idle);
  if (state_ == State::Waking) return is_wedged_ ? stall() : become(State::Running);
  if (state_ == State::Stuck)
    return abort_bus(status::Channel::Input, region::kArena, error::kBusTimeout);
  if (!execute()) return;
  if (run_.strike) return strike(std::exchange(run_.strike, std::nullopt)->fault);
  if (registers_.status & status::kEccFault) corrupt_results();
  const bool is_silent = run_.is_silent;
  halt(status::kEndReached | status::kHistory);
  if (is_silent) registers_.status &= ~status::kInterrupt;
}

const std::shared_ptr<Stream>& SimulatedNpu::stream_at(uint64_t address, ByteSpan commands) {
  const auto found = streams_.find(address);
  if (found != streams_.end() && found->second->is(commands)) return found->second;
  if (streams_.size() >= kMostStreams) streams_.clear();
  auto stream = std::make_shared<Stream>(commands, target_, pool_, is_timed_);
  return streams_[address] = std::move(stream);
}

const StreamCost& SimulatedNpu::prepare(uint64_t address, uint32_t size) {
  return stream_at(address, bus_.reach(address, Bus::Access::Read).first(size))->cost(kBusParts);
}

void SimulatedNpu::power_up() {
  if (std::exchange(is_gated_, false)) powered_at_ = now_ + from_us(firmware_.wake_us);
}

void SimulatedNpu::start() {
  power_up();
  const Nanoseconds waking = std::max<Nanoseconds>(powered_at_ - now_, 0);
  fed_ = now_;
  // After a stop, it goes on where it was.
  if (run_.stream) return become(State::Waking, waking);
  const uint64_t address = address_at(reg::kQueueBase);
  const uint32_t size = registers_.plain[reg::kQueueSize / 4];
  const ByteSpan queue = bus_.reach(address, Bus::Access::Read);
  if (queue.size() < size) return abort_bus(status::Channel::Commands, std::nullopt);
  try {
    run_ = {stream_at(address, queue.first(size))};
  } catch (const Error&) {
    return halt(status::kParseError);
  }
  for (uint32_t i = 0; i < region::kBindable; ++i)
    run_.bases[i] = address_at(reg::kRegionBases + 8 * i);
  run_.strike = faults_.draw();
  if (regions()) become(State::Waking, waking);
}

/// Looked up anew each time, since windows may come and go. Aborts the run if one is missing.
std::optional<Regions> SimulatedNpu::regions() {
  Regions regions;
  for (int i = 0; i < region::kBindable; ++i) {
    const Bus::Access access = run_.stream->access(i);
    const std::span<uint8_t> memory = bus_.reach(run_.bases[i], access);
    if (std::ssize(memory) < run_.stream->reach(i)) {
      using enum status::Channel;
      abort_bus(access == Bus::Access::Write ? Output
                : i == region::kConstants    ? Weights
                                             : Input,
                i);
      return std::nullopt;
    }
    regions[i] = memory.first(run_.stream->reach(i));
  }
  return regions;
}

/// Brings memory up to the run's progress. Returns false if that has halted it.
bool SimulatedNpu::execute() {
  if (!is_busy()) return true;
  const std::optional<Regions> memory = regions();
  if (!memory) return false;
  const size_t end = run_.stream->finished(run_.progress);
  try {
    const size_t first = std::exchange(run_.executed, end);
    Simulator& simulator = run_.stream->simulator();
    runner_&& first < end ? (*runner_)(simulator, *memory) : simulator.run(*memory, first, end);
  } catch (const Error&) {
    failure_ = std::current_exception();
    halt(weight_fault_flag(map_));
    return false;
  }
  registers_.queue_read = static_cast<uint32_t>(run_.stream->offset_after(end));
  return true;
}

void SimulatedNpu::rethrow_failure() {
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void SimulatedNpu::strike(Fault fault) {
  switch (fault) {
    case Fault::BusStall:
      is_wedged_ = true;
      return stall();
    case Fault::BusError:
      return abort_bus(status::Channel::Input, region::kArena);
    case Fault::Hang:
      return become(State::Stuck);
    case Fault::LostInterrupt:
      run_.is_silent = true;
      return;
    case Fault::Ecc:
      // Such a fault does not stop the NPU: it ends as ever, with wrong results.
      registers_.status |= status::kEccFault;
      return;
    case Fault::Command:
      return halt(status::kParseError);
    case Fault::Weights:
      return halt(weight_fault_flag(map_));
    case Fault::BrownOut:
      return reset(0);
  }
}

void SimulatedNpu::corrupt_results() {
  const Regions memory = regions().value();
  for (int i = 0; i < region::kBindable; ++i) {
    if (run_.stream->access(i) != Bus::Access::Write) continue;
    for (uint8_t& byte : memory[i]) byte ^= 0x10;
  }
}

void SimulatedNpu::stall() { become(State::Stuck, unless_off(from_us(firmware_.bus_timeout_us))); }

void SimulatedNpu::halt(uint32_t status_bits, uint32_t error_bits) {
  registers_.status |= status_bits | status::kInterrupt;
  registers_.error |= error_bits;
  run_ = {};
  become(State::Idle);
}

void SimulatedNpu::abort_bus(status::Channel channel, std::optional<int> region,
                             uint32_t error_bits) {
  const uint32_t port = uses_port_1(region) ? uint32_t{status::kAbortOnPort1} : 0;
  halt(status::kBusAbort | port | static_cast<uint32_t>(channel) << status::kChannelShift,
       error_bits);
}

void SimulatedNpu::reset(uint32_t protection) {
  execute();
  // The sensor's state is the firmware's, and outlives a reset.
  registers_ = {.monitor = Monitor(map_), .protection = protection, .thermal = registers_.thermal};
  run_ = {};
  power_up();
  become(State::Resetting, from_us(firmware_.reset_us));
}

void SimulatedNpu::set_ambient(double celsius) {
  changing([&] { ambient_celsius_ = celsius; });
  advance_to(now_);
}

void SimulatedNpu::set_bus_traffic(double share) {
  const auto taken = static_cast<int>(std::lround(share * kBusParts));
  changing([&] { bus_parts_ = std::clamp(kBusParts - taken, 1, kBusParts); });
}

void SimulatedNpu::update_firmware(const Firmware& firmware) {
  changing([&] {
    firmware_ = firmware;
    reset(0);
  });
  advance_to(now_);
}

}  // namespace tg::sim
