#pragma once

#include <string>
#include <vector>

// How the tables of a profile show numbers and names.
namespace tg::report {

inline constexpr size_t kNameWidth = 32;

/// Formats a number as "1,234,567".
std::string number(double value);

/// Converters join the names of fused layers with semicolons. The first is the main one, and stands
/// for the whole unless another layer has it too.
std::vector<std::string> short_layer_names(std::vector<std::string> names);

}  // namespace tg::report
