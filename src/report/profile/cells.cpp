#include "report/profile/cells.hpp"

#include <fmt/core.h>

#include <map>
#include <set>

#include "base/text.hpp"
#include "report/table.hpp"

namespace tg::report {

std::string number(double value) {
  std::string text = fmt::format("{:.0f}", value);
  for (auto at = std::ssize(text) - 3; at > (text[0] == '-' ? 1 : 0); at -= 3)
    text.insert(text.begin() + at, ',');
  return text;
}

std::vector<std::string> short_layer_names(std::vector<std::string> names) {
  const auto main = [](const std::string& name) {
    return name.substr(0, std::max<size_t>(name.find(';'), 1));
  };
  std::map<std::string, std::set<std::string>> by_main;
  for (const std::string& name : names) by_main[main(name)].insert(name);
  for (std::string& name : names)
    name = printable(by_main[main(name)].size() > 1 ? name : main(name));
  return short_names(std::move(names), kNameWidth);
}

}  // namespace tg::report
