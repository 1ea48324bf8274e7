#pragma once

#include <string>

namespace tensorglass::cli {

/// What ends the help of a command, or for an empty name that of the program.
std::string examples_for(const std::string& command);

}  // namespace tensorglass::cli
