#pragma once

#include "profile/profile.hpp"

namespace tg::profile {

/// A change that has been tried.
struct Remedy {
  std::string action;  ///< The subject of a sentence, with options in backquotes.
  double gain = 0;     ///< The share of the simulated cycles that the change saved.
};

struct Finding {
  std::string_view id;
  double cycles = 0;  ///< What the cause costs. Findings may overlap, so their costs do not add up.
  std::string what;
  std::string_view advice;  ///< Changes to the model or the chip, which cannot be tried here.
  std::vector<int> layers;  ///< The few that it costs most, as indices into Profile::layers.
  /// The finding only sums up others, which name the causes. Lists for people leave it out.
  bool is_symptom = false;
  std::vector<Remedy> remedies;
};

/// Gives the costliest finding first. None has remedies yet: see try_remedies().
/// docs/reference/profile.md says when each one is made.
std::vector<Finding> find_findings(const Profile& profile);

}  // namespace tg::profile
