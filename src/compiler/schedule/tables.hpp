#pragma once

#include "compiler/workload.hpp"

namespace tg::compiler {

/// The transfer of a table into local memory. Times are indices of tasks.
struct TableLoad {
  Transfer transfer;
  int64_t free_from = 0;  ///< No task from this one on touches what it replaces.
  int64_t first_use = 0;
};

/// Gives each tuned task's table a place in `room`, and lists the loads in the order of their use.
/// Tables take turns through the room, so that they can come several kernels early.
std::vector<TableLoad> place_tables(std::vector<Task>& tasks, const Buffers& buffers,
                                    const ByteRange& room);

}  // namespace tg::compiler
