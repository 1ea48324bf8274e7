#include "report/table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/text.hpp"

namespace tg::report {
namespace {

using Row = std::vector<std::string>;

constexpr size_t kLineWidth = 100;

bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

size_t width(std::string_view text) {
  return text.size() - std::count_if(text.begin(), text.end(), is_continuation);
}

/// Gives the last `count` letters.
std::string_view ending(std::string_view text, size_t count) {
  size_t start = text.size();
  for (size_t kept = 0; kept < count && start > 0;) kept += is_continuation(text[--start]) ? 0 : 1;
  return text.substr(start);
}

/// Gives the end of `name`, and before that the letters up to where it last differs from `other`.
std::string with_difference(std::string_view name, std::string_view other, size_t widest) {
  size_t end =
      name.rend() - std::mismatch(name.rbegin(), name.rend(), other.rbegin(), other.rend()).first;
  while (end < name.size() && is_continuation(name[end])) ++end;
  const std::string_view kept = ending(name.substr(0, end), widest / 2 - 3);
  return fmt::format("{}{}...{}", kept.size() < end ? "..." : "", kept,
                     ending(name, widest / 2 - 3));
}

/// Breaks `text` at spaces, so that lines that start in column `indent` end within kLineWidth. What
/// stands in backquotes is for copying, and stays on one line.
std::string wrapped(std::string_view text, size_t indent) {
  std::string lines;
  for (size_t column = indent; !text.empty();) {
    size_t end = 1;
    for (bool is_quoted = text[0] == '`'; end < text.size() && (is_quoted || text[end] != ' ');
         ++end)
      is_quoted ^= text[end] == '`';
    std::string_view word = text.substr(0, end);
    text.remove_prefix(end);
    if (column > indent && column + width(word) > kLineWidth) {
      lines += '\n' + std::string(column = indent, ' ');
      word.remove_prefix(1);
    }
    lines += word;
    column += width(word);
  }
  return lines;
}

bool is_numeric(const Table& table, size_t column) {
  return !table.columns.empty() &&
         std::all_of(table.rows.begin(), table.rows.end(), [&](const Row& row) {
           return row[column].find_first_not_of("0123456789.,%-") == std::string::npos;
         });
}

std::string table_text(Table table) {
  const size_t columns =
      std::max(table.columns.size(),
               std::ranges::max(table.rows, {}, [](const Row& row) { return row.size(); }).size());
  for (Row& row : table.rows) row.resize(columns);
  std::vector<Row> rows = table.rows;
  if (!table.columns.empty()) rows.insert(rows.begin(), table.columns)->resize(columns);
  const size_t last = columns - 1;
  std::vector<std::string> lines(rows.size());
  for (size_t column = 0; column <= last; ++column) {
    std::vector<std::string> cells;
    for (Row& row : rows) {
      std::replace(row[column].begin(), row[column].end(), '\n', ' ');
      cells.push_back(printable(row[column]));
    }
    if (column < last) cells = short_names(cells);
    const size_t widest = width(std::ranges::max(cells, {}, width));
    const bool to_right = is_numeric(table, column);
    for (size_t i = 0; i < rows.size(); ++i) {
      const std::string gap(widest - width(cells[i]), ' ');
      if (table.wraps && column == last) cells[i] = wrapped(cells[i], width(lines[i]) + 2);
      lines[i] += "  " + (to_right ? gap + cells[i] : cells[i] + gap);
    }
  }
  std::string text = printable(table.title) + '\n';
  for (const std::string& line : lines)
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  return text;
}

}  // namespace

std::vector<std::string> short_names(std::vector<std::string> names, size_t widest) {
  std::map<std::string, std::string> shown;
  for (const std::string& name : names)
    shown[name] = width(name) <= widest ? name : fmt::format("...{}", ending(name, widest - 3));
  // Names that now look alike first show where they differ. If that is not enough, they stay whole.
  for (const bool is_last_resort : {false, true}) {
    std::map<std::string, std::vector<std::string>> by_text;
    for (const auto& [name, text] : shown) by_text[text].push_back(name);
    for (const auto& [text, alike] : by_text) {
      for (size_t i = 0; alike.size() > 1 && i < alike.size(); ++i)
        shown[alike[i]] = is_last_resort
                              ? alike[i]
                              : with_difference(alike[i], alike[i == 0 ? 1 : i - 1], widest);
    }
  }
  for (std::string& name : names) name = shown[name];
  return names;
}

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
