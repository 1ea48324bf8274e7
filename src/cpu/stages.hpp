#pragma once

#include "cpu/steps.hpp"

namespace tg::cpu {

/// The stages of a verified graph, in their order. It drops from `graph` the contents of the
/// constants that only kernels read, as soon as those have packed them. Throws Unsupported, listing
/// the nodes that nothing can run.
std::vector<Stage> plan_stages(Graph& graph, Fusion plan, const StepProvider& provider,
                               kernels::Workers& workers, const kernels::KernelTable& table,
                               Watcher* watcher);

}  // namespace tg::cpu
