#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace tg::language {

/// A regular expression with Unicode's classes, as tokenizer.json has them.
class Pattern {
 public:
  /// A part of a text, which either matches or lies between matches.
  struct Part {
    std::string_view text;
    bool matches;
  };

  /// An expression that is wrong is bad input.
  explicit Pattern(std::string_view expression);
  /// A pattern that matches just this text.
  static Pattern literal(std::string_view text);

  /// Cuts valid UTF-8 into parts that are not empty. An expression that takes too long is bad
  /// input.
  std::vector<Part> split(std::string_view text) const;

 private:
  std::shared_ptr<void> code_;
};

}  // namespace tg::language
