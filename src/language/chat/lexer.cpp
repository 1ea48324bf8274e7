#include "language/chat/lexer.hpp"

#include <utf8proc.h>

#include <charconv>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tg::language::jinja {
namespace {

constexpr std::string_view kSpaces = " \t\r\n";

std::string_view take_front(std::string_view& rest, size_t count) {
  const std::string_view front = rest.substr(0, count);
  rest.remove_prefix(front.size());
  return front;
}

std::string take_escape(std::string_view& rest) {
  constexpr std::string_view kLetters = "ntr\\'\"", kMeanings = "\n\t\r\\'\"";
  const std::string_view letter = take_front(rest, 1);
  if (const size_t at = kLetters.find(letter); at != kLetters.npos)
    return std::string(1, kMeanings[at]);
  if (letter == "\n") return "";
  if (letter != "u" && letter != "x") return "\\" + std::string(letter);
  const std::string_view digits = take_front(rest, letter == "u" ? 4 : 2);
  int32_t point = -1;
  std::from_chars(digits.data(), digits.data() + digits.size(), point, 16);
  if (!utf8proc_codepoint_valid(point)) bad_input("it has the escape {}", quote(digits));
  uint8_t character[4];
  return {character, character + utf8proc_encode_char(point, character)};
}

std::string take_string(std::string_view& rest) {
  const char mark = take_front(rest, 1)[0];
  std::string text;
  for (;;) {
    if (rest.empty()) bad_input("a string does not end");
    const char c = take_front(rest, 1)[0];
    if (c == mark) return text;
    c == '\\' ? text += take_escape(rest) : text += c;
  }
}

Lexeme take_lexeme(std::string_view& rest) {
  using enum Lexeme::Kind;
  const auto take_while = [&](auto belongs) {
    return std::string(take_front(rest, std::ranges::find_if_not(rest, belongs) - rest.begin()));
  };
  const auto is_digit = [](uint8_t c) { return std::isdigit(c) != 0; };
  const auto is_letter = [](uint8_t c) { return std::isalnum(c) || c == '_'; };
  if (rest[0] == '"' || rest[0] == '\'') return {String, take_string(rest)};
  if (is_digit(rest[0])) {
    std::string number = take_while(is_digit);
    if (rest.size() > 1 && rest[0] == '.' && is_digit(rest[1])) {
      number += take_front(rest, 1);
      number += take_while(is_digit);
    }
    return {Number, number};
  }
  if (is_letter(rest[0])) return {Name, take_while(is_letter)};
  const std::string_view two = rest.substr(0, 2);
  const bool is_pair = two == "==" || two == "!=" || two == "<=" || two == ">=" || two == "//";
  return {Symbol, std::string(take_front(rest, is_pair ? 2 : 1))};
}

size_t next_tag(std::string_view rest) {
  for (size_t at = 0; at + 1 < rest.size(); ++at) {
    if (rest[at] == '{' && (rest[at + 1] == '{' || rest[at + 1] == '%' || rest[at + 1] == '#'))
      return at;
  }
  return rest.size();
}

}  // namespace

Lexemes::Lexemes(std::string_view source) {
  std::string_view rest = source.substr(0, source.size() - source.ends_with('\n'));
  while (!rest.empty()) {
    const bool starts_line = rest.data() == source.data() || rest.data()[-1] == '\n';
    std::string_view text = take_front(rest, next_tag(rest));
    const std::string_view opening = take_front(rest, 2);
    const bool is_statement = opening == "{%" || opening == "{#";
    const size_t indented = text.find_last_not_of(" \t") + 1;
    if (rest.starts_with('-')) {
      text = text.substr(0, text.find_last_not_of(kSpaces) + 1);
    } else if (is_statement && !rest.starts_with('+') &&
               (indented == 0 ? starts_line : text[indented - 1] == '\n')) {
      text = text.substr(0, indented);
    }
    if (rest.starts_with('-') || rest.starts_with('+')) rest.remove_prefix(1);
    if (!text.empty()) all_.push_back({Lexeme::Kind::Text, std::string(text)});
    if (opening.empty()) break;
    if (opening == "{#") {
      if (rest.find("#}") == rest.npos) bad_input("a comment does not end");
      rest.remove_prefix(rest.find("#}") + 2);
    } else {
      all_.push_back({Lexeme::Kind::Symbol, std::string(opening)});
      read_tag(rest, is_statement ? "%}" : "}}");
    }
    const char control = rest.data()[-3];
    if (control == '-') take_front(rest, rest.find_first_not_of(kSpaces));
    if (is_statement && control != '+' && rest.starts_with('\n')) rest.remove_prefix(1);
  }
  all_.push_back({Lexeme::Kind::End, "the end"});
}

void Lexemes::read_tag(std::string_view& rest, std::string_view end) {
  // This limit bounds the depth of an expression, however it is nested or chained.
  constexpr int kMostLexemes = 1000;
  for (int count = 0, braces = 0; count < kMostLexemes; ++count) {
    take_front(rest, rest.find_first_not_of(kSpaces));
    if (rest.empty()) bad_input("a tag does not end");
    const size_t control = rest[0] == '-' || rest[0] == '+';
    if (braces == 0 && rest.substr(control).starts_with(end)) {
      rest.remove_prefix(control + end.size());
      return all_.push_back({Lexeme::Kind::Symbol, std::string(end)});
    }
    braces += (rest[0] == '{') - (rest[0] == '}');
    all_.push_back(take_lexeme(rest));
  }
  bad_input("a tag is longer than the limit of {} words and signs", kMostLexemes);
}

Lexeme Lexemes::take() {
  if (peek().kind == Lexeme::Kind::End) fail("more");
  return all_[next_++];
}

bool Lexemes::is(std::string_view text, size_t ahead) const {
  const Lexeme& next = peek(ahead);
  return (next.kind == Lexeme::Kind::Symbol || next.kind == Lexeme::Kind::Name) &&
         next.text == text;
}

bool Lexemes::accept(std::string_view text) { return is(text) && (++next_, true); }

void Lexemes::expect(std::string_view text) {
  if (!accept(text)) fail(quote(text));
}

std::string Lexemes::name() {
  if (peek().kind != Lexeme::Kind::Name) fail("a name");
  return take().text;
}

void Lexemes::fail(std::string_view expected) const {
  bad_input("it has {} where {} should be", quote(peek().text.substr(0, 40)), expected);
}

}  // namespace tg::language::jinja
