#pragma once

#include "npu/instruction_set.hpp"

// The command streams of described NPUs.
//
// A stream of version 1 is `TGNP`, the version in 4 bytes, and then commands. A command is a byte
// and a signed number. The number has its sign in the lowest bit, and takes seven bits a byte, low
// bits first, with the top bit set on all bytes but the last.
//
// A byte below 160 sets a register of registers.hpp. `F0` and `F1` start a matrix or a vector
// kernel. `F2` to `F5` are transfer, wait, barrier and stop.
//
// Weights are ordered by output channel, tap and input channel, and each channel starts on a byte.
// Each channel's scales take 16 bytes: the bias (8), the multiplier (4), an offset for its unsigned
// weights (2) and the shift (2).
namespace tg::described {

inline constexpr int kMaxOverlap = 3;

Bytes encode(const Program& program);

/// Faults if the stream needs a core or an engine that `npu` lacks.
Program decode(ByteSpan stream, const LayerTable& layers, const Npu& npu);

std::vector<Command> split_commands(ByteSpan stream);

/// Whether a verified instruction keeps to the NPU's limits and fits its buffers.
void check(const Instruction& instruction, const Npu& npu);

}  // namespace tg::described
