#pragma once

#include "compiler/lower/lowerer.hpp"

// The parts of the back end that have a file each.
namespace tg::ethos_u::u55 {

Constraints make_constraints();
std::unique_ptr<compiler::Lowerer> make_lowerer(const Npu& npu);
std::unique_ptr<timing::KernelWork> make_work(const Instruction& kernel, const Npu& npu,
                                              const timing::MemorySystem& memories);

}  // namespace tg::ethos_u::u55
