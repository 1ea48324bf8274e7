#pragma once

#include <CLI/CLI.hpp>

#include "arguments.hpp"
#include "tensorglass/tensorglass.hpp"

namespace tensorglass::cli {

enum ExitStatus { kDone = 0, kNotMet = 1, kBadInput = 2, kUnsupported = 3 };

/// The meaning of each exit status, indexed by the status.
inline constexpr const char* kExitMeanings[] = {
    "The command is done, and what it wrote runs where it is meant to.",
    "A check or a budget was not met, or the NPU's program faulted.",
    "The usage or a file is wrong. The message names the cause.",
    "The model is valid, but Tensorglass or the board cannot handle it."};

/// The command line's values, and the command that it chose.
struct Invocation {
  Options options;
  ProfileOptions levels;
  QualifyOptions qualifying;
  VelaSystem system;
  std::vector<std::string> targets;
  std::vector<Sweep> sweeps;
  std::vector<BoardLog> logs;
  std::string file;
  std::string input;
  std::string output;
  std::string prompt;
  bool json = false;
  std::function<Report()> command;
};

/// Adds every command, but the flags only of the one named `chosen`: CLI11 would take longer to add
/// them all than most commands take to run.
void add_commands(CLI::App& app, Invocation& call, const std::string& chosen);

}  // namespace tensorglass::cli
