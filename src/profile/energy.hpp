#pragma once

#include "profile/profile.hpp"

namespace tg::profile {

/// The millijoules of one inference, estimated from simulated counts and the target's energy
/// figures.
struct Energy {
  double macs = 0;
  double memories = 0;
  double idle = 0;  ///< What the cores draw whatever they do.
  double host = 0;

  double total() const { return macs + memories + idle + host; }
};

/// Gives nothing if the target has no energy figures.
std::optional<Energy> energy_of(const Profile& profile);

/// Gives the host's energy in so many of the target's cycles.
double host_millijoules(const Target& target, double cycles);

}  // namespace tg::profile
