#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "tensorglass/tensorglass.hpp"

// Values that have a syntax of their own. A wrong one throws tensorglass::Error.
namespace tensorglass::cli {

/// "10", which is milliseconds, "10 ms", "500us", "0.2s".
double parse_milliseconds(const std::string& text);

/// "FIELD=a,b,c". Commas inside brackets or braces belong to a value.
Sweep parse_sweep(const std::string& text);

}  // namespace tensorglass::cli
