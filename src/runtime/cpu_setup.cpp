#include "runtime/cpu_setup.hpp"

#include <algorithm>

#include "graph/ops/convert.hpp"
#include "graph/ops/if.hpp"
#include "npu/sim/narrow_sums.hpp"

namespace tg {

bool computes_in_floats(const Graph& graph, const Node& node) {
  // Fusion would widen float16 tensors, even where they are only moved.
  const bool only_moves = node.as<ops::Convert>() || node.traits().rearranges || node.as<ops::If>();
  const auto counts = [&](ValueId id) {
    return only_moves ? is_half(graph.type(id).dtype) : is_float(graph.type(id).dtype);
  };
  return std::ranges::any_of(node.inputs, counts) || std::ranges::any_of(node.outputs, counts);
}

CpuSetup cpu_setup(const Plan& plan, const Target& target) {
  if (!plan.stands_in_for_npu) return {};
  // The CPU's part of a plan with NPU calls runs node by node. Fusion changes no integer result.
  return {sim::steps_for(target.numbers.arithmetic),
          any_node(plan.graph, computes_in_floats) ? cpu::Fusion::Off : cpu::Fusion::On};
}

}  // namespace tg
