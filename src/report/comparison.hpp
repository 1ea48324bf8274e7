#pragma once

#include "backends/vendor/forecast.hpp"
#include "profile/profile.hpp"
#include "report/quantisation.hpp"

// One model on several targets. docs/reference/results.md lists the JSON fields.
namespace tg::report {

/// How a model does on one target. What the target's file does not allow to say is absent.
struct Standing {
  std::string target;
  std::vector<std::string> settings;
  std::string failure;  ///< Why there are no figures, unless empty.
  bool is_simulated = false;
  double coverage = 0;  ///< The share of the MACs that is on the NPU.
  int64_t cpu_layers = 0;
  int64_t partitions = 0;
  Fidelity fidelity;
  std::optional<QuantisationSummary::Score> score;
  std::optional<double> milliseconds;
  std::optional<double> per_second;
  std::optional<double> external_bytes;
  std::optional<double> millijoules;
  std::optional<double> utilisation;
  std::string bound;
  /// The same layers, in the same types, all on the target's own CPU.
  std::optional<double> cpu_milliseconds;
  std::optional<double> cpu_millijoules;
};

/// The target, with its settings.
std::string label(const Standing& row);

/// `source` is the graph that the profile's package was compiled from.
Standing standing_of(const profile::Profile& profile, const Graph& source);
Standing standing_of(const vendors::Forecast& forecast);

Json json_of(const std::string& file, const std::vector<Standing>& rows);
tensorglass::Report comparison_report(const std::string& file, const std::vector<Standing>& rows);

}  // namespace tg::report
