#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/simulated_time.hpp"
#include "devices/simulated/hardware/faults.hpp"
#include "target/firmware.hpp"
#include "tensorglass/sharing.hpp"

// What a scenario file says. docs/reference/scenarios.md describes each field.
namespace tg::runtime {

struct Scenario {
  static constexpr int64_t kMostInferences = 2'000'000;

  struct Client {
    std::string name = "main";
    std::string
        model;  ///< A path; empty for the file that the scenario is simulated with, as is `input`.
    std::string input;
    /// If not set, it runs for as long as any client that has a count.
    std::optional<int64_t> inferences;
    Nanoseconds start = 0;
    Nanoseconds period = 0;  ///< 0: each inference starts when a lane is free.
    std::optional<double> deadline_ms;
    int in_flight = 1;
    bool changes_shape = false;  ///< It takes each of its package's shapes in turn.
    tensorglass::Claim claim;
    std::optional<tensorglass::Policy> policy;
  };

  /// What changes at one time. A ramp is many of them.
  struct Change {
    Nanoseconds at = 0;
    std::optional<double> ambient_celsius;
    std::optional<double> battery_percent;
    std::optional<double> bus_traffic;
    std::optional<sim::Fault> fault;
    std::optional<std::array<double, sim::kFaultKinds>> fault_rates;
    std::optional<Firmware> firmware;
  };

  std::string description;
  uint64_t seed = 1;
  double ambient_celsius = 25;  ///< Also the device's own at the start.
  Firmware firmware;
  tensorglass::DriverOptions driver;
  bool falls_back = true;
  /// In simulated time, after which no inference starts.
  Nanoseconds duration = kNever;
  std::vector<Client> clients{{.inferences = 1000}};
  std::vector<Change> changes;  ///< In the order of their times.
};

/// `firmware` is the target's, which the file may change. Relative paths in it are taken from
/// `folder`.
Scenario parse_scenario(std::string_view text, const Firmware& firmware,
                        const std::string& folder = "");

/// Errors name the file.
Scenario load_scenario(const std::string& path, const Firmware& firmware);

}  // namespace tg::runtime
