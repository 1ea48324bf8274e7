#pragma once

#include "api/options/stage_options.hpp"
#include "base/fork.hpp"
#include "devices/simulated/board.hpp"
#include "tensorglass/session.hpp"

struct tensorglass::Device::State {
  std::string target;  ///< The target as the user named it.
  std::vector<std::string> settings;
  std::shared_ptr<tg::runtime::Board> board;
  std::mutex mutex;
  tg::Target updated;  ///< The target with the firmware that the device has now.
  std::shared_ptr<tg::ForkGuard> forks = std::make_shared<tg::ForkGuard>();

  /// Runs `body` on the device while nothing else uses it.
  template <class Body>
  auto with_device(const Body& body) const {
    const tg::ForkGuard::Use use(*forks);
    return board->with_hardware([&](auto& hardware) { return body(hardware.device); });
  }
};

namespace tg::api {

/// Refuses, as bad input, a target without an NPU that we simulate.
void require_device(const Target& target);

/// These functions refuse wrong values as bad input.
sim::Fault fault_named(const std::string& name);
double checked_ambient(double celsius);
double checked_traffic(double share);

}  // namespace tg::api
