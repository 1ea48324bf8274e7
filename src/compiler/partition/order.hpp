#pragma once

#include "compiler/partition/partition.hpp"

namespace tg::compiler {

/// Reorders the nodes within each NPU partition so that fewer bytes are alive at once, and so that
/// a branch runs to its end before the next starts, which lets it be fused.
void order_nodes(const Graph& graph, std::vector<Partition>& partitions);

}  // namespace tg::compiler
