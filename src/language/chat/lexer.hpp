#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tg::language::jinja {

struct Lexeme {
  enum class Kind : uint8_t { Text, Name, Number, String, Symbol, End };

  Kind kind;
  std::string text;  ///< A String's escapes are resolved. The delimiters of tags are Symbols.
};

/// The lexemes of a template, with the space around its tags trimmed as Hugging Face has Jinja do:
/// a statement or a comment takes its indentation and its line break with it.
class Lexemes {
 public:
  explicit Lexemes(std::string_view source);

  const Lexeme& peek(size_t ahead = 0) const {
    return all_[std::min(next_ + ahead, all_.size() - 1)];
  }
  Lexeme take();
  /// These three functions are about a Symbol or a Name with this text.
  bool is(std::string_view text, size_t ahead = 0) const;
  bool accept(std::string_view text);
  void expect(std::string_view text);
  std::string name();

  [[noreturn]] void fail(std::string_view expected) const;

 private:
  void read_tag(std::string_view& rest, std::string_view end);

  std::vector<Lexeme> all_;
  size_t next_ = 0;
};

}  // namespace tg::language::jinja
