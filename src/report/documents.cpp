#include "report/documents.hpp"

#include "base/text.hpp"
#include "base/words.hpp"

namespace tg::report {
namespace {

std::string csv_cell(std::string_view cell) {
  std::string text = trimmed(printable(cell));
  if (text.find_first_of("=+-@'") == 0) text.insert(0, "'");
  // Some spreadsheets split at other signs than the comma.
  if (text.find_first_of(",;|\"") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

std::string markdown_row(const std::vector<std::string>& cells) {
  std::string line = "|";
  for (const std::string& cell : cells) line += ' ' + markdown_text(cell) + " |";
  return line + '\n';
}

}  // namespace

std::string csv_line(std::span<const std::string> cells) {
  std::vector<std::string> escaped;
  for (const std::string& cell : cells) escaped.push_back(csv_cell(cell));
  return join(escaped, ",") + '\n';
}

std::string markdown_text(std::string_view text) {
  const std::string plain = printable(text);
  const auto is_alphanumeric = [&](size_t i) {
    return i < plain.size() && std::isalnum(static_cast<uint8_t>(plain[i]));
  };
  std::string result;
  for (size_t i = 0; i < plain.size(); ++i) {
    const char c = plain[i];
    const std::string_view before = std::string_view(plain).substr(0, i);
    const bool stresses = c == '_' && !(is_alphanumeric(i - 1) && is_alphanumeric(i + 1));
    // GitHub makes links of bare addresses, and pictures of names between colons.
    const bool links =
        (c == ':' && i + 1 < plain.size() && plain[i + 1] != ' ') ||
        (c == '.' && before.size() >= 3 && lower_case(before.substr(i - 3)) == "www");
    if (stresses || links || std::string_view("\\`*[]<>|&~$#@").find(c) != std::string_view::npos)
      result += '\\';
    result += c;
  }
  return result;
}

std::string to_markdown(const Table& table) {
  std::string text = "## " + markdown_text(table.title) + "\n\n" + markdown_row(table.columns);
  text += markdown_row(std::vector<std::string>(table.columns.size(), "---"));
  for (const std::vector<std::string>& row : table.rows) text += markdown_row(row);
  return text + '\n';
}

}  // namespace tg::report
