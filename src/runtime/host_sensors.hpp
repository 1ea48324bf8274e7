#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "runtime/accelerator.hpp"

namespace tg::runtime {

/// The host's own temperature and battery, from Linux's sysfs where it has them. The files are
/// found once, so that reading allocates nothing. It is for one thread at a time.
class HostSensors {
 public:
  /// The sensors are read again once `period` has passed.
  explicit HostSensors(const std::string& sysfs = "/sys",
                       std::chrono::milliseconds period = std::chrono::seconds(1));

  /// Sets the hottest thermal zone, and the emptiest battery that is being drained.
  void read(Conditions& conditions);

 private:
  struct Battery {
    std::string capacity;
    std::string status;
  };

  std::vector<std::string> zones_;
  std::vector<Battery> batteries_;
  std::chrono::milliseconds period_;
  std::optional<std::chrono::steady_clock::time_point> read_at_;
  std::optional<double> celsius_;
  std::optional<double> percent_;
};

}  // namespace tg::runtime
