#pragma once

#include <CLI/CLI.hpp>

#include "tensorglass/tensorglass.hpp"

namespace tensorglass::cli {

void add_shape_option(CLI::App& sub, Options& options);

/// What a package holds beside its main plan.
void add_package_options(CLI::App& sub, Options& options);

/// What happens to an input whose shape has not been compiled.
void add_cache_options(CLI::App& sub, Options& options);

}  // namespace tensorglass::cli
