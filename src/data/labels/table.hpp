#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/bytes.hpp"

// Text and tables as editors, spreadsheets and scripts save them.
namespace tg::labels {

inline constexpr int64_t kMaxTableBytes = 64 << 20;

/// As UTF-8 with plain line ends and no byte order mark; UTF-16 needs its mark. Refuses, as bad
/// input, what is no text.
std::string decode_text(ByteSpan contents);

struct Row {
  int64_t line = 0;
  std::string text;
  std::vector<std::string> cells;  ///< Trimmed, and without empty ones at the end.

  std::string_view cell(size_t column) const {
    return column < cells.size() ? std::string_view(cells[column]) : std::string_view();
  }
};

/// The rows that hold anything, without `#` comments. Cells are separated by whichever of tab,
/// semicolon, comma and bar most rows have. Failing that they are separated by spaces, in rows
/// that have a number or an image's name.
std::vector<Row> parse_table(std::string_view text);

/// The finite number that is all of `cell`, with a decimal point or comma.
std::optional<double> parse_number(std::string_view cell);

/// Likewise, if it is whole.
std::optional<int64_t> parse_whole(std::string_view cell);

}  // namespace tg::labels
