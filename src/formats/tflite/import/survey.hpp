#pragma once

#include "formats/tflite/file.hpp"

namespace tg::tflite {

// What can be told of a file before its operators are read.

/// The subgraph of the named signature or, for an empty name, of the first. `note` may be empty.
int64_t entry_subgraph(const FileReader& file, const std::string& signature,
                       const std::function<void(const std::string&)>& note);

/// The subgraphs that IF, WHILE or CALL_ONCE runs, in the order of its options.
std::vector<int64_t> called_subgraphs(const fb::Operator& op, Code code);

/// Whether the operator takes complex numbers as its first input and only moves them, or gives
/// real ones. A Graph holds a complex tensor as two real ones, from RFFT2D up to the second kind.
bool moves_complex(Code code);
bool ends_complex(Code code);

/// A line for each thing that a Graph cannot hold, in `entry` and the subgraphs that it calls.
std::vector<std::string> survey(const FileReader& file, int64_t entry);

}  // namespace tg::tflite
