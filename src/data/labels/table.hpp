#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/text.hpp"

// Tables as editors, spreadsheets and scripts save them.
namespace tg::labels {

inline constexpr int64_t kMaxTableBytes = 64 << 20;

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

/// The number that parse_number() finds, if it is whole.
std::optional<int64_t> parse_whole(std::string_view cell);

}  // namespace tg::labels
