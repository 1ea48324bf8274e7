#pragma once

#include "compiler/memory/constant_pool.hpp"

namespace tg::compiler {

/// The moves that put the allocation's fast constants in their region, at the offsets that they
/// have.
ConstantPool::Moves fast_constant_moves(const Buffers& buffers, const Allocation& allocation);

/// Fills the target's fast memory for constants, for programs that have their addresses. It is a
/// greedy knapsack by the cycles that the NPU waits for each byte. Moving some weights changes the
/// waits for others, so it simulates again after each quarter, and keeps the fastest stage.
void choose_fast_constants(const Workload& workload, Allocation& allocation, const Costs& costs);

}  // namespace tg::compiler
