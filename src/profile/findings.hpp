#pragma once

#include "profile/profile.hpp"
#include "tensorglass/results.hpp"

namespace tg::profile {

using tensorglass::Finding;
using tensorglass::SpeedRemedy;

/// Gives the costliest finding first. None has remedies yet: see try_remedies().
/// docs/reference/profile.md says when each one is made.
std::vector<Finding> find_findings(const Profile& profile);

/// Gives a sentence that says what was tried, and what it gained.
std::string remedy_text(const SpeedRemedy& remedy);

}  // namespace tg::profile
