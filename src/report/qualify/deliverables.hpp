#pragma once

#include "devices/simulated/simulate.hpp"
#include "report/qualify/contract.hpp"
#include "report/qualify/deliverable.hpp"
#include "report/qualify/limits.hpp"
#include "report/qualify/numerics.hpp"

// One function for each of the six. Profiles are of a package with at least one NPU call.
namespace tg::report::qualify {

/// The memory that the board has, as far as that is known.
struct Sizes {
  std::optional<int64_t> sram_bytes;
  std::optional<int64_t> arena_bytes;  ///< For the planned tensors alone.
  std::optional<int64_t> flash_bytes;
  int64_t stored_bytes = 0;  ///< What the model takes of the last.
};

/// `saved` is an earlier contract.
Deliverable tensors(const Subject& subject, const profile::Profile& profile, const Sizes& sizes,
                    const std::optional<Contract>& saved, const Criteria& limits);

/// What the layers of a package are held against.
struct Origin {
  /// The model as its file has it, and as it was given to the compiler. Both may be missing.
  const Graph* source = nullptr;
  const Graph* reference = nullptr;
  /// Why the decoded programs fail the strict checks, unless empty.
  std::string refusal;
  /// If the board's CPU runs a file: why it cannot run some of its layers.
  std::optional<std::vector<std::string>> host_obstacles;
  std::optional<Numerics> numerics;
  /// Of the reference against the float model, if that has been measured.
  std::optional<double> source_sqnr_db;
};
Deliverable mapping(const Subject& subject, const profile::Profile& profile, const Origin& origin,
                    const Criteria& limits);

Deliverable dma(const Subject& subject, const profile::Profile& profile, const Criteria& limits);

Deliverable handshake(const Subject& subject, const profile::Profile& profile, ThreadPool& pool,
                      const Criteria& limits);

/// Both are about the history's first client.
Deliverable stage_times(const Subject& subject, const runtime::History& history,
                        const Criteria& limits);

/// Against labels, in percentage points.
struct Scores {
  std::string metric;
  double undisturbed = 0;
  double stressed = 0;
};
Deliverable stress(const Subject& subject, const runtime::Scenario& scenario,
                   const runtime::History& history, const std::optional<Scores>& scores,
                   const Criteria& limits);

/// Of the first client's inferences, of which there is at least one, in their order.
std::vector<double> times_of(const runtime::History& history,
                             double tensorglass::Inference::* part);

/// That the standard deviation of their latency is at most `most_percent` of its mean.
Check jitter_check(const runtime::History& history, double most_percent);

}  // namespace tg::report::qualify
