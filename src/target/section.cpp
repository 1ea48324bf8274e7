#include "target/section.hpp"

#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "base/text.hpp"
#include "target/units.hpp"

namespace tg {
namespace {

/// What editors and web pages leave in a file that TOML forbids, and that is hard to see.
std::string_view likely_cause(std::string_view text) {
  const auto has = [&](std::string_view part) { return text.find(part) != std::string_view::npos; };
  if (has("\xC2\xA0")) return "; it has no-break spaces: replace them with plain ones";
  return has("```") ? "; remove the ``` lines around it" : "";
}

/// For a line such as `clock_mhz = 1 GHz`.
std::string unit_fix(std::string_view text, size_t number) {
  while (number-- > 1) text.remove_prefix(std::min(text.find('\n'), text.size() - 1) + 1);
  const std::string_view line = text.substr(0, text.find_first_of("#\n"));
  const auto trimmed = [](std::string_view part) {
    part.remove_prefix(std::min(part.find_first_not_of(" \t"), part.size()));
    return part.substr(0, part.find_last_not_of(" \t\r") + 1);
  };
  const size_t equals = line.find('=');
  if (equals == std::string_view::npos) return "";
  const std::string_view key = trimmed(line.substr(0, equals));
  const std::string_view value = trimmed(line.substr(equals + 1));
  const std::optional<double> meant = in_unit_of(key, value);
  const bool has_unit = meant && std::isalpha(static_cast<unsigned char>(value.back()));
  return has_unit ? fmt::format("; write `{} = {:.12g}`", printable(key), *meant) : "";
}

}  // namespace

toml::table parse_versioned(std::string_view text, std::string_view kind, int64_t format,
                            int64_t most_bytes) {
  if (std::ssize(text) > most_bytes)
    bad_input("a {} takes at most {}", kind, size_text(most_bytes));
  toml::table table;
  try {
    table = toml::parse(decode_text(as_bytes(text)));
  } catch (const toml::parse_error& error) {
    const std::string fix = unit_fix(text, error.source().begin.line);
    bad_input("line {}: {}{}", error.source().begin.line, printable(error.description()),
              fix.empty() ? likely_cause(text) : fix);
  }
  Section top(table, "");
  if (!top.has("format")) bad_input("a {} starts with `format = {}`", kind, format);
  if (top.integer("format", 1, INT32_MAX) > format)
    top.reject("format", fmt::format("is newer than this release, which reads up to {}", format));
  return table;
}

bool Section::has(const std::string& key) {
  asked_.push_back(key);
  return table_.contains(key);
}

std::vector<std::string> Section::keys() const {
  std::vector<std::string> found;
  for (const auto& [key, node] : table_) found.emplace_back(key.str());
  return found;
}

const toml::node& Section::require(const std::string& key) {
  if (!has(key)) {
    for (const std::string& present : keys()) {
      const bool is_known = std::find(asked_.begin(), asked_.end(), present) != asked_.end();
      const bool is_close = present.size() <= key.size() + 1 && key.size() <= present.size() + 1 &&
                            !suggestion(present, {&key, 1}).empty();
      if (!is_known) reject_other_unit(present, key);
      if (!is_known && is_close) {
        reject(present, fmt::format("is given, but {} is missing", quote(key)));
      }
    }
    // A table that was merged or made by a setting has no line of its own.
    const auto line = path_.empty() ? 0 : table_.source().begin.line;
    bad_input("{}{} is missing{}", line > 0 ? fmt::format("line {}: ", line) : "",
              quote(path_ + key),
              path_.starts_with("npu") || key == "memory"
                  ? "; `tensorglass targets NAME` shows all keys of a like target"
                  : "");
  }
  return *table_.get(key);
}

void Section::reject_other_unit(const std::string& written, const std::string& key) const {
  if (!differ_in_unit(written, key)) return;
  const toml::node& node = *table_.get(written);
  std::optional<double> value = node.value<double>();
  value = value ? in_unit_of(key, written, *value) : in_unit_of(key, node.value_or(""));
  reject(written, value ? fmt::format("is no known key; write `{} = {:.12g}`", key, *value)
                        : fmt::format("is no known key; give {}, in that unit", quote(key)));
}

std::string Section::number_hint(const std::string& key, double least, double most) const {
  const toml::node& node = *table_.get(key);
  if (const std::optional<double> value = node.value<double>())
    return unit_hint(key, *value, least, most);
  const std::optional<double> meant = in_unit_of(key, node.value_or(""));
  return meant ? fmt::format(", without quotes or a unit; write `{} = {:.12g}`", key, *meant)
               : ", without quotes or a unit";
}

void Section::reject(const std::string& key, std::string_view why) const {
  const toml::node* node = table_.get(key);
  const auto line = node ? node->source().begin.line : 0;
  bad_input("{}{} {}", line > 0 ? fmt::format("line {}: ", line) : "", quote(path_ + key), why);
}

int64_t Section::integer(const std::string& key, int64_t least, int64_t most) {
  const toml::node& node = require(key);
  const std::optional<int64_t> value = node.is_number() ? node.value<int64_t>() : std::nullopt;
  if (!value || *value < least || *value > most) {
    reject(key,
           fmt::format("must be a whole number from {} to {}{}", least, most,
                       number_hint(key, static_cast<double>(least), static_cast<double>(most))));
  }
  return *value;
}

int64_t Section::power_of_two(const std::string& key, int64_t least, int64_t most) {
  // A small one is no slip of the unit.
  if (const auto given = require(key).value<int64_t>(); given && *given > 0 && *given < least)
    reject(key, fmt::format("must be a power of two from {} to {}", least, most));
  const int64_t value = integer(key, least, most);
  const auto below = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(value)));
  if (below != value)
    reject(key, fmt::format("must be a power of two, such as {} or {}", below, 2 * below));
  return value;
}

