#pragma once

#include <set>

#include "compiler/schedule/cut.hpp"

namespace tg::compiler {

/// Where and when each buffer lies in its region.
struct Allocation {
  TimeSteps time_steps;
  std::vector<int64_t> offsets;  ///< By buffer.
  int64_t alignment = kAlignment;
  ByteRange reserved;                 ///< Its region is at least this large, whatever lies in it.
  std::set<BufferId> fast_constants;  ///< The constants that should go to the faster memory.

  /// The size that a region needs.
  int64_t bytes(const Buffers& buffers, int region) const;
  /// The buffers that are alive when a region is fullest, the largest first.
  std::vector<BufferId> fullest(const Buffers& buffers, int region) const;
};

/// Lets the tasks that repeat some weights share one copy of them, which then stays in SRAM, as far
/// as at most `room` bytes are alive at once. Gives the most that then are, or 0 if nothing is
/// shared.
int64_t keep_weights(TiledWorkload& schedule, int sram_region, int64_t room);

/// Gives each buffer of a schedule an offset. Weights get their room one kernel early, as far as
/// that leaves at most `roomy` bytes in use. The search for a tight SRAM ends once it takes no more
/// than `enough`.
Allocation place(const TiledWorkload& schedule, const Costs& costs, int64_t enough, int64_t roomy);

/// Audits the placement, and writes its addresses into the schedule's programs and graph.
void write_addresses(TiledWorkload& schedule, const Allocation& allocation);

}  // namespace tg::compiler
