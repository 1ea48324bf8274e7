#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace tg {

/// Memory that is needed from one time step to another, both included.
struct Lifetime {
  int64_t bytes = 0;
  int64_t first = 0;
  int64_t last = 0;
};

/// Lets an item that is being written lie over one that is being read for the last time.
struct Overlap {
  size_t input = 0;
  size_t output = 0;
  /// The overlap is safe if the output starts at least this many bytes below the input.
  int64_t lead = 0;
  /// The output may also start exactly this far ahead, so that each row falls onto an input row.
  std::optional<int64_t> row_lead;
};

struct ArenaPlan {
  std::vector<int64_t> offsets;
  int64_t bytes = 0;
};

/// Gives all items aligned offsets, so that those alive together overlap only as `overlaps` allow,
/// in little memory. The search ends as soon as they fit into `enough` bytes.
ArenaPlan plan_arena(std::span<const Lifetime> items, std::span<const Overlap> overlaps,
                     int64_t alignment, int64_t enough = 0);

/// Audits a plan without any of the planner's logic. A flaw is an internal error.
void check_arena(std::span<const Lifetime> items, std::span<const Overlap> overlaps,
                 const ArenaPlan& plan, int64_t alignment);

}  // namespace tg
