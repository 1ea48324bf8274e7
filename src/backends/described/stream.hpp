#pragma once

#include "npu/instruction_set.hpp"

// The command streams of described NPUs. docs/internals/formats.md describes the encoding.
namespace tg::described {

inline constexpr int kMaxOverlap = 3;

Bytes encode(const Program& program);

/// Faults if the stream needs a core or an engine that `npu` lacks.
Program decode(ByteSpan stream, const LayerTable& layers, const Npu& npu);

std::vector<Command> split_commands(ByteSpan stream);

/// Whether a verified instruction keeps to the NPU's limits and fits its buffers.
void check(const Instruction& instruction, const Npu& npu);

}  // namespace tg::described
