#pragma once

#include "compiler/memory/place.hpp"

namespace tg::compiler {

/// Makes each step's program from its tasks and the transfers of their weights and tables. With
/// `sram_bytes`, weights move from their place to any room below that size in which they can come
/// earlier. Without, everything comes just before its kernel.
void add_transfers(Workload& workload, Allocation& allocation, const Costs& costs,
                   std::optional<int64_t> sram_bytes);

}  // namespace tg::compiler
