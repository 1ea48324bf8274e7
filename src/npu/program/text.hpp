#pragma once

#include <span>

#include "base/scanner.hpp"
#include "npu/program/program.hpp"

// The disassembly, which docs/reference/assembly.md describes. It holds all of a Program but stream
// offsets.
namespace tg {

/// One line, without the layer.
std::string to_text(const Instruction& instruction);

/// The programs of a model's NPU calls, in their order.
std::string to_text(std::span<const Program> programs);

/// One of the names that region_name() gives. With `has_buffers`, also `%N` for the compiler's
/// buffer of that number.
int parse_region(Scanner& scanner, bool has_buffers = false);
Instruction parse_instruction(Scanner& scanner, bool has_buffers = false);

/// Checks the syntax alone; errors name the line.
std::vector<Program> parse_programs(std::string_view text);

}  // namespace tg
