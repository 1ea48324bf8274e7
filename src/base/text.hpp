#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/bytes.hpp"

namespace tg {

/// The text of a user's file, as UTF-8 with plain line ends and no byte order mark. UTF-16 needs
/// its mark. A file that holds no text is bad input.
std::string decode_text(ByteSpan contents);

/// Makes `text` safe for a terminal and for JSON: control characters, direction overrides and
/// invalid UTF-8 become \xNN. Every name from a user's file passes through this or quote() to be
/// shown.
std::string printable(std::string_view text);

/// Puts printable(text) in single quotes, for messages.
std::string quote(std::string_view text);

std::string join(std::span<const std::string> parts, std::string_view separator);

/// Formats a list as "[1, 8, 8, 3]".
std::string list_text(std::span<const int64_t> numbers);

/// Gives "; did you mean 'x'?" if one of `known` is close to `typed`, and else an empty string.
std::string suggestion(std::string_view typed, std::span<const std::string> known);

/// Formats a size as "512 B" or "36.5 KiB".
std::string size_text(int64_t bytes);

}  // namespace tg
