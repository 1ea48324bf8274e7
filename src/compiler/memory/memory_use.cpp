#include "compiler/memory/memory_use.hpp"

#include <set>
#include "compiler/deployment.hpp"
#include "compiler/partition/boundary.hpp"
#include "graph/nested.hpp"
#include "graph/ops/delegate.hpp"
#include "graph/state.hpp"

namespace tg::compiler {

const TensorBytes* fast_constants_in(const Graph& whole) {
  const TensorBytes* data = nullptr;
  for_each_graph(whole, [&](const Graph& graph) {
    for (const Node& node : graph.nodes) {
      const Value* fast = node.as<ops::Delegate>() ? fast_constants_of(graph, node) : nullptr;
      // An operand without weights is padded to one unit.
      if (fast && fast->type.bytes() > kAlignment) data = fast->data.get();
    }
  });
  return data;
}

MemoryUse memory_use(const Graph& whole, const Target& target) {
  MemoryUse use;
  std::set<const TensorBytes*> constants;
  for_each_graph(whole, [&](const Graph& graph) {
    for (const Node& node : graph.nodes) {
      if (!node.as<ops::Delegate>()) continue;
      use.commands += graph.type(node.inputs[ops::Delegate::kProgram]).bytes();
      const Value& weights = graph.values[npu_input(node, ops::npu_operand::kConstants)];
      if (constants.insert(weights.data.get()).second) use.constants += weights.type.bytes();
      if (target.fast_scratch)
        use.fast_scratch = std::max(
            use.fast_scratch, graph.type(npu_input(node, ops::npu_operand::kFastScratch)).bytes());
    }
    for (const Value& value : graph.values) {
      if (value.arena_offset)
        use.arena = std::max(use.arena, *value.arena_offset + value.type.bytes());
    }
  });
  for (const ValueId id : delegated_states(whole)) use.state += whole.type(id).bytes();
  if (const TensorBytes* fast = fast_constants_in(whole)) use.fast_constants = std::ssize(*fast);
  use.constants += use.fast_constants;
  if (target.npu && target.deployment && target.deployment->has_interpreter()) {
    const int64_t own = target.deployment->interpreter_bytes(compiler::board_part(whole));
    use.interpreter_estimate = target.deployment->arena_bytes(use.arena, own) - use.arena;
  }
  use.sram = target.fast_scratch ? use.fast_scratch : use.arena + use.interpreter_estimate;
  return use;
}

}  // namespace tg::compiler
