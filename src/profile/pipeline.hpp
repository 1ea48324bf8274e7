#pragma once

#include "profile/profile.hpp"

namespace tg::profile {

/// Gives the cycles between two results, if the calls can work on successive inputs at once: each
/// is on one core, and no two cores touch the same SRAM. All stages are then simulated side by
/// side.
std::optional<double> pipeline_interval(const Profile& profile);

}  // namespace tg::profile
