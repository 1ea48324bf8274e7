#pragma once

#include "profile/profile.hpp"

namespace tg::report::profile {

struct Finding {
  std::string_view id;
  double cycles = 0;  ///< That are at stake. Findings overlap, so these do not add up.
  std::string what;
  std::string_view advice;
  std::vector<int> layers;  ///< The few that it costs most, as indices into Profile::layers.
};

/// The costliest first. docs/reference/profile.md says when each one is made.
std::vector<Finding> find_findings(const Profile& profile);

}  // namespace tg::report::profile
