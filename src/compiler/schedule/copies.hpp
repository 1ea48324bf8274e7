#pragma once

#include "compiler/workload.hpp"

namespace tg::compiler {

struct CopyRemoval {
  bool fuses_tables = true;
  /// A part that lies within a whole keeps all of it alive, which can take more memory.
  bool may_raise_peak = true;
  /// Fetched inputs up to this size stay.
  int64_t fetched_bytes = 0;
};

/// The kernel if it moves numbers unchanged, or through an 8-bit table, and in their order.
const Matrix* as_copy(const Task& task);

/// Removes the tasks that only copy, where other tasks can do that as they work: a producer writes
/// into its place in a concatenation or applies a table to its results, and the readers of a slice
/// read the tensor itself. All buffers must still be linear.
void remove_copies(Workload& workload, const CopyRemoval& how);

}  // namespace tg::compiler
