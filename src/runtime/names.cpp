// The words for what sessions report.
#include <fmt/core.h>

#include <cmath>

#include "base/text.hpp"
#include "tensorglass/inference.hpp"
#include "tensorglass/sharing.hpp"

namespace tensorglass {
namespace {

std::string cause(const Switch& change) {
  using enum Switch::Reason;
  switch (change.reason) {
    case Latency:
      return fmt::format("it would take an estimated {:.3g} ms, and the budget is {:.3g}",
                         change.reading, change.level);
    case NpuHot:
    case HostHot:
      return fmt::format("the {} is at {:.1f} C, and hot from {:.1f}",
                         change.reason == NpuHot ? "NPU" : "host", change.reading, change.level);
    case Battery:
      return fmt::format("the battery is at {:.0f}%, and low from {:.0f}%", change.reading,
                         change.level);
    case NpuBusy:
      return fmt::format("others take {:.0f}% of the NPU, which is busy from {:.0f}%",
                         100 * change.reading, 100 * change.level);
    case NpuFailing:
      return fmt::format("the NPU has failed {:.0f} inferences in a row", change.reading);
    default:
      return "what spoke against that plan has passed";
  }
}

std::string effect(const Switch& change) {
  if (change.keeps_results) return "results stay the same, bit for bit";
  if (!change.from_sqnr_db || !change.to_sqnr_db)
    return "results change, by an amount that was not measured: compile with samples";
  const auto text = [](double sqnr) {
    return std::isinf(sqnr) && sqnr > 0 ? std::string("exact") : fmt::format("{:.1f} dB", sqnr);
  };
  return fmt::format("against the source model, results go from {} to {} (measured when compiled)",
                     text(*change.from_sqnr_db), text(*change.to_sqnr_db));
}

}  // namespace

const char* name(Outcome outcome) {
  static constexpr const char* kNames[] = {"done", "failed", "late", "cancelled"};
  return kNames[static_cast<size_t>(outcome)];
}

const char* name(DeviceError error) {
  static constexpr const char* kNames[] = {"none",    "bus_error",      "bus_timeout", "watchdog",
                                           "timeout", "command",        "weights",     "ecc",
                                           "reset",   "lost_interrupt", "incompatible"};
  return kNames[static_cast<size_t>(error)];
}

const char* name(Switch::Reason reason) {
  static constexpr const char* kNames[] = {"normal",  "latency",  "npu_hot",    "host_hot",
                                           "battery", "npu_busy", "npu_failing"};
  return kNames[static_cast<size_t>(reason)];
}

std::string describe(const Switch& change) {
  return fmt::format("inference {} changes from plan {} to {}: {}; {}", change.inference,
                     tg::quote(change.from), tg::quote(change.to), cause(change), effect(change));
}

}  // namespace tensorglass
