#pragma once

#include <cstdint>
#include <optional>
#include <string>

#pragma GCC visibility push(default)

// How sessions share a simulated NPU, and when they leave it. docs/reference/sessions.md has the
// rules. Later releases add fields at the end.
namespace tensorglass {

/// Each safeguard can be turned off, to see what it guards against.
struct DriverOptions {
  int retries = 2;
  /// A job gains one level of priority each time that it has waited this long. At 0 it gains none,
  /// and may starve.
  double aging_ms = 10;
  /// Read the watchdog's period before each job, and not just once.
  bool follows_watchdog = true;
  /// Time jobs by the present clock and share of the bus, and not by the nominal ones.
  bool follows_clock = true;
  /// Free a DMA that waits for ever, and retry.
  bool recovers = true;
  /// Keep each client's tensors from the others.
  bool isolates = true;
};

/// A session's priority and reservation, by which the driver schedules its jobs.
struct Claim {
  static constexpr int kHighestPriority = 15;

  int priority = 0;  ///< Jobs of a higher priority run first.
  /// While the session has had less than this share of the NPU's time, its jobs go before all
  /// others.
  double reserved_share = 0;
};

/// When a session changes plans. Each threshold has hysteresis: the state that it starts ends only
/// once the reading is back past the margin.
struct Policy {
  /// The plan that runs under normal conditions. If it is empty, that is the main plan.
  std::string preferred;
  std::optional<double> latency_budget_ms;
  double latency_margin = 0.1;  ///< The margin is a share of the budget.
  /// The default is the firmware's warning level.
  std::optional<double> hot_celsius;
  double host_hot_celsius = 90;
  double celsius_margin = 5;
  double low_battery_percent = 15;
  double battery_margin = 5;
  /// The share of the NPU's recent time that went to other sessions.
  double busy_share = 0.7;
  double busy_margin = 0.2;
  /// The fewest inferences between two switches.
  int64_t dwell = 8;
};

/// A change of plans.
struct Switch {
  enum class Reason : uint8_t { Normal, Latency, NpuHot, HostHot, Battery, NpuBusy, NpuFailing };

  int64_t inference = 0;  ///< The first inference on the new plan, counted from 0.
  double at_ms = 0;       ///< The time on the session's clock.
  const char* from = "";  ///< Both texts live as long as the session.
  const char* to = "";
  Reason reason = Reason::Normal;
  /// The reading and the threshold that it crossed, in the unit of the policy's field.
  double reading = 0;
  double level = 0;
  bool keeps_results = true;  ///< Both plans give the same results, bit for bit.
  /// The SQNR of each plan against the source model, if that was measured when it was compiled.
  std::optional<double> from_sqnr_db;
  std::optional<double> to_sqnr_db;
};

/// Gives a name such as "npu_hot".
const char* name(Switch::Reason reason);

/// A sentence with the reason, and the effect on accuracy.
std::string describe(const Switch& change);

}  // namespace tensorglass

#pragma GCC visibility pop
