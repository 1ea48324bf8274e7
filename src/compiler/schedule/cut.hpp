#pragma once

#include "compiler/schedule/search.hpp"

namespace tg::compiler {

/// A workload whose tasks are the kernels of its programs, in order, with blocks and encoded
/// weights.
struct TiledWorkload {
  Workload workload;
  std::vector<Overlap> overlaps;  ///< Between BufferIds.
  /// For each candidate of the schedule, the count of its tasks and of all before them.
  std::vector<int64_t> tasks_through;
};

/// Cuts the tasks of `workload` into stripes and slices as the `chosen` schedule says.
TiledWorkload cut_along(const Schedule& chosen, const Workload& workload,
                        const TimeSteps& time_steps, Costs& costs);

}  // namespace tg::compiler
