#include "pipeline/memory_use.hpp"

#include <set>
#include "compiler/partition/boundary.hpp"
#include "deploy/tflite_micro/micro_memory.hpp"
#include "graph/nested.hpp"
#include "graph/ops/npu_call.hpp"

namespace tg::pipeline {

MemoryUse memory_use(const Graph& whole, const Target& target) {
  MemoryUse use;
  std::set<const Bytes*> constants;
  for_each_graph(whole, [&](const Graph& graph) {
    for (const Node& node : graph.nodes) {
      if (!node.as<ops::NpuCall>()) continue;
      use.commands += graph.type(node.inputs[ops::NpuCall::kProgram]).bytes();
      const Value& weights = graph.values[node.inputs[ops::NpuCall::kConstants]];
      if (constants.insert(weights.data.get()).second) use.constants += weights.type.bytes();
      if (target.fast_scratch)
        use.fast_scratch =
            std::max(use.fast_scratch, graph.type(node.inputs[ops::NpuCall::kFastScratch]).bytes());
    }
    for (const Value& value : graph.values) {
      if (value.arena_offset)
        use.arena = std::max(use.arena, *value.arena_offset + value.type.bytes());
    }
  });
  if (target.runs_tflite_micro()) {
    const int64_t own = tflite::interpreter_bytes(compiler::board_part(whole));
    use.interpreter_estimate = tflite::arena_bytes(use.arena, own) - use.arena;
  }
  use.sram = target.fast_scratch ? use.fast_scratch : use.arena + use.interpreter_estimate;
  return use;
}

}  // namespace tg::pipeline