double Section::number(const std::string& key, double least, double most) {
  const std::optional<double> value = require(key).value<double>();
  if (!value || !(*value >= least && *value <= most)) {
    reject(key, fmt::format("must be a number from {} to {}{}", least, most,
                            number_hint(key, least, most)));
  }
  return *value;
}

bool Section::boolean(const std::string& key) {
  const std::optional<bool> value = require(key).value_exact<bool>();
  if (!value) reject(key, "must be true or false");
  return *value;
}

bool Section::is_text(const std::string& key, std::string_view value) const {
  return table_[key].value<std::string_view>() == value;
}

std::string Section::text(const std::string& key) {
  const std::optional<std::string> value = require(key).value<std::string>();
  if (!value) reject(key, "must be text in quotes");
  return *value;
}

std::string Section::choice(const std::string& key, const std::vector<std::string>& allowed) {
  std::string value = text(key);
  if (std::find(allowed.begin(), allowed.end(), value) == allowed.end()) {
    reject(key, fmt::format("is {}, which is none of: {}{}", quote(value),
                            printable(join(allowed, ", ")), suggestion(value, allowed)));
  }
  return value;
}

std::vector<std::string> Section::texts(const std::string& key) {
  const toml::array* list = require(key).as_array();
  if (!list || (!list->empty() && !list->is_homogeneous<std::string>()))
    reject(key, "must be a list of texts in quotes");
  std::vector<std::string> values;
  for (const toml::node& entry : *list) values.push_back(*entry.value<std::string>());
  return values;
}

std::vector<size_t> Section::choices(const std::string& key, std::span<const char* const> allowed) {
  const std::vector<std::string> words(allowed.begin(), allowed.end());
  std::vector<size_t> indices;
  for (const std::string& word : texts(key)) {
    indices.push_back(std::ranges::find(words, word) - words.begin());
    if (indices.back() < words.size()) continue;
    reject(key, fmt::format("names {}, which is none of: {}{}", quote(word), join(words, ", "),
                            suggestion(word, words)));
  }
  if (indices.empty()) reject(key, fmt::format("must name one or more of: {}", join(words, ", ")));
  return indices;
}

Extent Section::extent(const std::string& key) {
  constexpr int64_t kMost = 1024;
  const toml::array* list = require(key).as_array();
  const auto at = [&](size_t index) {
    const int64_t value = list && list->size() == 3 ? (*list)[index].value_or<int64_t>(0) : 0;
    if (value < 1 || value > kMost) {
      reject(key, fmt::format("must be [height, width, channels], each from 1 to {}", kMost));
    }
    return value;
  };
  return {at(0), at(1), at(2)};
}

Section Section::section(const std::string& key) {
  const toml::table* table = require(key).as_table();
  if (!table) reject(key, fmt::format("must be a table, such as [{}]", printable(path_ + key)));
  return {*table, path_ + key + "."};
}

std::optional<Section> Section::unless_false(const std::string& key) {
  if (!has(key) || table_[key].value_exact<bool>() == false) return std::nullopt;
  return section(key);
}

std::string Section::last_written(std::initializer_list<const char*> keys) const {
  return std::ranges::max(keys, {}, [&](const char* key) {
    const toml::node* node = table_.get(key);
    return node ? int64_t{node->source().begin.line} : -1;
  });
}

void Section::finish() const {
  for (const std::string& key : keys()) {
    if (std::find(asked_.begin(), asked_.end(), key) == asked_.end()) {
      for (const std::string& known : asked_) reject_other_unit(key, known);
      const std::string hint = suggestion(key, asked_);
      std::vector<std::string> known;
      for (const std::string& one : asked_) {
        if (std::ranges::count(known, one) == 0) known.push_back(one);
      }
      reject(key, "is no known key" +
                      (hint.empty() ? "; this table has " + printable(join(known, ", ")) : hint));
    }
  }
}

}  // namespace tg
