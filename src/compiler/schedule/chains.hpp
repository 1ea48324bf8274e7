#pragma once

#include "compiler/costs.hpp"

namespace tg::compiler {

/// Joins each elementwise task to the kernel before it where the NPU can chain the two, and no
/// other task needs the results between them. Those then never reach memory. All buffers must still
/// be linear.
void form_chains(Workload& workload, const Lowerer::Abilities& abilities, Fuse fuse);

}  // namespace tg::compiler
