#include "data/labels/class_names.hpp"

#include <algorithm>
#include <charconv>
#include <set>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "base/words.hpp"
#include "data/labels/json.hpp"
#include "data/labels/table.hpp"
#include "data/samples/file_list.hpp"

namespace tg::labels {
namespace {

using Entries = std::vector<std::pair<int64_t, std::string>>;

std::string loose(std::string_view name) {
  std::string key = folded(trimmed(name));
  std::replace(key.begin(), key.end(), '_', ' ');
  return key;
}

std::string unquoted(std::string_view raw) {
  const std::string text = trimmed(raw.substr(0, raw.find_last_not_of(",; \t") + 1));
  const bool is_quoted =
      text.size() > 2 && (text[0] == '"' || text[0] == '\'') && text.back() == text[0];
  return is_quoted ? text.substr(1, text.size() - 2) : text;
}

/// Parses a line such as "3 cat", "3,cat" or "3: 'cat',".
std::optional<Entries::value_type> numbered(std::string_view line) {
  constexpr std::string_view kMarks = " \t,;:|";
  int64_t number = 0;
  const size_t start = line.starts_with('"') ? 1 : 0;
  const auto [end, error] = std::from_chars(&line[start], line.data() + line.size(), number);
  const std::string_view rest = line.substr(std::min(end - line.data() + start, line.size()));
  const size_t name = rest.find_first_not_of(kMarks);
  if (error != std::errc() || name == 0 || name == rest.npos) return std::nullopt;
  return {{number, unquoted(rest.substr(name))}};
}

Entries from_lines(std::string_view text) {
  const std::vector<Row> rows = parse_table(text);
  Entries plain, with_numbers;
  for (const Row& row : rows) {
    plain.emplace_back(plain.size(), unquoted(row.text));
    if (auto entry = numbered(row.text)) with_numbers.push_back(std::move(*entry));
  }
  // Only a title and a header may lack a number. Names such as "20 km/h" do not start near 0.
  const size_t heading = rows.size() - with_numbers.size();
  const bool is_numbered = with_numbers.size() > heading && heading <= 3 &&
                           std::ranges::min(with_numbers).first <= 1 &&
                           std::none_of(rows.begin(), rows.begin() + std::ptrdiff_t(heading),
                                        [](const Row& row) { return numbered(row.text); });
  return is_numbered ? with_numbers : plain;
}

Entries from_json(const Json& json) {
  const auto name_of = [](const Json& value) {
    if (value.is_string()) return value.get<std::string>();
    return join(value.get<std::vector<std::string>>(), ", ");
  };
  Entries entries;
  for (const auto& [key, value] : (json.contains("id2label") ? json["id2label"] : json).items()) {
    if (value.is_number_integer()) {
      entries.emplace_back(value.get<int64_t>(), key);
    } else {
      entries.emplace_back(parse_whole(key).value_or(-1), name_of(value));
    }
  }
  return entries;
}

}  // namespace

ClassNames::ClassNames(const std::string& path) : path_(path) {
  const Bytes contents = read_file(path);
  in_context([&] { return printable(path); },
             [&] {
               const std::string text = decode_text(contents);
               const Entries entries = looks_like_json(text)
                                           ? read_json(text, "a list of class names", from_json)
                                           : from_lines(text);
               if (entries.empty()) bad_input("has no class names; write one on each line");
               for (const auto& [number, name] : entries) add(number, name);
             });
}

void ClassNames::add(int64_t number, const std::string& name) {
  if (number < 0 || number >= INT32_MAX) bad_input("the class {} has no valid number", quote(name));
  count_ = std::max(count_, number + 1);
  numbers_[0].emplace(name, number);
  numbers_[1].emplace(loose(name), number);
  // A first word with a digit in it is a code, such as WordNet's.
  std::string_view rest = name;
  const std::string_view code = rest.substr(0, rest.find_first_of(" \t,"));
  std::set<std::string> parts;
  if (code.size() < rest.size() && code.find_first_of("0123456789") != code.npos) {
    rest.remove_prefix(code.size() + 1);
    parts = {loose(code), loose(rest)};
  }
  for (size_t start = 0; start < rest.size();) {
    const size_t end = std::min(rest.find(',', start), rest.size());
    parts.insert(loose(rest.substr(start, end - start)));
    start = end + 1;
  }
  for (const std::string& part : parts) numbers_[2].emplace(part, number);
}

std::optional<int64_t> ClassNames::find(std::string_view name) const {
  for (const auto& numbers : numbers_) {
    const auto [first, end] =
        numbers.equal_range(&numbers == numbers_ ? std::string(name) : loose(name));
    if (first == end) continue;
    if (std::next(first) != end) {
      bad_input("{} could be class {} or {} of {}; give its number, or make the names differ",
                quote(name), first->second, std::next(first)->second, printable(path_));
    }
    return first->second;
  }
  return std::nullopt;
}

void ClassNames::require_count(int64_t classes) const {
  if (empty() || count_ == classes) return;
  bad_input("{} names {} classes, but the model has {}{}", printable(path_), count_, classes,
            count_ + 1 == classes   ? "; if its class 0 is the background, add a line for that"
            : count_ - 1 == classes ? "; leave out any header or background, and count from 0"
                                    : "");
}

}  // namespace tg::labels
