#pragma once

#include "devices/simulated/driver.hpp"
#include "devices/simulated/scenario.hpp"
#include "runtime/session.hpp"

namespace tg::runtime {

/// What one client of a scenario runs.
struct Actor {
  Offer model;
  /// At least one, each with the input types of one of the bundle's variants. They are taken in
  /// turn.
  std::vector<std::vector<Tensor>> samples;
  /// If set, it is told of each inference that is done, from one thread at a time. Outputs have
  /// room for the largest variant's.
  std::function<void(int64_t inference, size_t sample, std::span<const Bytes> outputs)> on_result;
};

struct ClientHistory {
  struct Entry {
    Inference inference;
    uint32_t shape = 0;  ///< An index into `shapes`.
    /// It is done, but its outputs are not what its plan gives when nothing disturbs it.
    bool is_wrong = false;
    /// It started after its period had ended.
    bool is_overdue = false;
  };

  std::vector<Entry> inferences;    ///< In the order of their starts.
  std::vector<std::string> shapes;  ///< The shapes of its samples, as --shape takes them.
  std::vector<Switch> switches;
  std::vector<PlanFacts> plans;
  /// Holds the names of the plans.
  std::shared_ptr<const void> names;
};

/// All simulated.
struct History {
  std::vector<ClientHistory> clients;  ///< As in the scenario.
  DriverCounts driver;
  Nanoseconds duration = 0;  ///< Until the last inference ended.
  double joules = 0;         ///< The NPU's.
  /// Clients without a count were stopped at Scenario::kMostInferences.
  bool is_cut_short = false;
};

/// Simulates a scenario on a board of `target`, which has an NPU, with an actor for each client.
/// Each lane of each client is a thread of this host, yet the same arguments give the same history.
History simulate(const Scenario& scenario, Target target, const std::vector<Actor>& actors,
                 int threads, Checks checks = Checks::Strict);

}  // namespace tg::runtime
