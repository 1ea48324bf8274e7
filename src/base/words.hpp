#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tg {

/// Changes ASCII letters only.
std::string lower_case(std::string_view text);

/// Without spaces, tabs and no-break spaces at its ends.
std::string trimmed(std::string_view text);

/// Formats a count as "1 file" or "3 files".
std::string count_text(int64_t count, std::string_view noun);

}  // namespace tg
