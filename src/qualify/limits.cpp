#include "qualify/limits.hpp"

#include <functional>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "devices/simulated/scenario.hpp"
#include "target/section.hpp"

namespace tg::qualify {
namespace {

constexpr int64_t kLimitsFormat = 1;
constexpr int64_t kMostBytes = 1 << 16;
constexpr double kLongestMs = 24 * 3600e3;

Criteria parse_criteria(std::string_view text) {
  const toml::table table = parse_versioned(text, "file of limits", kLimitsFormat, kMostBytes);
  Section top(table, "");
  top.has("format");
  Criteria limits;
  const auto read = [&](const char* name, const std::function<void(Section&)>& keys) {
    if (!top.has(name)) return;
    Section section = top.section(name);
    keys(section);
    section.finish();
  };
  read("tensors", [&](Section& keys) {
    keys.take_number("max_sram_percent", limits.max_sram_percent, 1, 100);
    keys.take_number("max_bank_conflict_percent", limits.max_bank_conflict_percent, 0, 100);
  });
  read("mapping", [&](Section& keys) {
    keys.take_integer("samples", limits.samples, 1, 100'000);
    keys.take_number("min_sqnr_db", limits.min_sqnr_db, -200, 200);
    keys.take_number("min_source_sqnr_db", limits.min_source_sqnr_db, -200, 200);
    keys.take_integer("max_cpu_layers", limits.max_cpu_layers, 0, INT32_MAX);
  });
  read("dma", [&](Section& keys) {
    keys.take_number("max_peak_percent", limits.max_peak_percent, 1, 100);
    keys.take_number("window_ms", limits.window_ms, 1e-4, kLongestMs);
    keys.take_number("max_gap_ms", limits.max_gap_ms, 0, kLongestMs);
  });
  read("handshake", [&](Section& keys) {
    keys.take_number("min_watchdog_margin", limits.min_watchdog_margin, 0, 1e6);
    keys.take_number("min_thermal_margin_celsius", limits.min_thermal_margin_celsius, 0, 200);
  });
  read("timing", [&](Section& keys) {
    keys.take_number("sla_ms", limits.sla_ms, 1e-6, kLongestMs);
    keys.take_number("max_jitter_percent", limits.max_timing_jitter_percent, 0, 1e6);
  });
  read("stress", [&](Section& keys) {
    keys.take_integer("inferences", limits.inferences, 1, runtime::Scenario::kMostInferences / 2);
    keys.take_number("max_accuracy_drop", limits.max_accuracy_drop, 0, 100);
    keys.take_number("max_jitter_percent", limits.max_stress_jitter_percent, 0, 1e6);
    keys.take_integer("max_errors", limits.max_errors, 0, INT32_MAX);
  });
  top.finish();
  return limits;
}

}  // namespace

Criteria load_criteria(const std::string& path) {
  const Bytes text = read_file(path);
  return in_context([&] { return printable(path); }, [&] { return parse_criteria(as_text(text)); });
}

}  // namespace tg::qualify
