#pragma once

#include "tensorglass/tensorglass.hpp"

namespace CLI {
class App;
}

// The flags that say how samples and labels are read.
namespace tensorglass::cli {

/// How pixels become the model's input, for any command that takes DATA.
void add_preprocessing_options(CLI::App& command, Preprocessing& preprocessing);

/// --labels, --classes and --metric.
void add_label_options(CLI::App& command, Options& options);

/// --validate and the flags for its labels.
void add_validation_options(CLI::App& command, Options& options);

}  // namespace tensorglass::cli
