#pragma once

#include <optional>

#include "tensorglass/array.hpp"

#pragma GCC visibility push(default)

namespace tensorglass {

/// The levels that a profile shows. Totals and findings are always in it, and so are the layers in
/// its JSON.
struct ProfileOptions {
  bool layers = true;
  bool tensors = false;
  bool instructions = false;
  bool registers = false;
  /// Also show the registers' state when this instruction starts.
  std::optional<int64_t> registers_at;
  /// Where to write a timeline that Perfetto opens, unless empty.
  std::string trace_path;
};

/// A command's result, for people and for programs.
struct Report {
  std::string text;
  std::string json;            ///< One object.
  bool passed = true;          ///< False if qualify(), or a scenario of bench(), finds a failure.
  std::vector<Array> outputs;  ///< See Options::return_outputs.
  std::string html;  ///< The web page of profile(), diagnose() or compare(), if it was asked for.
};

}  // namespace tensorglass

#pragma GCC visibility pop
