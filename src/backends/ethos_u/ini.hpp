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

/// Reads the syntax of Python's configparser, and comments after values too. Errors name the line.
/// inih does not serve here: it cuts section names at 49 bytes and does not report empty or
/// repeated sections.
IniFile parse_ini(std::string_view contents);

}  // namespace tg
