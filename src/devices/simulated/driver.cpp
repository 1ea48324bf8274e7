#include "devices/simulated/driver.hpp"

#include <utility>

#include "base/error.hpp"
#include "devices/simulated/hardware/registers.hpp"

namespace tg::runtime {
namespace {

namespace reg = sim::reg;
namespace status = sim::status;

/// A job may take this many times its cycles.
constexpr double kPatience = 1.5;
/// How often within that it is looked at, since the clock may change and an interrupt be lost.
constexpr double kLooks = 8;
constexpr int kMostResetPolls = 8;
constexpr int kMostRetries = 100;
constexpr Nanoseconds kMicrosecond = 1000;

/// Why a stream has stopped short, or must not be trusted.
DeviceError error_in(uint32_t state, uint32_t firmware_error) {
  if (firmware_error & sim::error::kWatchdog) return DeviceError::Watchdog;
  if (firmware_error & sim::error::kBusTimeout) return DeviceError::BusTimeout;
  if (state & status::kBusAbort) return DeviceError::BusError;
  if (state & status::kParseError) return DeviceError::Command;
  if (state & status::kWeightFault) return DeviceError::Weights;
  if (state & status::kEccFault) return DeviceError::Ecc;
  return state & (status::kRunning | status::kEndReached) ? DeviceError::None : DeviceError::Reset;
}

std::optional<Outcome> reason_to_drop(const Job& job, Nanoseconds now) {
  if (job.cancelled && *job.cancelled) return Outcome::Cancelled;
  return now > job.deadline ? std::optional(Outcome::Late) : std::nullopt;
}

}  // namespace

Driver::Driver(sim::RegisterFile& port, sim::Bus& bus, const Target& target,
               const DriverOptions& options)
    : port_(port),
      options_(options),
      copied_bytes_per_second_(target.host.copied_bytes_per_cycle * target.host.clock_hz),
      memory_(bus, target, options.isolates),
      queue_(options.aging_ms),
      id_(port.read(reg::kId)),
      configuration_(port.read(reg::kConfig)),
      firmware_(shake_hands()),
      first_watchdog_(firmware_.watchdog),
      nominal_clock_hz_(target.clock_hz()) {
  if (options.retries < 0 || options.retries > kMostRetries)
    bad_input("the driver's retries are from 0 to {}, and not {}", kMostRetries, options.retries);
  if (!(options.aging_ms >= 0)) bad_input("the driver's aging_ms cannot be {}", options.aging_ms);
  port_.write(reg::kThermal, sim::thermal::kInterrupts);
}

Handshake Driver::shake_hands() const {
  const uint32_t capabilities = port_.read(reg::kCapabilities);
  const auto time = [&](uint32_t offset, uint32_t needs = 0) {
    return (capabilities & needs) == needs ? port_.read(offset) * kMicrosecond : 0;
  };
  return {port_.read(reg::kFirmwareVersion), time(reg::kWatchdogUs, sim::capability::kWatchdog),
          time(reg::kBusTimeoutUs, sim::capability::kBusTimeout), time(reg::kResetUs),
          time(reg::kWakeUs, sim::capability::kPowerGating)};
}

void Driver::check_compatible(uint32_t architecture, uint32_t configuration) const {
  const auto major = [](uint32_t id) { return id >> 28; };
  const auto minor = [](uint32_t id) { return id >> 20 & 0xFF; };
  if (major(architecture) != major(id_) || minor(architecture) > minor(id_)) {
    bad_input("it needs architecture {}.{}, and the device has {}.{}", major(architecture),
              minor(architecture), major(id_), minor(id_));
  }
  if (configuration != configuration_) {
    bad_input(
        "it was compiled for an NPU whose CONFIG is {:#010x}, and the device's is {:#010x}; "
        "compile it for the device's target",
        configuration, configuration_);
  }
}

DeviceReadings Driver::readings(const Client& client, Nanoseconds now) const {
  const auto thousandths = [&](uint32_t offset) {
    return static_cast<int32_t>(port_.read(offset)) / 1e3;
  };
  RecentTime running;
  if (job_ && job_->client != &client) running.add(began_, now);
  return {thousandths(reg::kMillicelsius),
          thousandths(reg::kWarningMillicelsius),
          thousandths(reg::kMillivolts),
          port_.read(reg::kClockKhz) * 1e3,
          thousandths(reg::kBusShare),
          std::min(queue_.share_of_others(client, now) + running.share(now), 1.0)};
}

/// No job is slowed by more than the share of the bus that it loses.
double Driver::cycles_per_nanosecond() const {
  if (!options_.follows_clock) return nominal_clock_hz_ / 1e9;
  return std::max(port_.read(reg::kClockKhz), 1U) / 1e6 * std::max(port_.read(reg::kBusShare), 1U) /
         1e3;
}

void Driver::command(uint32_t bits) {
  // A real-time client must not find the NPU asleep.
  port_.write(reg::kCommand, bits | (queue_.has_reservations() ? sim::command::kAllowClockGating
                                                               : sim::command::kGating));
}

void Driver::submit(Job& job, Nanoseconds now) {
  job.result = {.submitted = now};
  ++counts_.jobs;
  queue_.push(job);
  // As an application does that takes the SRAM for its own.
  if (!options_.isolates) memory_.load(job, true);
}

void Driver::abandon(Job& job, Nanoseconds now) {
  now_ = now;
  end(job, Outcome::Cancelled);
}

Nanoseconds Driver::wakes_at() const {
  Nanoseconds time = job_ ? std::min(wakes_at_, job_->deadline + 1) : wakes_at_;
  for (const Job* job : queue_.waiting()) time = std::min(time, job->deadline + 1);
  return std::min(time, kNever);
}

void Driver::service(Nanoseconds now) {
  now_ = now;
  end_unwanted_jobs();
  while (advance(take_interrupt())) {
  }
}

/// Returns whether a stream has raised it.
bool Driver::take_interrupt() {
  if (!port_.interrupts()) return false;
  if (const uint32_t thermal = port_.read(reg::kThermal); thermal & sim::thermal::kWarned) {
    ++counts_.thermal_warnings;
    port_.write(reg::kThermal, thermal);
  }
  if (!(port_.read(reg::kStatus) & status::kInterrupt)) return false;
  command(sim::command::kClearInterrupt | sim::command::kClearHistory);
  return true;
}

void Driver::end_unwanted_jobs() {
  for (size_t i = queue_.waiting().size(); i-- > 0;) {
    Job& job = *queue_.waiting()[i];
    if (const auto outcome = reason_to_drop(job, now_)) end(job, *outcome);
  }
  if (const auto outcome = job_ ? reason_to_drop(*job_, now_) : std::nullopt) end(*job_, *outcome);
}

/// Takes one step, if one is due.
bool Driver::advance(bool was_interrupted) {
  const bool is_due = now_ >= wakes_at_;
  if (state_ == State::Idle && (job_ || !queue_.waiting().empty())) {
    job_ ? launch() : begin();
  } else if (state_ == State::Running && (is_due || was_interrupted)) {
    look(was_interrupted);
  } else if (state_ == State::Swapping && is_due) {
    account(&Job::Result::dispatch);
    launch();
  } else if (state_ == State::Resetting && is_due) {
    await_reset();
  } else {
    return false;
  }
  return true;
}

void Driver::begin() {
  job_ = queue_.pop(now_);
  attempts_ = 0;
  began_ = accounted_ = now_;
  job_->result.queue = now_ - job_->result.submitted;
  const int64_t moved = memory_.make_resident(*job_->slot);
  counts_.swaps += moved > 0;
  state_ = State::Swapping;
  wakes_at_ = now_ + from_seconds(static_cast<double>(moved) / copied_bytes_per_second_);
}

void Driver::launch() {
  Job& job = *job_;
  account(&Job::Result::recovery);
  const uint32_t known_version = std::exchange(firmware_, shake_hands()).version;
  counts_.firmware_changes += firmware_.version != known_version;
  if (!options_.follows_watchdog) firmware_.watchdog = first_watchdog_;
  state_ = State::Idle;
  wakes_at_ = kNever;
  if (firmware_.version >> 16 != kFirmwareMajor) {
    note(DeviceError::Incompatible);
    return end(job, Outcome::Failed);
  }
  if (port_.read(reg::kStatus) & status::kResetting) return await_reset();

  if (options_.isolates || attempts_ > 0) memory_.load(job, true);
  memory_.load(job, false);
  const auto write_address = [&](uint32_t offset, uint64_t address) {
    port_.write(offset, static_cast<uint32_t>(address));
    port_.write(offset + 4, static_cast<uint32_t>(address >> 32));
  };
  write_address(reg::kQueueBase, job.commands);
  port_.write(reg::kQueueSize, job.command_bytes);
  for (int i = 0; i < region::kBindable; ++i)
    write_address(reg::kRegionBases + 8 * i, memory_.address(job, i));
  waking_ = port_.read(reg::kPower) ? firmware_.wake : 0;
  state_ = State::Running;
  rate_ = cycles_per_nanosecond();
  spent_cycles_ = 0;
  overdue_at_ = kNever;
  looked_at_ = now_;
  feeds_at_ = firmware_.watchdog > 0 ? now_ + firmware_.watchdog / 2 : kNever;
  command(sim::command::kRun);
  plan_next_look();
}

void Driver::plan_next_look() {
  const double allowed = kPatience * job_->cycles;
  const double cycles = std::min(allowed - spent_cycles_, allowed / kLooks);
  const Nanoseconds wait = std::max(from_seconds(cycles / rate_ / 1e9), kMicrosecond);
  wakes_at_ = std::min(overdue_at_ < kNever ? overdue_at_ : now_ + wait, feeds_at_);
}

void Driver::look(bool was_interrupted) {
  const uint32_t state = port_.read(reg::kStatus);
  const DeviceError error = error_in(state, port_.read(reg::kError));
  if (error != DeviceError::None) return fail_attempt(error);
  if (!(state & status::kRunning)) {
    if (!was_interrupted) note(DeviceError::LostInterrupt);
    return succeed();
  }
  if (now_ >= overdue_at_) return fail_attempt(DeviceError::Timeout);
  const double rate = std::exchange(rate_, cycles_per_nanosecond());
  spent_cycles_ += std::min(rate, rate_) * static_cast<double>(now_ - looked_at_);
  looked_at_ = now_;
  // The firmware knows better what is wrong with a stalled bus, so it gets the time to say.
  if (spent_cycles_ >= kPatience * job_->cycles)
    overdue_at_ = std::min(overdue_at_, now_ + waking_ + firmware_.bus_timeout + kMicrosecond);
  if (now_ >= feeds_at_) {
    port_.write(reg::kWatchdogFeed, 1);
    feeds_at_ = now_ + firmware_.watchdog / 2;
  }
  plan_next_look();
}

void Driver::succeed() {
  Job::Result& result = job_->result;
  memory_.store(*job_);
  const Nanoseconds waking = std::min(waking_, now_ - accounted_);
  const Nanoseconds running = now_ - std::exchange(accounted_, now_) - waking;
  const auto part = [&](uint32_t offset) {
    return static_cast<Nanoseconds>(static_cast<double>(running) * port_.read(offset) / 1e6);
  };
  result.dispatch += waking;
  result.load = part(reg::kLoadShare);
  result.store = part(reg::kStoreShare);
  result.compute = std::max<Nanoseconds>(running - result.load - result.store, 0);
  state_ = State::Idle;
  wakes_at_ = kNever;
  end(*job_, Outcome::Done);
}

void Driver::note(DeviceError error) {
  ++counts_.faults[static_cast<size_t>(error)];
  ++job_->result.faults;
  job_->result.error = error;
}

void Driver::fail_attempt(DeviceError error) {
  note(error);
  reset();
  if (!options_.recovers || attempts_++ == options_.retries) return end(*job_, Outcome::Failed);
  ++counts_.retries;
}

void Driver::reset() {
  ++counts_.resets;
  if (options_.recovers && port_.read(reg::kDmaReset)) {
    ++counts_.dma_resets;
    port_.write(reg::kDmaReset, 1);
  }
  port_.write(reg::kReset, 0);
  await_reset();
}

void Driver::await_reset() {
  const bool has_ended = !(port_.read(reg::kStatus) & status::kResetting);
  if (!has_ended && ++reset_polls_ <= kMostResetPolls) {
    state_ = State::Resetting;
    wakes_at_ = now_ + std::max(port_.read(reg::kResetUs), 1U) * kMicrosecond;
    return;
  }
  state_ = State::Idle;
  wakes_at_ = kNever;
  reset_polls_ = 0;
  if (has_ended || !job_) return;
  note(DeviceError::Reset);
  end(*job_, Outcome::Failed);
}

/// Gives the time since the last call to one part of the job's result.
void Driver::account(Nanoseconds Job::Result::* part) {
  job_->result.*part += now_ - std::exchange(accounted_, now_);
}

void Driver::end(Job& job, Outcome outcome) {
  if (job.result.has_ended) return;
  job.result.has_ended = true;
  job.result.outcome = outcome;
  counts_.failed_jobs += outcome == Outcome::Failed;
  if (&job != job_) {
    job.result.queue = now_ - job.result.submitted;
    return queue_.remove(job);
  }
  account(&Job::Result::recovery);
  queue_.charge(*job.client, began_, now_);
  counts_.busy += now_ - began_;
  job_ = nullptr;
  if (state_ == State::Running) return reset();
  if (state_ == State::Swapping) {
    state_ = State::Idle;
    wakes_at_ = kNever;
  }
}

}  // namespace tg::runtime
