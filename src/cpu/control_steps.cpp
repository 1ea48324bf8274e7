#include <algorithm>

#include "cpu/executor.hpp"
#include "cpu/steps.hpp"
#include "graph/ops/if.hpp"

namespace tg::cpu {

Step control_step(const Context& context, const Work& work) {
  const auto* op = work.as<ops::If>();
  if (!op || is_float(context.in(work).dtype)) return {};
  const auto branch = [&](const Subgraph& graph) {
    return std::make_shared<Executor>(*graph, context.workers.pool(), StepProvider(), Plan::Fused,
                                      context.table);
  };
  return
      [yes = branch(op->then_graph), no = branch(op->else_graph)](Buffers inputs, Buffers outputs) {
        const bool holds = std::ranges::any_of(inputs[0], [](uint8_t byte) { return byte != 0; });
        (holds ? yes : no)->run_into(inputs.subspan(1), outputs);
      };
}

}  // namespace tg::cpu
