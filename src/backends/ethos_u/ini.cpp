#include "backends/ethos_u/ini.hpp"

#include <sstream>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/words.hpp"

namespace tg {
namespace {

constexpr size_t kMaxIniBytes = 1 << 20;

}  // namespace

IniFile parse_ini(std::string_view contents) {
  if (contents.size() > kMaxIniBytes) bad_input("it is larger than {}", size_text(kMaxIniBytes));
  std::istringstream lines(decode_text(as_bytes(contents)));
  IniFile file;
  auto section = file.end();
  std::string raw;
  for (int number = 1; std::getline(lines, raw); ++number) {
    const std::string line = trimmed(raw.substr(0, raw.find_first_of(";#")));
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
