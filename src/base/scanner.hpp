#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tg {

/// `text` in double quotes, such that Scanner::string() gives back every byte.
std::string string_literal(std::string_view text);

/// Reads the tokens of one line of our text forms. `#` starts a comment. Whatever is not as
/// expected is bad input.
class Scanner {
 public:
  explicit Scanner(std::string_view line) : rest_(line) {}

  static bool is_word_character(char c);

  bool at_end();
  bool peek(char symbol);
  /// Consumes `token`, punctuation or a whole word, if it comes next.
  bool accept(std::string_view token);
  void expect(std::string_view token);
  void expect_end();

  std::string_view word();
  std::string string();
  int64_t integer();  ///< Decimal, or hexadecimal after 0x.
  float float32();
  double float64();

  /// Calls `item` for each entry of a comma-separated list between `open` and `close`.
  template <class Item>
  void list(std::string_view open, std::string_view close, const Item& item) {
    expect(open);
    if (accept(close)) return;
    do item();
    while (accept(","));
    expect(close);
  }
  std::vector<int64_t> integers();

  [[noreturn]] void fail(std::string_view expected);

 private:
  template <class Number, class... Base>
  Number number(Base... base);

  std::string_view rest_;
};

/// Calls `statement` with a Scanner for each line of `file` that holds one. Errors name the line.
template <class Statement>
void for_each_statement(std::string_view file, const Statement& statement) {
  const std::string decoded = decode_text(as_bytes(file));
  std::string_view text = decoded;
  for (int line = 1; !text.empty(); ++line) {
    const size_t end = std::min(text.find('\n'), text.size() - 1) + 1;
    Scanner scanner(text.substr(0, end));
    text.remove_prefix(end);
    if (scanner.at_end()) continue;
    in_context([&] { return fmt::format("line {}", line); },
               [&] {
                 statement(scanner);
                 scanner.expect_end();
               });
  }
}

}  // namespace tg
