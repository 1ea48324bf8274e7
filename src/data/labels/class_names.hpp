#pragma once

#include <map>
#include <optional>
#include <string>

namespace tg::labels {

/// What a model's classes are called.
class ClassNames {
 public:
  /// None.
  ClassNames() = default;

  /// Reads a name on each line, with or without its number in front, or a JSON list, or a JSON
  /// object of names and numbers. Errors name the file.
  explicit ClassNames(const std::string& path);

  bool empty() const { return count_ == 0; }
  /// The highest number and 1.
  int64_t count() const { return count_; }

  /// The class that has this name, whatever its case. A line such as "n01440764 tench, Tinca tinca"
  /// also gives each of its parts. A name that fits two classes is bad input.
  std::optional<int64_t> find(std::string_view name) const;

  /// Refuses, as bad input, names for another number of classes.
  void require_count(int64_t classes) const;

 private:
  void add(int64_t number, const std::string& name);

  std::string path_;
  int64_t count_ = 0;
  /// As written; loosely; and parts, loosely. The first that has a name decides.
  std::multimap<std::string, int64_t> numbers_[3];
};

}  // namespace tg::labels
