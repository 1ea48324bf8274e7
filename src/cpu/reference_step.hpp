#pragma once

#include "base/work_memory.hpp"
#include "cpu/step.hpp"

namespace tg::cpu {

/// Memory that steps of reference code share, one at a time, so that they allocate nothing. Each
/// enlarges it as it is made, by running once on dummy data.
struct ReferenceMemory {
  /// The buffers are indexed by position among a node's inputs and outputs.
  std::vector<std::shared_ptr<TensorBytes>> operands;
  WorkMemory temporaries;
};

/// The node's reference evaluation, on copies of its operands. Inputs that `is_state` marks, by
/// value, are copied back. Without `memory`, which must outlive the step, it allocates as it runs.
Step reference_step(const Graph& graph, const Node& node, const std::vector<bool>& is_state,
                    ReferenceMemory* memory);

}  // namespace tg::cpu
