#pragma once

#include "compiler/workload.hpp"
#include "graph/text.hpp"

// The text form of a Workload. Its graph comes first, and instructions are as in the disassembly:
//
//   workload
//   buffer %9 "x" shared int8[1, 4, 16] bytes=64 in=arena
//   buffer %10 "y" shared int8[1, 4, 16] bytes=64 in=arena
//   values [9, 10]
//   step 2
//     layer "copy"
//     task cycles=40: sum out=int8[1, 4, 16]@%10+0 in=int8[1, 4, 16]@%9+0
//
// `values` lists the buffer of each input of the graph and then of each result in the arena.
namespace tg::compiler {

/// Constants and weights are added to `blobs`, and the text gives their numbers. It leaves out the
/// programs that the tasks become.
std::string to_text(const Workload& workload, Blobs& blobs);
/// For people, who do without the blobs.
std::string to_text(const Workload& workload);

/// Verifies the result.
Workload parse_workload(std::string_view text, const FindBlob& find_blob = {});

}  // namespace tg::compiler
