#pragma once

#include "npu/instruction_set.hpp"
#include "npu/program/hazards.hpp"

namespace tg::sim {

/// Faults, naming the instruction and its layer, on whatever in a verified program silicon would
/// refuse, hang on, or compute differently from one run to the next. It needs no input data.
void check_strictly(const Program& program, const Npu& npu, ByteSpan constants,
                    const Obligations& obligations, ByteSet& defined, ByteSpan fast_constants = {});

}  // namespace tg::sim
