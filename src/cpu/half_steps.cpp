#include <algorithm>

#include "cpu/executor.hpp"
#include "cpu/steps.hpp"
#include "graph/alone.hpp"

namespace tg::cpu {

Step half_step(const Context& context, const Work& work) {
  const Graph& graph = context.graph;
  if (context.plan != Fusion::Off || context.out(work).dtype != DType::F16 ||
      work.traits().converts)
    return {};
  Graph alone = node_alone(work, [&](ValueId id) -> const Value& { return graph.values[id]; });
  for (Value& value : alone.values) value.arena_offset.reset();
  const auto executor = std::make_shared<Executor>(std::move(alone), context.workers.pool(),
                                                   StepProvider(), Fusion::On, context.table);
  if (std::ranges::any_of(executor->stages(), &Stage::is_reference)) return {};
  std::vector<size_t> places;
  for (size_t i = 0; i < work.inputs.size(); ++i) {
    if (!graph.values[work.inputs[i]].is_constant()) places.push_back(i);
  }
  return [executor, places, given = std::vector<std::span<uint8_t>>(places.size())](
             Buffers inputs, Buffers outputs) mutable {
    for (size_t i = 0; i < places.size(); ++i) given[i] = inputs[places[i]];
    executor->run_into(given, outputs);
  };
}

}  // namespace tg::cpu
