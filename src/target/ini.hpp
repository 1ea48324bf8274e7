#pragma once

#include <map>
#include <string>
#include <string_view>

namespace tg {

struct IniValue {
  std::string text;
  int line = 0;
};

/// By section, then by key in lower case.
using IniFile = std::map<std::string, std::map<std::string, IniValue>>;

/// The syntax of Python's configparser, and comments after values too. Errors name the line.
IniFile parse_ini(std::string_view text);

}  // namespace tg
