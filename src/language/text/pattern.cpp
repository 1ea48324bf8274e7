#include "language/text/pattern.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/error.hpp"
#include "base/poll.hpp"
#include "base/text.hpp"

namespace tg::language {
namespace {

/// PCRE2 counts the Mongolian vowel separator as a space, which Unicode does not.
std::string with_unicode_spaces(std::string_view expression) {
  std::string result;
  for (size_t i = 0; i < expression.size(); ++i) {
    const std::string_view item = expression.substr(i, expression[i] == '\\' ? 2 : 1);
    result += item == "\\s" ? "\\p{White_Space}" : item == "\\S" ? "\\P{White_Space}" : item;
    i += item.size() - 1;
  }
  return result;
}

std::string regex_error(int code) {
  PCRE2_UCHAR text[256];
  pcre2_get_error_message(code, text, sizeof text);
  return reinterpret_cast<const char*>(text);
}

}  // namespace

Pattern::Pattern(std::string_view expression) {
  const std::string own = with_unicode_spaces(expression);
  int error = 0;
  PCRE2_SIZE where = 0;
  pcre2_code* code = pcre2_compile(
      as_bytes(own).data(), own.size(),
      PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &error, &where, nullptr);
  if (!code)
    bad_input("the pattern {} is wrong: {}", quote(expression.substr(0, 200)), regex_error(error));
  code_.reset(code, pcre2_code_free);
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
}

Pattern Pattern::literal(std::string_view text) {
  std::string expression;
  for (const char c : text) {
    if (std::ispunct(static_cast<uint8_t>(c))) expression += '\\';
    expression += c;
  }
  return Pattern(expression);
}

std::vector<Pattern::Part> Pattern::split(std::string_view text) const {
  poll_caller();
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  if (!match) throw std::bad_alloc();
  const PCRE2_SIZE* ends = pcre2_get_ovector_pointer(match.get());
  std::vector<Part> parts;
  size_t done = 0;
  while (done < text.size()) {
    const int found =
        pcre2_match(static_cast<const pcre2_code*>(code_.get()), as_bytes(text).data(), text.size(),
                    done, PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), nullptr);
    if (found == PCRE2_ERROR_NOMATCH) break;
    if (found < 0) bad_input("the tokeniser's pattern fails on the text: {}", regex_error(found));
    if (ends[0] > done) parts.push_back({text.substr(done, ends[0] - done), false});
    parts.push_back({text.substr(ends[0], ends[1] - ends[0]), true});
    done = ends[1];
  }
  if (done < text.size()) parts.push_back({text.substr(done), false});
  return parts;
}

}  // namespace tg::language
