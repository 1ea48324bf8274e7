#pragma once

#include <CLI/CLI.hpp>

#include "tensorglass/tensorglass.hpp"

namespace tensorglass::cli {

/// Breaks a text into lines that fit beside the flags in a command's help.
std::string wrapped(std::string text);

/// Adds a flag whose value goes to `take` whole, with its commas and brackets.
CLI::Option* add_text_flag(CLI::App& command, const std::string& name, const std::string& help,
                           bool is_repeatable, const std::function<void(const std::string&)>& take);

/// Adds each option that the table gives to the command, unless it has a flag of that name already.
void add_table_flags(CLI::App& command, Options& options);

}  // namespace tensorglass::cli
