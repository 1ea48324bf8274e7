#pragma once

#include "backends/ethos_u85/configuration.hpp"
#include "compiler/lower/lowerer.hpp"

// The parts of the back end that have a file each.
namespace tg::ethos_u::u85 {

/// A whole payload. Faults, naming the instruction, on what the registers cannot hold.
Bytes encode(const Program& program, const Npu& npu);
Program decode(ByteSpan payload, const LayerTable& layers, const Npu& npu);
/// What silicon enforces of one instruction.
void check(const Instruction& instruction, const Npu& npu);

/// Fills in the NPU from its table, and the memories from the file's `top` table.
void read_npu(Section& top, Section& section, Target& target);

Constraints make_constraints();
std::unique_ptr<compiler::Lowerer> make_lowerer();
std::unique_ptr<timing::KernelWork> make_work(const Instruction& kernel, const Npu& npu,
                                              const timing::MemorySystem& memories);

}  // namespace tg::ethos_u::u85
