#pragma once

#include <map>

#include "base/thread_pool.hpp"
#include "profile/summary.hpp"
#include "runtime/package.hpp"

namespace tg::qualify {

/// A package's simulated results against the reference evaluation of the graph that it is for.
struct Numerics {
  int64_t samples = 0;
  /// Each output's comparison, on the sample where it is furthest off.
  std::vector<profile::Comparison> outputs;
  /// Says for each layer whether, on the first sample, its kernels wrote all of the reference's
  /// result. A result that is never whole in memory, or there in another order, counts as not
  /// found.
  std::map<std::string, bool> is_found;
};

/// `reference` has the package's inputs and outputs.
Numerics compare_numerically(const Package& package, const Graph& reference,
                             const std::vector<std::vector<Tensor>>& samples, ThreadPool& pool);

}  // namespace tg::qualify
