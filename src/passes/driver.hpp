#pragma once

#include <functional>
#include <map>

#include "passes/patch.hpp"

namespace tg::passes {

/// Rewrites that run together until none applies. At each node the first that applies wins, so
/// none may undo another.
struct Pass {
  std::string_view name;
  std::vector<Rewrite> rewrites;
};

struct DriverOptions {
  /// Applies no more than this many patches, to find the one that changes a result.
  std::optional<int64_t> stop_after;
  /// Gets a line for each patch.
  std::function<void(const std::string&)> log;
  /// The names of rewrites that are not tried.
  std::vector<std::string_view> without;
};

/// The number of patches by the name of their rewrite.
using PatchCounts = std::map<std::string, int64_t>;

/// Runs `passes` in order on a verified graph, and verifies it after each. ValueIds change; the
/// inputs and outputs keep their names, types and order. Foreign and Scratch nodes stay, as do
/// nodes that read a Scratch. Any memory plan is dropped, except that a graph with a Delegate,
/// whose program relies on that plan, is left as it is.
PatchCounts run_passes(Graph& graph, std::span<const Pass> passes,
                       const DriverOptions& options = {});

}  // namespace tg::passes
