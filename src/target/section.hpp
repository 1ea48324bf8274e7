#pragma once

#include <toml++/toml.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/extent.hpp"
#include "target/numbers.hpp"

namespace tg {

/// The tables of a user's `kind` of file, whose key `format` may be at most `format`.
toml::table parse_versioned(std::string_view text, std::string_view kind, int64_t format,
                            int64_t most_bytes);

/// Reads the keys of one TOML table. A missing, wrong or unknown one is bad input that names its
/// line.
class Section {
 public:
  Section(const toml::table& table, std::string path) : table_(table), path_(std::move(path)) {}

  const toml::table& table() const { return table_; }
  bool has(const std::string& key);
  std::vector<std::string> keys() const;
  int64_t integer(const std::string& key, int64_t least, int64_t most);
  int64_t power_of_two(const std::string& key, int64_t least, int64_t most);
  double number(const std::string& key, double least, double most);
  /// Each of these two sets `value` if the key is there. The integer has at most 32 bits.
  template <class Number>
  void take_number(const std::string& key, Number& value, double least, double most) {
    if (has(key)) value = number(key, least, most);
  }
  template <class Integer>
  void take_integer(const std::string& key, Integer& value, int64_t least, int64_t most) {
    if (has(key)) value = static_cast<int32_t>(integer(key, least, most));
  }
  bool boolean(const std::string& key);
  bool is_text(const std::string& key, std::string_view value) const;
  std::string text(const std::string& key);
  /// Text that must be one of `allowed`.
  std::string choice(const std::string& key, const std::vector<std::string>& allowed);
  /// Sets `value` if the key is there.
  template <class Enum>
  void word(const std::string& key, Enum& value) {
    if (has(key)) value = from_word<Enum>(key, choice(key, words_of(value)));
  }
  std::vector<std::string> texts(const std::string& key);
  /// A list, not empty, of some of `allowed`; by index.
  std::vector<size_t> choices(const std::string& key, std::span<const char* const> allowed);
  Extent extent(const std::string& key);
  Section section(const std::string& key);
  /// Nothing if it is missing, or `false`, which is how a file takes back an inherited table.
  std::optional<Section> unless_false(const std::string& key);

  [[noreturn]] void reject(const std::string& key, std::string_view why) const;
  /// Call last: refuses any key that was not asked for.
  void finish() const;
  /// The one to blame among keys that are wrong together; an inherited key has no line.
  std::string last_written(std::initializer_list<const char*> keys) const;

 private:
  const toml::node& require(const std::string& key);
  /// What to write for a number that is out of range, or that has a unit.
  std::string number_hint(const std::string& key, double least, double most) const;
  /// Refuses `written` if it is `key` in another unit.
  void reject_other_unit(const std::string& written, const std::string& key) const;

  const toml::table& table_;
  std::string path_;
  std::vector<std::string> asked_;
};

}  // namespace tg
