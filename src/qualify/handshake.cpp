// Tests of the device's registers, each on a new device.
#include <algorithm>

#include "base/error.hpp"
#include "qualify/probe.hpp"
#include "qualify/qualify.hpp"

namespace tg::qualify {
namespace {

namespace reg = sim::reg;
namespace status = sim::status;
using sim::Fault;

constexpr const char* kRecompile = "compile the model for this target";
constexpr const char* kDeviceDefect =
    "the device model does not do as its manual says; please report this";

bool has_ended_well(uint32_t state) {
  return (state & (status::kEndReached | status::kRunning | status::kFaults)) ==
         status::kEndReached;
}

Check identity(Probe& probe, const Criteria&) {
  const uint32_t id = probe.read(reg::kId);
  const uint32_t needed = probe.payload.architecture;
  const auto major = [](uint32_t word) { return word >> 28; };
  const auto minor = [](uint32_t word) { return word >> 20 & 0xFF; };
  return Check::of("identity", major(id) == major(needed) && minor(id) >= minor(needed),
                   fmt::format("the stream needs architecture {}.{}, and the device has {}.{}",
                               major(needed), minor(needed), major(id), minor(id)),
                   kRecompile);
}

Check configuration(Probe& probe, const Criteria&) {
  const uint32_t found = probe.read(reg::kConfig);
  return Check::of("configuration", found == probe.payload.configuration,
                   fmt::format("the stream is for CONFIG {:#010x}, and the device has {:#010x}",
                               probe.payload.configuration, found),
                   kRecompile);
}

Check firmware_version(Probe& probe, const Criteria&) {
  const uint32_t version = probe.read(reg::kFirmwareVersion);
  return Check::of("firmware_version", version >> 16 == runtime::Driver::kFirmwareMajor,
                   fmt::format("the firmware is {}, and the driver takes {}.x",
                               version_text(version), runtime::Driver::kFirmwareMajor),
                   "use firmware of that major version (firmware.version in the target)");
}

Check reset(Probe& probe, const Criteria&) {
  probe.point_at_stream();
  const bool holds_size = probe.read(reg::kQueueSize, "written") == probe.payload.commands.size();
  const bool has_ended = probe.reset();
  const bool is_clear = probe.read(reg::kStatus, "after the reset") == 0 &&
                        probe.read(reg::kQueueSize, "after the reset") == 0;
  return Check::of(
      "reset", holds_size && has_ended && is_clear,
      fmt::format("registers keep what is written, and a reset clears them in {:.3f} ms",
                  to_ms(probe.device.now())),
      kDeviceDefect);
}

Check completion(Probe& probe, const Criteria&) {
  probe.start();
  const bool has_run = probe.read(reg::kStatus, "started") & status::kRunning;
  const Nanoseconds time = probe.finish(true);
  const bool has_ended =
      has_ended_well(probe.read(reg::kStatus, "stopped")) && probe.device.interrupts();
  const bool has_read_all = probe.read(reg::kQueueRead, "stopped") == probe.payload.commands.size();
  probe.write(reg::kCommand, sim::command::kClearInterrupt);
  const bool is_quiet = !(probe.read(reg::kStatus, "interrupt cleared") & status::kInterrupt);
  const bool passes = has_run && has_ended && has_read_all && is_quiet;
  return Check::of(
      "completion", passes,
      fmt::format("the longest stream {} after {:.3f} ms",
                  passes ? "reaches its end and interrupts" : "has not ended well", to_ms(time)),
      "STATUS and ERROR below give the cause; `tensorglass run` names the instruction");
}

Check cycle_counter(Probe& probe, const Criteria&) {
  constexpr uint32_t kCycleCounter = 1U << 31;
  const uint32_t monitor = probe.device.register_map().monitor_offset;
  probe.write(monitor + reg::kPmuEnableSet, kCycleCounter);
  probe.write(monitor + reg::kPmuControl, 1);
  probe.start();
  probe.finish(true);
  const double counted = probe.read(monitor + reg::kPmuCycles, "stopped") +
                         0x1p32 * probe.device.read(monitor + reg::kPmuCycles + 4);
  return Check::of(
      "cycle_counter", std::abs(counted - probe.cycles) <= 0.01 * probe.cycles + 4,
      fmt::format("the monitor counts {:.0f} cycles for a stream that the profile gives {:.0f}",
                  counted, probe.cycles),
      "the stream did not run as planned; see the test of its completion");
}

Check watchdog_margin(Probe& probe, const Criteria& limits) {
  const double period_ms = probe.read(reg::kWatchdogUs) / 1e3;
  if (!(probe.read(reg::kCapabilities) & sim::capability::kWatchdog))
    return Check::skipped("watchdog_margin", "the firmware has no watchdog",
                          "set firmware.watchdog_ms");
  probe.start();
  probe.finish(false);
  const bool has_fired = probe.read(reg::kError, "stopped, never fed") & sim::error::kWatchdog;
  const double slowest_ms = 1e3 * probe.cycles / probe.device.target().clock_hz() /
                            probe.device.firmware().thermal.throttled_clock;
  return Check::of(
      "watchdog_margin",
      period_ms >= limits.min_watchdog_margin * slowest_ms &&
          (!has_fired || limits.min_watchdog_margin < 1),
      fmt::format("the watchdog's {} ms are {:.2f} times the longest stream at the throttled "
                  "clock{}; the limit is {} times",
                  period_ms, period_ms / slowest_ms,
                  has_fired ? ", and it fires unless it is fed" : "", limits.min_watchdog_margin),
      fmt::format("set firmware.watchdog_ms to at least {:.3f}, or split the stream with --on-cpu "
                  "for a middle layer",
                  limits.min_watchdog_margin * slowest_ms + 5e-4));
}

Check watchdog(Probe& probe, const Criteria&) {
  probe.device.faults().inject(Fault::Hang);
  probe.start();
  const Nanoseconds time = probe.finish(false);
  const bool has_fired = probe.read(reg::kError, "hung") & sim::error::kWatchdog;
  const bool passes = !(probe.read(reg::kStatus, "hung") & status::kRunning) && has_fired &&
                      probe.device.interrupts();
  return Check::of("watchdog", passes,
                   fmt::format("a hung stream is {} after {:.3f} ms",
                               passes ? "halted with an interrupt" : "still running", to_ms(time)),
                   "set firmware.watchdog_ms above 0");
}

Check bus_timeout(Probe& probe, const Criteria&) {
  probe.read(reg::kBusTimeoutUs);
  probe.device.faults().inject(Fault::BusStall);
  probe.start();
  probe.finish(true);
  const bool is_flagged = probe.read(reg::kError, "bus stalled") & sim::error::kBusTimeout;
  probe.read(reg::kDmaReset, "bus stalled");
  probe.write(reg::kDmaReset, 1);
  probe.reset();
  probe.start();
  probe.finish(true);
  const bool passes =
      has_ended_well(probe.read(reg::kStatus, "run again after both resets")) && is_flagged;
  return Check::of("bus_timeout", passes,
                   passes ? "a transaction without an answer is aborted, and the stream runs again "
                            "after a DMA reset"
                          : "a transaction without an answer is not aborted",
                   "set firmware.bus_timeout_us above 0");
}

Check error_status(Probe& probe, const Criteria&) {
  constexpr uint32_t kUnmapped = 16;
  probe.point_at_stream();
  probe.write(reg::kQueueBase, kUnmapped);
  probe.write(reg::kCommand, sim::command::kRun);
  const bool is_flagged = probe.read(reg::kStatus, "commands at no memory") & status::kBusAbort;
  probe.start();
  const bool stays = (probe.read(reg::kStatus, "started again") &
                      (status::kBusAbort | status::kRunning)) == status::kBusAbort;
  probe.reset();
  return Check::of("error_status",
                   probe.read(reg::kStatus, "after a reset") == 0 && is_flagged && stays,
                   "a bus abort is flagged, and nothing starts until a reset", kDeviceDefect);
}

Check corruption(Probe& probe, const Criteria&) {
  const uint32_t weights_flag = sim::weight_fault_flag(probe.device.register_map());
  bool passes = true;
  for (const auto& [fault, flag] : {std::pair<Fault, uint32_t>(Fault::Command, status::kParseError),
                                    {Fault::Weights, weights_flag},
                                    {Fault::Ecc, status::kEccFault}}) {
    probe.device.faults().inject(fault);
    probe.start();
    probe.finish(true);
    passes &= (probe.read(reg::kStatus,
                          fmt::format("fault '{}'", sim::kFaultNames[static_cast<int>(fault)])) &
               flag) != 0;
    probe.reset();
  }
  return Check::of("corruption", passes,
                   "bad commands, bad weights and an ECC fault each set their flag", kDeviceDefect);
}

Nanoseconds settling_time(const Probe& probe) {
  return from_ms(20 * probe.device.firmware().thermal.time_constant_ms + 10);
}

/// Heats the device until its clock drops, and returns whether it has.
bool overheat(Probe& probe) {
  const Thermal& thermal = probe.device.firmware().thermal;
  const uint32_t nominal = probe.read(reg::kClockKhz, "cool");
  probe.device.set_ambient(std::max(thermal.throttle_celsius, thermal.warning_celsius) + 10);
  return probe.wait_until([&] { return probe.device.read(reg::kClockKhz) < nominal; },
                          settling_time(probe));
}

Check thermal_warning(Probe& probe, const Criteria& limits) {
  probe.write(reg::kThermal, sim::thermal::kInterrupts);
  const double warning = probe.read(reg::kWarningMillicelsius) / 1e3;
  const bool has_dropped = overheat(probe);
  const double celsius = probe.read(reg::kMillicelsius, "hot") / 1e3;
  const bool has_warned =
      (probe.read(reg::kThermal, "hot") & sim::thermal::kWarned) && probe.device.interrupts();
  probe.read(reg::kClockKhz, "hot");
  return Check::of(
      "thermal_warning",
      has_warned && (!has_dropped || celsius - warning >= limits.min_thermal_margin_celsius - 1e-3),
      fmt::format("the warning is at {:.1f} C, and the clock {}{}; the limit is {} C between them",
                  warning, has_dropped ? fmt::format("drops at {:.1f} C", celsius) : "never drops",
                  has_warned ? "" : " before any warning", limits.min_thermal_margin_celsius),
      fmt::format(
          "set firmware.thermal.warning_celsius to at most {:.1f}, so that a policy can act first",
          celsius - limits.min_thermal_margin_celsius));
}

Check thermal_recovery(Probe& probe, const Criteria&) {
  const uint32_t nominal = probe.device.read(reg::kClockKhz);
  overheat(probe);
  probe.read(reg::kMillivolts, "hot");
  probe.device.set_ambient(sim::SimulatedNpu::kRoomCelsius);
  const Nanoseconds start = probe.device.now();
  const double full = std::round(probe.device.target().clock_hz() / 1e3);
  const bool is_back = probe.wait_until(
      [&] { return probe.device.read(reg::kClockKhz) >= std::max<double>(nominal, full); },
      settling_time(probe));
  for (const uint32_t offset : {reg::kMillicelsius, reg::kClockKhz, reg::kMillivolts})
    probe.read(offset, "cooled");
  return Check::of(
      "thermal_recovery", is_back,
      fmt::format("in air of 25 C the full clock is {} after {:.0f} ms",
                  is_back ? "back" : "not back", to_ms(probe.device.now() - start)),
      "raise firmware.thermal.release_celsius, or cool the chip better (kelvin_per_watt)");
}

Check power_gating(Probe& probe, const Criteria&) {
  if (!(probe.read(reg::kCapabilities) & sim::capability::kPowerGating))
    return Check::skipped("power_gating", "the firmware never gates power",
                          "set firmware.gate_after_us");
  probe.device.advance_to(from_us(probe.device.firmware().gate_after_us + 1));
  const bool is_gated = probe.read(reg::kPower, "idle");
  probe.start();
  const Nanoseconds time = probe.finish(true);
  return Check::of(
      "power_gating",
      has_ended_well(probe.read(reg::kStatus, "stopped")) && !probe.read(reg::kPower, "stopped") &&
          is_gated,
      fmt::format("an idle NPU is gated, and then wakes and runs the stream in {:.3f} ms",
                  to_ms(time)),
      "see the test of the stream's completion");
}

}  // namespace

Handshake check_handshake(const Profile& profile, ThreadPool& pool, const Criteria& limits) {
  const profile::Call& longest = *std::ranges::max_element(
      profile.calls, {}, [](const profile::Call& call) { return call.timeline.cycles; });
  Handshake result;
  for (const auto test : {identity, configuration, firmware_version, reset, completion,
                          cycle_counter, watchdog_margin, watchdog, bus_timeout, error_status,
                          corruption, thermal_warning, thermal_recovery, power_gating}) {
    Probe probe(profile, longest, pool);
    result.checks.push_back(test(probe, limits));
    result.readings.push_back(std::move(probe.readings));
  }
  return result;
}

}  // namespace tg::qualify
