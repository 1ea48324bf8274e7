#pragma once

#include "compiler/costs.hpp"
#include "compiler/partition/partition.hpp"

namespace tg::compiler {

struct Lowered {
  Workload workload;
  std::vector<std::string> methods;  ///< By node of the board: see lower().
};

/// The board's graph with each NPU partition as one Delegate and its tasks. The deployment expands
/// the other nodes.
Lowered link_and_lower(const Graph& board, const std::vector<Partition>& partitions, Costs& costs,
                       Style style);

}  // namespace tg::compiler
