#include "report/table.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"

namespace tg::report {
namespace {

using Row = std::vector<std::string>;

constexpr size_t kWidestCell = 48;

bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

size_t width(std::string_view text) {
  return text.size() - std::count_if(text.begin(), text.end(), is_continuation);
}

/// Keeps the end, which is where generated layer names differ.
std::string shortened(std::string_view text) {
  if (width(text) <= kWidestCell) return std::string(text);
  size_t start = text.size();
  for (size_t kept = 0; kept < kWidestCell - 3;) kept += is_continuation(text[--start]) ? 0 : 1;
  return fmt::format("...{}", text.substr(start));
}

bool is_numeric(const Table& table, size_t column) {
  return !table.columns.empty() &&
         std::all_of(table.rows.begin(), table.rows.end(), [&](const Row& row) {
           return row[column].find_first_not_of("0123456789.,%-") == std::string::npos;
         });
}

std::string table_text(const Table& table) {
  std::vector<Row> rows = table.rows;
  if (!table.columns.empty()) rows.insert(rows.begin(), table.columns);
  const size_t last = rows[0].size() - 1;
  std::vector<std::string> lines(rows.size());
  for (size_t column = 0; column <= last; ++column) {
    size_t widest = 0;
    for (Row& row : rows) {
      std::replace(row[column].begin(), row[column].end(), '\n', ' ');
      row[column] = column == last ? printable(row[column]) : shortened(printable(row[column]));
      widest = std::max(widest, width(row[column]));
    }
    const bool to_right = is_numeric(table, column);
    for (size_t i = 0; i < rows.size(); ++i) {
      const std::string gap(widest - width(rows[i][column]), ' ');
      lines[i] += "  " + (to_right ? gap + rows[i][column] : rows[i][column] + gap);
    }
  }
  std::string text = printable(table.title) + '\n';
  for (const std::string& line : lines)
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  return text;
}

}  // namespace

std::string to_text(const std::vector<Table>& tables) {
  std::vector<std::string> parts;
  for (const Table& table : tables) {
    if (!table.rows.empty()) parts.push_back(table_text(table));
  }
  return join(parts, "\n");
}

std::string xml_text(std::string_view text) {
  std::string html;
  for (const char c : printable(text)) {
    const bool is_markup = c == '<' || c == '>' || c == '&' || c == '"' || c == '\'';
    html += is_markup ? fmt::format("&#{};", int{c}) : std::string(1, c);
  }
  return html;
}

}  // namespace tg::report
