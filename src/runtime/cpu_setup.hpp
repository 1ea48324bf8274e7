#pragma once

#include "cpu/step.hpp"
#include "runtime/bundle.hpp"

namespace tg {

/// What a cpu::Executor is to be given for a plan, beside the steps of its NPU calls.
struct CpuSetup {
  /// The provider is empty unless the plan stands in for an NPU with arithmetic of its own. Its
  /// steps are plain code, and allocate.
  cpu::StepProvider steps;
  cpu::Fusion plan = cpu::Fusion::On;
};

/// Plan::is_exact holds for this setup. It is the default for any plan but a stand-in.
CpuSetup cpu_setup(const Plan& plan, const Target& target);

/// Whether the node does arithmetic on floats, whose result may depend on who sums in which order.
bool computes_in_floats(const Graph& graph, const Node& node);

}  // namespace tg
