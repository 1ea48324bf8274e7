#include "target/firmware.hpp"

#include <charconv>

#include "base/error.hpp"
#include "target/section.hpp"

namespace tg {
namespace {

template <class Table>
struct Key {
  const char* name;
  double Table::* field;
  double least;
  double most;
};

constexpr Key<Firmware> kKeys[] = {{"watchdog_ms", &Firmware::watchdog_ms, 0, 1e6},
                                   {"bus_timeout_us", &Firmware::bus_timeout_us, 0, 1e7},
                                   {"gate_after_us", &Firmware::gate_after_us, 0, 1e9},
                                   {"wake_us", &Firmware::wake_us, 0, 1e6},
                                   {"reset_us", &Firmware::reset_us, 0, 1e6},
                                   {"gated_power", &Firmware::gated_power, 0, 1}};

constexpr Key<Thermal> kThermalKeys[] = {
    {"kelvin_per_watt", &Thermal::kelvin_per_watt, 0, 1e4},
    {"time_constant_ms", &Thermal::time_constant_ms, 1, 1e7},
    {"warning_celsius", &Thermal::warning_celsius, 0, 200},
    {"throttle_celsius", &Thermal::throttle_celsius, 0, 200},
    {"release_celsius", &Thermal::release_celsius, 0, 200},
    {"throttled_clock", &Thermal::throttled_clock, 0.01, 1},
    {"volts", &Thermal::volts, 0.1, 5},
    {"throttled_volts", &Thermal::throttled_volts, 0.1, 5},
    {"assumed_mac_picojoules", &Thermal::assumed_mac_picojoules, 0, 1e3},
    {"assumed_byte_picojoules", &Thermal::assumed_byte_picojoules, 0, 1e4},
    {"assumed_idle_milliwatts", &Thermal::assumed_idle_milliwatts, 0, 1e6},
    {"assumed_host_milliwatts", &Thermal::assumed_host_milliwatts, 0, 1e6}};

template <class Table, size_t N>
void read_keys(Section& section, const Key<Table> (&keys)[N], Table& table) {
  for (const auto& [name, field, least, most] : keys) {
    if (section.has(name)) table.*field = section.number(name, least, most);
  }
}

uint32_t read_version(Section& section) {
  const std::string text = section.text("version") + '.';
  const char* at = text.data();
  const char* const end = at + text.size();
  uint32_t version = 0;
  for (int part = 0; part < 3; ++part) {
    uint8_t number = 0;
    const auto [next, error] = std::from_chars(at, end, number);
    if (error != std::errc() || *next != '.' || (next + 1 == end) != (part == 2))
      section.reject("version", "must be three numbers up to 255, such as \"1.2.0\"");
    version = version << 8 | number;
    at = next + 1;
  }
  return version;
}

void read_thermal(Section section, Thermal& thermal) {
  const double gap = thermal.throttle_celsius - thermal.release_celsius;
  read_keys(section, kThermalKeys, thermal);
  if (!section.has("release_celsius")) thermal.release_celsius = thermal.throttle_celsius - gap;
  // Or the clock would flap without end.
  if (thermal.release_celsius > thermal.throttle_celsius - 0.099)
    section.reject("release_celsius", "must be at least 0.1 below 'throttle_celsius'");
  section.finish();
}

}  // namespace

Firmware read_firmware(Section section, Firmware firmware) {
  constexpr double kLeastWatchdogMs = 0.01;
  if (section.has("version")) firmware.version = read_version(section);
  read_keys(section, kKeys, firmware);
  if (firmware.watchdog_ms > 0 && firmware.watchdog_ms < kLeastWatchdogMs)
    section.reject("watchdog_ms", fmt::format("must be 0, or at least {}", kLeastWatchdogMs));
  if (section.has("thermal")) read_thermal(section.section("thermal"), firmware.thermal);
  section.finish();
  return firmware;
}

std::vector<std::string> firmware_keys() {
  std::vector<std::string> paths{"firmware", "firmware.version", "firmware.thermal"};
  for (const auto& key : kKeys) paths.push_back(fmt::format("firmware.{}", key.name));
  for (const auto& key : kThermalKeys)
    paths.push_back(fmt::format("firmware.thermal.{}", key.name));
  return paths;
}

std::string version_text(uint32_t version) {
  return fmt::format("{}.{}.{}", version >> 16 & 0xFF, version >> 8 & 0xFF, version & 0xFF);
}

}  // namespace tg
