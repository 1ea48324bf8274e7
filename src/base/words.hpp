#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tg {

/// Changes ASCII letters only.
std::string lower_case(std::string_view text);

/// Removes spaces, tabs and no-break spaces from both ends.
std::string trimmed(std::string_view text);

/// Formats a count as "1 file" or "3 files".
std::string count_text(int64_t count, std::string_view noun);

/// Formats 0.5 as "50%".
std::string percent(double share, int decimals = 0);

/// Formats an identifier such as "mac_array" as "MAC array".
std::string words(std::string_view name);

}  // namespace tg
