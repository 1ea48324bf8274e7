#pragma once

#include "npu/program/program.hpp"

// A kernel with a chain, and the plain kernels that it stands for.
namespace tg {

/// The kernel's own operation and then its links, each as a kernel without a chain. All but the
/// last have a dense output that lies nowhere, and that later ones name by Operand::member.
std::vector<Instruction> members_of(const Instruction& kernel);

/// Makes `next`, which has the same shape and no chain, the last link of `kernel`.
void append_link(Kernel& kernel, const Vector& next);

}  // namespace tg
