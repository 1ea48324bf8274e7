#pragma once

#include "compiler/costs.hpp"
#include "compiler/partition/partition.hpp"

namespace tg::compiler {

/// How the delegate nodes for one accelerator are made.
struct DelegateKind {
  std::string_view backend;
  /// If set, it adds the back end's own operands to the graph. All its calls share them.
  std::vector<ValueId> (*add_operands)(Graph& linked) = nullptr;
  bool is_isolated = false;
};

/// Replaces each accelerator's partitions by delegate nodes. `by_accelerator` starts with device 1.
Graph link(const Graph& board, const std::vector<Partition>& partitions,
           std::span<const DelegateKind> by_accelerator);

struct Lowered {
  Workload workload;
  std::vector<std::string> methods;  ///< The method that lower() chose for each node of the board.
};

/// Makes each NPU partition one Delegate node, and lowers it to tasks. The deployment expands the
/// other nodes.
Lowered link_and_lower(const Graph& board, const std::vector<Partition>& partitions, Costs& costs,
                       Style style);

}  // namespace tg::compiler
