#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "target/target.hpp"

namespace tg::qualify {

/// What a limits file says. docs/guides/qualify.md describes each.
struct Criteria {
  double max_sram_percent = kSharedSramPercent;
  double max_bank_conflict_percent = 0;

  int64_t samples = 8;
  double min_sqnr_db = 40;
  double min_source_sqnr_db = 15;
  std::optional<int64_t> max_cpu_layers;

  double max_peak_percent = 95;
  double window_ms = 1;
  double max_gap_ms = 10;

  double min_watchdog_margin = 2;
  double min_thermal_margin_celsius = 2;

  std::optional<double> sla_ms;
  double max_timing_jitter_percent = 5;

  int64_t inferences = 1000;
  double max_accuracy_drop = 0.1;
  double max_stress_jitter_percent = 3;
  int64_t max_errors = 0;
};

/// Reads a file of limits. Errors name the file.
Criteria load_criteria(const std::string& path);

}  // namespace tg::qualify
