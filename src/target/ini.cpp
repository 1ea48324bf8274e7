#include "target/ini.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/words.hpp"

namespace tg {
namespace {

constexpr size_t kMaxIniBytes = 1 << 20;

/// Text that was copied from a web page has no-break spaces.
std::string with_plain_spaces(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    const bool is_no_break = text.substr(at, 2) == "\xC2\xA0";
    plain += is_no_break ? ' ' : text[at];
    at += is_no_break ? 1 : 0;
  }
  return plain;
}

}  // namespace

IniFile parse_ini(std::string_view text) {
  if (text.size() > kMaxIniBytes) bad_input("it is larger than {}", size_text(kMaxIniBytes));
  if (text.find('\0') != std::string_view::npos)
    bad_input("it is not text, or is saved as UTF-16; save it as UTF-8");
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  IniFile file;
  auto section = file.end();
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view raw = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(raw.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
    const std::string line = trimmed(with_plain_spaces(raw.substr(0, raw.find_first_of(";#"))));
    if (line.empty()) continue;
    const size_t mark = line.find_first_of("=:");
    if (line.starts_with('[') && line.ends_with(']')) {
      const auto [added, is_new] = file.try_emplace(trimmed(line.substr(1, line.size() - 2)));
      if (!is_new) bad_input("line {}: section {} is given twice", number, quote(added->first));
      section = added;
    } else if (mark == std::string::npos || section == file.end()) {
      bad_input("line {}: {} is neither a [section] nor a key=value in one", number,
                quote(line.substr(0, 60)));
    } else {
      const std::string key = lower_case(trimmed(line.substr(0, mark)));
      if (!section->second.try_emplace(key, IniValue{trimmed(line.substr(mark + 1)), number})
               .second)
        bad_input("line {}: {} is given twice", number, quote(key));
    }
  }
  return file;
}

}  // namespace tg
