#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "tensorglass/tensorglass.hpp"

// Values that have a syntax of their own. A wrong one throws tensorglass::Error.
namespace tensorglass::cli {

/// Parses a time such as "10 ms", "500us" or "0.2s". A bare number is in milliseconds.
double parse_milliseconds(const std::string& text);

/// Parses "FIELD=a,b,c". Commas inside brackets or braces belong to a value.
Sweep parse_sweep(const std::string& text);

}  // namespace tensorglass::cli
