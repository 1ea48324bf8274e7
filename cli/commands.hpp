#pragma once

#include <CLI/CLI.hpp>

#include "arguments.hpp"
#include "tensorglass/tensorglass.hpp"

namespace tensorglass::cli {

/// The command line's values, and the command that it chose.
struct Invocation {
  Options options;
  ProfileOptions levels;
  QualifyOptions qualifying;
  VelaSystem system;
  std::vector<std::string> targets;
  std::vector<Sweep> sweeps;
  std::string file;
  std::string input;
  std::string output;
  bool json = false;
  std::function<Report()> command;
};

/// Adds every command, but the flags only of the one named `chosen`: CLI11 would take longer to add
/// them all than most commands take to run.
void add_commands(CLI::App& app, Invocation& call, const std::string& chosen);

}  // namespace tensorglass::cli
