#include "data/labels/table.hpp"

#include <iconv.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/words.hpp"
#include "data/samples/file_list.hpp"

namespace tg::labels {
namespace {

std::string from_utf16(std::string_view text) {
  std::string result(text.size() * 2, '\0');
  char* from = const_cast<char*>(text.data());
  char* to = result.data();
  size_t left = text.size(), room = result.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  const bool is_open = reinterpret_cast<intptr_t>(converter) != -1;
  if (is_open) iconv(converter, &from, &left, &to, &room), iconv_close(converter);
  if (left > 0) bad_input("cannot be read as the UTF-16 that it starts as; save it as UTF-8");
  result.resize(result.size() - room);
  return result;
}

/// A cell may be in double quotes, within which a quote is written twice.
std::vector<std::string> split(std::string_view line, char separator) {
  std::vector<std::string> cells(1);
  bool is_quoted = false;
  bool has_begun = false;
  for (size_t i = 0; i < line.size(); ++i) {
    const char c = line[i];
    if (c == '"' && is_quoted && line.substr(i + 1).starts_with('"')) {
      cells.back() += line[i++];
    } else if (c == '"' && (is_quoted || !has_begun)) {
      is_quoted = !is_quoted;
      has_begun = true;
    } else if (!is_quoted && (c == separator || (separator == ' ' && c == '\t'))) {
      if (has_begun || separator != ' ') cells.emplace_back();
      has_begun = false;
    } else {
      cells.back() += c;
      has_begun |= c != ' ';
    }
  }
  for (std::string& cell : cells) cell = trimmed(cell);
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

/// Names of files and of classes may have spaces, so words that stand together stay together.
std::vector<std::string> split_at_spaces(std::string_view line) {
  std::vector<std::string> cells;
  std::vector<std::string> phrase;
  const auto end_phrase = [&] {
    if (!phrase.empty()) cells.push_back(join(phrase, " "));
    phrase.clear();
  };
  const std::vector<std::string> words = split(line, ' ');
  for (size_t i = 0; i < words.size(); ++i) {
    if (parse_number(words[i]) && (phrase.empty() || i + 1 == words.size())) {
      end_phrase();
      cells.push_back(words[i]);
    } else {
      phrase.push_back(words[i]);
      if (has_image_ending(words[i])) end_phrase();
    }
  }
  end_phrase();
  return cells;
}

std::optional<char> find_separator(const std::vector<Row>& rows) {
  std::optional<char> best;
  int64_t most = (std::ssize(rows) + 1) / 2 - 1;
  for (const char separator : {'\t', ';', ',', '|'}) {
    const int64_t count = std::ranges::count_if(rows, [&](const Row& row) {
      return row.text.find(separator) != row.text.npos &&
             (row.text.ends_with(separator) || split(row.text, separator).size() > 1);
    });
    if (count > most) most = count, best = separator;
  }
  return best;
}

}  // namespace

std::string decode_text(ByteSpan contents) {
  std::string_view raw = as_text(contents);
  std::string converted;
  if (raw.starts_with("\xFF\xFE") || raw.starts_with("\xFE\xFF")) raw = converted = from_utf16(raw);
  if (raw.starts_with("\xEF\xBB\xBF")) raw.remove_prefix(3);
  if (raw.starts_with("PK\x03\x04")) bad_input("is a workbook or a zip archive; save it as CSV");
  if (raw.find('\0') != raw.npos) bad_input("is not text in UTF-8; save it as that");
  std::string text;
  text.reserve(raw.size());
  for (size_t i = 0; i < raw.size(); ++i) {
    // Text mode on Windows doubles the \r that Python's csv module writes.
    if (raw[i] == '\n' && i > 0 && raw[i - 1] == '\r') continue;
    if (raw.substr(i).starts_with("\r\r\n")) continue;
    text += raw[i] == '\r' ? '\n' : raw[i];
  }
  return text;
}

std::vector<Row> parse_table(std::string_view text) {
  if (std::ssize(text) > kMaxTableBytes)
    bad_input("is larger than the limit of {} for a table", size_text(kMaxTableBytes));
  std::vector<Row> rows;
  for (int64_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.starts_with("# ") || line.starts_with("sep=") ||
        line.find_first_not_of(" \t,;\"#") == line.npos) {
      continue;
    }
    if (std::ssize(rows) == kMaxListedFiles)
      bad_input("has more than the limit of {} rows", kMaxListedFiles);
    rows.push_back({number, std::string(line)});
  }
  const std::optional<char> separator = find_separator(rows);
  for (Row& row : rows) {
    row.cells = separator ? split(row.text, *separator) : split_at_spaces(row.text);
    row.text = trimmed(row.text);
  }
  std::erase_if(rows, [](const Row& row) { return row.cells.empty(); });
  return rows;
}

std::optional<double> parse_number(std::string_view cell) {
  std::string text(cell.substr(cell.starts_with('+') ? 1 : 0));
  std::replace(text.begin(), text.end(), ',', '.');
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(number))
    return std::nullopt;
  return number;
}

std::optional<int64_t> parse_whole(std::string_view cell) {
  const std::optional<double> number = parse_number(cell);
  if (!number || *number != std::floor(*number) || std::abs(*number) > 0x1p53) return std::nullopt;
  return static_cast<int64_t>(*number);
}

}  // namespace tg::labels
