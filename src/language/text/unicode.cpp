#include "language/text/unicode.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/bytes.hpp"
#include "base/error.hpp"

namespace tg::language {
namespace {

/// Gives a negative number if `bytes` start with no whole character.
int64_t decode_character(std::string_view bytes, int32_t& point) {
  return utf8proc_iterate(as_bytes(bytes).data(), std::ssize(bytes), &point);
}

/// Whether more bytes could make a character of these.
bool starts_character(std::string_view bytes) {
  int32_t point = 0;
  // The second byte of some characters cannot be the lowest, and of others not the highest.
  return std::ranges::any_of(std::array{'\x80', '\xBF'}, [&](char filler) {
    return decode_character(std::string(bytes) + std::string(3, filler), point) > std::ssize(bytes);
  });
}

/// Visible bytes of Latin-1 stand for themselves, and the others get the characters from 256 on.
constexpr auto kSpellings = [] {
  std::array<int32_t, 256> points{};
  for (int32_t byte = 0, next = 256; byte < 256; ++byte) {
    const bool is_visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    points[byte] = is_visible ? byte : next++;
  }
  return points;
}();

}  // namespace

size_t character_size(std::string_view text) { return utf8proc_utf8class[as_bytes(text)[0]]; }

bool is_valid_utf8(std::string_view text) { return as_valid_utf8(text) == text; }

std::string as_valid_utf8(std::string_view bytes) {
  std::string text;
  for (int32_t point = 0; !bytes.empty();) {
    int64_t size = decode_character(bytes, point);
    text += size > 0 ? bytes.substr(0, size) : "\xEF\xBF\xBD";
    if (size < 0) {
      for (size = 1; size < std::ssize(bytes) && starts_character(bytes.substr(0, size + 1));)
        ++size;
    }
    bytes.remove_prefix(size);
  }
  return text;
}

size_t whole_characters(std::string_view bytes) {
  for (size_t tail = 1; tail <= std::min<size_t>(3, bytes.size()); ++tail) {
    if (starts_character(bytes.substr(bytes.size() - tail))) return bytes.size() - tail;
  }
  return bytes.size();
}

std::string normalised(std::string_view text, std::string_view form) {
  const int options = UTF8PROC_STABLE |
                      (form.ends_with('C') ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
                      (form.starts_with("NFK") ? UTF8PROC_COMPAT : 0);
  uint8_t* result = nullptr;
  const int64_t size = utf8proc_map(as_bytes(text).data(), std::ssize(text), &result,
                                    static_cast<utf8proc_option_t>(options));
  const std::unique_ptr<uint8_t, void (*)(void*)> owner(result, std::free);
  if (size < 0) bad_input("the text cannot be normalised: {}", utf8proc_errmsg(size));
  return {result, result + size};
}

std::string escaped_as_in_python(std::string_view text, char mark) {
  std::string escaped;
  while (!text.empty()) {
    int32_t point = 0;
    const int64_t size = std::max<int64_t>(decode_character(text, point), 1);
    const char category = utf8proc_category_string(point)[0];
    if (point == mark || point == '\\') {
      escaped += {'\\', text[0]};
    } else if (point == '\n' || point == '\t' || point == '\r') {
      escaped += {'\\', point == '\n' ? 'n' : point == '\t' ? 't' : 'r'};
    } else if (point > 0xFFFF && category == 'C') {
      escaped += fmt::format("\\U{:08x}", point);
    } else if (point != ' ' && (category == 'C' || category == 'Z')) {
      escaped += point > 0xFF ? fmt::format("\\u{:04x}", point) : fmt::format("\\x{:02x}", point);
    } else {
      escaped += text.substr(0, size);
    }
    text.remove_prefix(size);
  }
  return escaped;
}

std::string spell_bytes(std::string_view bytes) {
  std::string text;
  for (const uint8_t byte : as_bytes(bytes)) {
    uint8_t character[4];
    text.append(character, character + utf8proc_encode_char(kSpellings[byte], character));
  }
  return text;
}

std::string spelled_bytes(std::string_view text) {
  static constexpr auto kBytes = [] {
    std::array<int16_t, 512> bytes{};
    bytes.fill(-1);
    for (int16_t byte = 0; byte < 256; ++byte) bytes[kSpellings[byte]] = byte;
    return bytes;
  }();
  std::string bytes;
  for (std::string_view rest = text; !rest.empty();) {
    int32_t point = 0;
    const int64_t size = decode_character(rest, point);
    if (size < 0 || point >= std::ssize(kBytes) || kBytes[point] < 0) return std::string(text);
    bytes += static_cast<char>(kBytes[point]);
    rest.remove_prefix(size);
  }
  return bytes;
}

}  // namespace tg::language
