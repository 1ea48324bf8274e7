#pragma once

#include "npu/program/program.hpp"

namespace tg::compiler {

/// Makes a placed program safe to run overlapped: adds the waits and barriers between its queues,
/// and lets each kernel start up to `max_overlap` blocks early, as far as it reads nothing
/// unfinished. The parts of one kernel, which `is_further_part` marks by instruction, are known to
/// share no byte that any of them writes.
void synchronise(Program& program, int max_overlap, const std::vector<bool>& is_further_part = {});

/// Whether either may touch what the other writes.
bool must_follow(const Instruction& later, const Instruction& earlier);

/// Makes it safe by letting nothing overlap: each instruction is followed by a wait for its end.
void serialise(Program& program);

}  // namespace tg::compiler
