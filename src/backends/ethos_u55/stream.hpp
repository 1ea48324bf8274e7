#pragma once

#include "npu/instruction_set.hpp"

namespace tg::ethos_u::u55 {

inline constexpr int kMaxOverlap = 3;

/// A whole payload. Faults, naming the instruction, on what the registers cannot hold.
Bytes encode(const Program& program, const Npu& npu);

/// Faults if the payload is for another configuration, as the driver does.
Program decode(ByteSpan payload, const LayerTable& layers, const Npu& npu);

Identity identity_of(const Npu& npu);

/// What silicon enforces of one instruction.
void check(const Instruction& instruction, const Npu& npu);

}  // namespace tg::ethos_u::u55
