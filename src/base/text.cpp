#include "base/text.hpp"

#include <fmt/core.h>
#include <iconv.h>
#include <utf8proc.h>

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "base/error.hpp"

namespace tg {
namespace {

/// The length of the valid UTF-8 character that starts `text`, or 0 if there is none, or if it is a
/// control character or reorders the text.
size_t harmless_length(std::string_view text) {
  int32_t point = 0;
  const auto length = utf8proc_iterate(as_bytes(text).data(), std::ssize(text), &point);
  const bool is_control = point < 0x20 || (point >= 0x7F && point < 0xA0);
  const bool reorders =
      (point >= 0x2028 && point <= 0x202E) || (point >= 0x2066 && point <= 0x2069);
  return length < 0 || is_control || reorders ? 0 : length;
}

std::string from_utf16(std::string_view text) {
  std::string result(text.size() * 2, '\0');
  char* from = const_cast<char*>(text.data());
  char* to = result.data();
  size_t left = text.size(), room = result.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  const bool is_open = reinterpret_cast<intptr_t>(converter) != -1;
  if (is_open) iconv(converter, &from, &left, &to, &room), iconv_close(converter);
  if (left > 0) bad_input("cannot be read as the UTF-16 that it starts as; save it as UTF-8");
  result.resize(result.size() - room);
  return result;
}

/// The least insertions, deletions and substitutions that turn `a` into `b`.
/// Two neighbours that have changed places count as one mistake.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> before;
  for (size_t i = 0; i < a.size(); ++i) {
    const std::vector<size_t> earlier = std::exchange(before, row);
    row[0] = i + 1;
    for (size_t j = 1; j < row.size(); ++j) {
      row[j] =
          std::min({before[j - 1] + (a[i] == b[j - 1] ? 0 : 1), before[j] + 1, row[j - 1] + 1});
      if (i > 0 && j > 1 && a[i] == b[j - 2] && a[i - 1] == b[j - 1])
        row[j] = std::min(row[j], earlier[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

std::string decode_text(ByteSpan contents) {
  std::string_view raw = as_text(contents);
  std::string converted;
  if (raw.starts_with("\xFF\xFE") || raw.starts_with("\xFE\xFF")) raw = converted = from_utf16(raw);
  if (raw.starts_with("\xEF\xBB\xBF")) raw.remove_prefix(3);
  if (raw.starts_with("PK\x03\x04"))
    bad_input("is a workbook or a zip archive; if it is a table, save it as CSV");
  if (raw.find('\0') != raw.npos) bad_input("is not text in UTF-8; save it as that");
  std::string text;
  text.reserve(raw.size());
  for (size_t i = 0; i < raw.size(); ++i) {
    // Text mode on Windows doubles the \r that Python's csv module writes.
    if (raw[i] == '\n' && i > 0 && raw[i - 1] == '\r') continue;
    if (raw.substr(i).starts_with("\r\r\n")) continue;
    text += raw[i] == '\r' ? '\n' : raw[i];
  }
  return text;
}

std::string suggestion(std::string_view typed, std::span<const std::string> known) {
  size_t least = std::min<size_t>(typed.size() / 3 + 2, 6);
  std::string text;
  bool completes = false;
  for (const std::string& name : known) {
    const size_t distance = edit_distance(typed.substr(0, 256), name);
    // Of equally near names, one that starts with what was typed is the likelier.
    const bool wins_tie = !text.empty() && !completes && name.starts_with(typed);
    if (distance < least || (distance == least && wins_tie)) {
      least = distance;
      completes = name.starts_with(typed);
      text = fmt::format("; did you mean {}?", quote(name));
    }
  }
  return text;
}

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    if (const size_t length = harmless_length(text)) {
      shown += text.substr(0, length);
      text.remove_prefix(length);
    } else {
      shown += fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]));
      text.remove_prefix(1);
    }
  }
  return shown;
}

std::string quote(std::string_view text) { return fmt::format("'{}'", printable(text)); }

std::string join(std::span<const std::string> parts, std::string_view separator) {
  std::string joined;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i > 0) joined += separator;
    joined += parts[i];
  }
  return joined;
}

std::string list_text(std::span<const int64_t> numbers) {
  std::vector<std::string> parts;
  for (const int64_t number : numbers) parts.push_back(std::to_string(number));
  return fmt::format("[{}]", join(parts, ", "));
}

std::string size_text(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  const double kib = static_cast<double>(bytes) / 1024;
  return kib < 1024 ? fmt::format("{:.1f} KiB", kib) : fmt::format("{:.2f} MiB", kib / 1024);
}

}  // namespace tg
