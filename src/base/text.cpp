#include "base/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>
#include <vector>

namespace tg {
namespace {

bool is_harmless(uint32_t point) {
  const bool control = point < 0x20 || (point >= 0x7F && point < 0xA0);
  const bool reorders =
      (point >= 0x2028 && point <= 0x202E) || (point >= 0x2066 && point <= 0x2069);
  const bool invalid = (point >= 0xD800 && point <= 0xDFFF) || point > 0x10FFFF;
  return !control && !reorders && !invalid;
}

/// The length of the harmless UTF-8 character that starts `text`, or 0.
size_t harmless_length(std::string_view text) {
  const auto first = static_cast<uint8_t>(text[0]);
  if (first < 0x80) return is_harmless(first) ? 1 : 0;
  const auto length = static_cast<size_t>(std::countl_one(first));
  if (length < 2 || length > 4 || length > text.size()) return 0;
  uint32_t point = first & (0x7FU >> length);
  for (size_t i = 1; i < length; ++i) {
    const auto next = static_cast<uint8_t>(text[i]);
    if (next >> 6 != 2) return 0;
    point = point << 6 | (next & 0x3FU);
  }
  constexpr uint32_t kLeastPoint[] = {0, 0, 0x80, 0x800, 0x10000};
  return point >= kLeastPoint[length] && is_harmless(point) ? length : 0;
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

std::string suggestion(std::string_view typed, std::span<const std::string> known) {
  size_t least = std::min<size_t>(typed.size() / 3 + 2, 6);
  std::string text;
  for (const std::string& name : known) {
    if (const size_t distance = edit_distance(typed.substr(0, 256), name); distance < least) {
      least = distance;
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
