#pragma once

#include "compiler/costs.hpp"
#include "compiler/partition/partition.hpp"

// How the cores of a described NPU share a model. Searches see each kernel whole; it is dealt out
// only once its buffers have their addresses.
namespace tg::compiler {

/// Gives the cuts that `split` allows, and that give a kernel at least two parts.
std::vector<Cut> cuts_for(const Instruction& kernel, Split split, const Npu& npu);

/// At most one for each core, the largest first. Parts along rows or columns read their halos.
std::vector<Instruction> parts_of(const Instruction& kernel, Cut cut, const Npu& npu);

/// Cuts the NPU's partitions into stages of about equal cycles, at most one for each core.
void cut_into_stages(const Graph& board, std::vector<Partition>& partitions, Costs& costs);

/// Gives each kernel of a placed step its core, or replaces it by its parts. A stage of a pipeline
/// moves to its own `stage_bytes` of the SRAM. Says for each instruction whether it is a further
/// part of the one before.
std::vector<bool> deal_out(Step& step, const Costs& costs, int64_t stage_bytes);

}  // namespace tg::compiler
