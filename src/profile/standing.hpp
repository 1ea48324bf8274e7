#pragma once

#include "profile/profile.hpp"

namespace tg::profile {

/// How a model does on one target. What the target's file does not allow to say is absent.
struct Standing {
  std::string target;
  std::vector<std::string> settings;
  std::string failure;  ///< Why there are no figures, unless empty.
  bool is_simulated = false;
  double coverage = 0;  ///< The share of the MACs that is on the NPU.
  int64_t cpu_layers = 0;
  int64_t partitions = 0;
  quant::Fidelity fidelity;
  std::optional<quant::QuantisationSummary::Score> score;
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

/// `source` is the graph that the profile's package was compiled from.
Standing standing_of(const Profile& profile, const Graph& source);
Standing standing_of(const vendors::Forecast& forecast);

}  // namespace tg::profile
