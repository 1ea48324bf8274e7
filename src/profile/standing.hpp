#pragma once

#include "profile/profile.hpp"
#include "tensorglass/results.hpp"

namespace tg::profile {

using tensorglass::Standing;

/// Names a row by its target and its settings.
std::string label(const Standing& row);

/// `source` is the graph that the profile's package was compiled from.
Standing standing_of(const Profile& profile, const Graph& source);
Standing standing_of(const vendors::Forecast& forecast);

}  // namespace tg::profile
