#pragma once

#include "tensorglass/tensorglass.hpp"

namespace CLI {
class App;
}

// The flags that say how a model is quantised.
namespace tensorglass::cli {

/// The scheme and the methods, for any command that takes --calib.
void add_scheme_options(CLI::App& command, Quantising& quantising);

void add_budget_options(CLI::App& command, Quantising& quantising);

}  // namespace tensorglass::cli
