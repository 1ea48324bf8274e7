#pragma once

#include <utility>

#include "tensorglass/tensorglass.hpp"

#pragma GCC visibility push(default)

// Options as people write them. A wrong one throws Error.
namespace tensorglass {

/// "65536", "256K", "1.5 MiB". All suffixes are powers of 1024.
int64_t parse_size(const std::string& text);

/// "NAME=1x3x48x192". An input's second shape starts a second set of shapes, and so on.
void add_shape(Options& options, const std::string& text);

/// Sets what the flag of that name does, such as "sram" or "on-cpu"; "_" may stand for "-". A
/// switch takes "true" or "false", and a flag that can be repeated adds to its list.
/// docs/reference/options.md lists them.
void set_option(Options& options, const std::string& name, const std::string& value);

/// "; did you mean 'x'?" if one of `known` is close to `typed`, else nothing.
std::string did_you_mean(const std::string& typed, const std::vector<std::string>& known);

}  // namespace tensorglass

#pragma GCC visibility pop
