#pragma once

#include <cstdint>
#include <string>
#include <vector>

// The table [firmware] of a target file, which targets/ethos-u55-128.toml describes. Every key has
// a default, and no default is a vendor's figure.
namespace tg {

class Section;

struct Thermal {
  double kelvin_per_watt = 60;
  double time_constant_ms = 2000;
  double warning_celsius = 85;
  double throttle_celsius = 95;  ///< The clock drops, and nothing says so.
  double release_celsius = 90;   ///< It comes back.
  double throttled_clock = 0.5;  ///< As a share of the target's.
  double volts = 0.8;
  double throttled_volts = 0.7;
  /// The prices of energy for a target that gives none.
  double assumed_mac_picojoules = 0.5;
  double assumed_byte_picojoules = 10;
  double assumed_idle_milliwatts = 2;
  double assumed_host_milliwatts = 30;
};

struct Firmware {
  uint32_t version = 0x010000;  ///< A byte each for major, minor and patch.
  double watchdog_ms = 2000;    ///< Each of these three is off at 0.
  double bus_timeout_us = 500;
  double gate_after_us = 1000;
  double wake_us = 20;
  double reset_us = 50;
  double gated_power = 0.02;  ///< As a share of the idle power.
  Thermal thermal;
};

/// `firmware`, with what the keys of `section` change.
Firmware read_firmware(Section section, Firmware firmware = {});

/// The paths of all its keys in a target file.
std::vector<std::string> firmware_keys();

/// Formats a version as "1.2.0".
std::string version_text(uint32_t version);

}  // namespace tg
