#pragma once

#include <span>

#include "npu/program/program.hpp"

// The disassembly, which docs/assembly.md describes. It holds all of a Program but stream offsets.
namespace tg {

/// One line, without the layer.
std::string to_text(const Instruction& instruction);

/// The programs of a model's NPU calls, in their order.
std::string to_text(std::span<const Program> programs);

/// Checks the syntax alone; errors name the line.
std::vector<Program> parse_programs(std::string_view text);

}  // namespace tg
