#include "common/settings.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "tensorglass/option_text.hpp"
#include "tensorglass/summary.hpp"

namespace tensorglass::hosts {
namespace {

/// A JSON list, or else items between commas.
std::vector<std::string> items_of(const std::string& key, const std::string& text) {
  std::vector<std::string> items;
  if (text.starts_with('[')) {
    const auto json = nlohmann::json::parse(text, nullptr, false);
    if (!json.is_array() || !std::ranges::all_of(json, &nlohmann::json::is_string))
      throw Error(ErrorKind::BadInput,
                  "option '" + key + R"(': write a list as a,b or as ["a", "b"])");
    for (const nlohmann::json& item : json) items.push_back(item);
    return items;
  }
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find(',', start), text.size());
    start = std::min(text.find_first_not_of(' ', start), end);
    if (end > start) items.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return items;
}

}  // namespace

Settings::Settings(const std::vector<std::pair<std::string, std::string>>& given) {
  for (auto [key, value] : given) {
    std::ranges::replace(key, '-', '_');
    if (key == "on_cpu") {
      on_host = items_of(key, value);
    } else if (key == "report") {
      report_folder = value;
    } else if (key == "set") {
      std::ranges::move(items_of(key, value), std::back_inserter(options.settings));
    } else {
      set_option(options, key, value, "plugin");
    }
  }
  if (options.target.empty()) return;
  // A CPU or a vendor profile has nothing to place, and would refuse the option.
  options.all_on_npu = target_info(options.target).has_npu;
}

}  // namespace tensorglass::hosts
