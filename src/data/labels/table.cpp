#include "data/labels/table.hpp"

#include <csv.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <memory>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/words.hpp"
#include "data/samples/file_list.hpp"

namespace tg::labels {
namespace {

/// The cells of one line of CSV. A run of spaces and tabs counts as one `separator` of ' '.
std::vector<std::string> split(std::string line, char separator) {
  if (separator == ' ') std::ranges::replace(line, '\t', ' ');
  std::vector<std::string> cells;
  const auto add_cell = [](void* text, size_t size, void* to) {
    static_cast<decltype(cells)*>(to)->push_back(trimmed({static_cast<char*>(text), size}));
  };
  csv_parser parser{};
  csv_init(&parser, 0);
  const std::unique_ptr<csv_parser, decltype(&csv_free)> owner(&parser, csv_free);
  csv_set_delim(&parser, separator);
  csv_set_blk_size(&parser, line.size() + 1);
  if (csv_parse(&parser, line.data(), line.size(), add_cell, nullptr, &cells) != line.size())
    throw std::bad_alloc();
  csv_fini(&parser, add_cell, nullptr, &cells);
  if (separator == ' ') std::erase(cells, "");
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

/// Names of files and of classes may have spaces, so words that stand together stay together.
std::vector<std::string> split_at_spaces(const std::string& line) {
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
