#pragma once

#include "profile/profile.hpp"

namespace tg::report::profile {

/// Of one inference, in millijoules. It is an estimate: simulated counts at the target's prices.
struct Energy {
  double macs = 0;
  double memories = 0;
  double idle = 0;  ///< What the cores draw whatever they do.
  double host = 0;

  double total() const { return macs + memories + idle + host; }
};

/// Nothing if the target gives no prices.
std::optional<Energy> energy_of(const Profile& profile);

/// What the host takes in so many of the target's cycles.
double host_millijoules(const Target& target, double cycles);

}  // namespace tg::report::profile
