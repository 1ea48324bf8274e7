// What reading and writing the device's registers does.
#include "devices/simulated/hardware/device.hpp"

#include <algorithm>

namespace tg::sim {
namespace {

constexpr uint32_t kProtectionBits = 3;

bool is_firmwares(uint32_t offset) {
  return offset >= reg::kFirmwareVersion && offset < reg::kFirmwareEnd;
}

/// It is 0 if there is no such word.
uint32_t bits_at(const std::vector<RegisterMap::Word>& words, uint32_t offset) {
  const auto found = std::ranges::find(words, offset, &RegisterMap::Word::offset);
  return found == words.end() ? 0 : found->bits;
}

/// Negative numbers are in two's complement.
uint32_t word(double value) {
  return static_cast<uint32_t>(std::llround(std::clamp<double>(value, INT32_MIN, UINT32_MAX)));
}

/// A time that is not off never reads as 0.
uint32_t duration(double microseconds) { return word(std::ceil(microseconds)); }

}  // namespace

bool SimulatedNpu::interrupts() const {
  const uint32_t warned = thermal::kWarned | thermal::kInterrupts;
  return (registers_.status & status::kInterrupt) || registers_.monitor.interrupts() ||
         (registers_.thermal & warned) == warned;
}

/// The bits of a register that only hold what is written.
uint32_t SimulatedNpu::plain_bits(uint32_t offset) const {
  const auto among = [&](uint32_t first, uint32_t words) { return offset - first < 4 * words; };
  const bool is_common = among(reg::kQueueBase, 2) || offset == reg::kQueueConfig ||
                         offset == reg::kQueueSize || offset == reg::kRegionConfig ||
                         among(reg::kRegionBases, 2 * region::kBindable);
  return is_common ? UINT32_MAX : bits_at(map_.settings, offset);
}

bool SimulatedNpu::uses_port_1(std::optional<int> region) const {
  const uint32_t choice = (region ? registers_.plain[reg::kRegionConfig / 4] >> 2 * *region
                                  : registers_.plain[reg::kQueueConfig / 4]) &
                          3;
  if (map_.port_bit == 0) return choice >= 2;
  return registers_.plain[reg::kAttributes / 4 + choice] & map_.port_bit;
}

uint64_t SimulatedNpu::address_at(uint32_t offset) const {
  const uint64_t both =
      uint64_t{registers_.plain[offset / 4 + 1]} << 32 | registers_.plain[offset / 4];
  return both & ((uint64_t{1} << identity_.address_bits) - 1);
}

uint32_t SimulatedNpu::read(uint32_t offset) {
  if (offset % 4 != 0) return 0;
  if (is_firmwares(offset)) return read_firmware(offset);
  if (state_ == State::Resetting) return offset == reg::kStatus ? uint32_t{status::kResetting} : 0;
  if (plain_bits(offset) != 0) return registers_.plain[offset / 4];
  if (registers_.monitor.holds(offset)) return monitor().read(offset);
  switch (offset) {
    case reg::kId:
      return identity_.id;
    case reg::kConfig:
      return identity_.configuration;
    case reg::kStatus:
      return registers_.status | (is_busy() ? uint32_t{status::kRunning} : 0) |
             (registers_.monitor.interrupts() ? uint32_t{status::kPmuInterrupt} : 0);
    case reg::kCommand:
      return registers_.command;
    case reg::kReset:
    case reg::kProtection:
      return registers_.protection;
    case reg::kQueueRead:
      return is_busy() ? static_cast<uint32_t>(
                             run_.stream->offset_after(run_.stream->finished(progress())))
                       : registers_.queue_read;
    default:
      return bits_at(map_.constants, offset);
  }
}

uint32_t SimulatedNpu::read_firmware(uint32_t offset) const {
  const auto bit = [](bool is_set, uint32_t value) { return is_set ? value : 0; };
  const auto nanojoules = [&] {
    return static_cast<uint64_t>(
        std::fmod((joules_ + watts() * to_seconds(now_ - since_)) * 1e9, 0x1p63));
  };
  switch (offset) {
    case reg::kFirmwareVersion:
      return firmware_.version;
    case reg::kCapabilities:
      return bit(firmware_.watchdog_ms > 0, capability::kWatchdog) |
             bit(firmware_.bus_timeout_us > 0, capability::kBusTimeout) |
             bit(firmware_.gate_after_us > 0, capability::kPowerGating) | capability::kThermal;
    case reg::kWatchdogUs:
      return word(firmware_.watchdog_ms * 1e3);
    case reg::kBusTimeoutUs:
      return duration(firmware_.bus_timeout_us);
    case reg::kResetUs:
      return duration(firmware_.reset_us);
    case reg::kWakeUs:
      return duration(firmware_.wake_us);
    case reg::kDmaReset:
      return is_wedged_;
    case reg::kError:
      return registers_.error;
    case reg::kPower:
      return is_gated_;
    case reg::kClockKhz:
      return word(clock_hz() / 1e3);
    case reg::kMillivolts:
      return word(volts() * 1e3);
    case reg::kMillicelsius:
      return word(std::min(heat_.celsius(now_), 1e6) * 1e3);
    case reg::kThermal:
      return registers_.thermal | bit(is_warm_, thermal::kAboveWarning);
    case reg::kWarningMillicelsius:
      return word(firmware_.thermal.warning_celsius * 1e3);
    case reg::kBusShare:
      return 1000 * bus_parts_ / kBusParts;
    case reg::kNanojoules:
      return static_cast<uint32_t>(nanojoules());
    case reg::kNanojoules + 4:
      return static_cast<uint32_t>(nanojoules() >> 32);
    case reg::kLoadShare:
      return word(cost_.load_share * 1e6);
    case reg::kStoreShare:
      return word(cost_.store_share * 1e6);
    default:
      return 0;
  }
}

void SimulatedNpu::write(uint32_t offset, uint32_t value) {
  if (offset % 4 != 0) return;
  if (is_firmwares(offset)) {
    write_firmware(offset, value);
  } else if (state_ == State::Resetting) {
    return;
  } else if (plain_bits(offset) != 0) {
    registers_.plain[offset / 4] = value & plain_bits(offset);
    if ((offset == reg::kQueueBase || offset == reg::kQueueSize) && !is_busy()) {
      registers_.status &= ~status::kEndReached;
      registers_.queue_read = 0;
      run_ = {};
    }
  } else if (registers_.monitor.holds(offset)) {
    changing([&] { registers_.monitor.write(offset, value); });
  } else if (offset == reg::kCommand) {
    changing([&] { write_command(value); });
  } else if (offset == reg::kReset) {
    changing([&] { reset(value & kProtectionBits); });
  }
  advance_to(now_);
}

void SimulatedNpu::write_command(uint32_t value) {
  registers_.command = value & command::kGating;
  registers_.status &= ~(value & command::kClearHistory);
  if (value & command::kClearInterrupt) registers_.status &= ~status::kInterrupt;
  if (!is_busy()) idle_since_ = now_;
  const bool has_fault = (registers_.status & status::kFaults) || registers_.error;
  if (value & command::kStop) {
    if (state_ != State::Running || !execute()) return;
    registers_.status |= status::kInterrupt;
    become(State::Idle);
  } else if ((value & command::kRun) && !is_busy() && !has_fault &&
             !(registers_.status & status::kEndReached)) {
    start();
  } else if (!(value & command::kAllowPowerGating)) {
    power_up();
  }
}

void SimulatedNpu::write_firmware(uint32_t offset, uint32_t value) {
  if (offset == reg::kWatchdogFeed) {
    fed_ = now_;
  } else if (offset == reg::kDmaReset && (value & 1)) {
    is_wedged_ = false;
  } else if (offset == reg::kThermal) {
    registers_.thermal =
        (registers_.thermal & thermal::kWarned & ~value) | (value & thermal::kInterrupts);
  }
}

}  // namespace tg::sim
