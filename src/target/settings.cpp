#include "target/settings.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "target/firmware.hpp"
#include "target/units.hpp"

namespace tg {
namespace {

void list_paths(const toml::table& table, const std::string& prefix,
                std::vector<std::string>& paths) {
  for (const auto& [key, node] : table) {
    const std::string path = paths.emplace_back(prefix + std::string(key.str()));
    if (const toml::table* inner = node.as_table()) list_paths(*inner, path + ".", paths);
  }
}

/// Keys that a target may have, though no built-in one does.
constexpr const char* kRareKeys[] = {"npu.without",
                                     "npu.limits",
                                     "quantisation.arithmetic",
                                     "quantisation.arithmetic.rounding",
                                     "quantisation.arithmetic.accumulator_bits",
                                     "quantisation.arithmetic.partial_sum_depth",
                                     "quantisation.arithmetic.partial_sum_bits",
                                     "quantisation.arithmetic.unsigned_inputs"};

std::optional<std::string> only_match(const std::vector<std::string>& paths,
                                      const std::string& field) {
  if (std::ranges::count(paths, field) > 0) return field;
  std::vector<std::string> matches;
  std::ranges::copy_if(paths, std::back_inserter(matches),
                       [&](const std::string& path) { return path.ends_with("." + field); });
  if (matches.size() > 1)
    bad_input("{} could be any of: {}", quote(field), printable(join(matches, ", ")));
  return matches.empty() ? std::nullopt : std::optional(matches[0]);
}

/// A key that the target does not have yet goes into the table that the start of `field` names.
std::string path_of(const toml::table& table, const std::string& field) {
  std::vector<std::string> paths;
  list_paths(table, "", paths);
  std::vector<std::string> rare = firmware_keys();
  rare.insert(rare.end(), std::begin(kRareKeys), std::end(kRareKeys));
  for (const std::string& start : {field, field.substr(0, field.rfind('.'))}) {
    std::optional<std::string> path = only_match(paths, start);
    if (!path) path = only_match(rare, start);
    if (path) return *path + field.substr(start.size());
  }
  if (field.find('.') != std::string::npos) return field;
  paths.insert(paths.end(), rare.begin(), rare.end());
  for (std::string& path : paths) path.erase(0, path.rfind('.') + 1);
  bad_input("it has no field {}{}", quote(field), suggestion(field, paths));
}

void assign(toml::table& table, const std::string& key, const std::string& text) {
  if (const std::optional<double> number = in_unit_of(key, text)) {
    const bool is_whole = std::abs(*number) < 1e18 && *number == std::round(*number);
    is_whole ? table.insert_or_assign(key, static_cast<int64_t>(*number))
             : table.insert_or_assign(key, *number);
    return;
  }
  try {
    const toml::table parsed = toml::parse("value = " + text);
    table.insert_or_assign(key, *parsed.get("value"));
  } catch (const toml::parse_error&) {
    const std::string word = printable(text);
    table[key].is_array() || key == "without" ? table.insert_or_assign(key, toml::array{word})
                                              : table.insert_or_assign(key, word);
  }
}

}  // namespace

std::optional<std::string> find_field(const toml::table& table, const std::string& field) {
  std::vector<std::string> paths;
  list_paths(table, "", paths);
  return only_match(paths, field);
}

void apply_setting(toml::table& table, std::string_view setting) {
  const size_t equals = setting.find('=');
  if (equals == 0 || equals == std::string_view::npos || equals + 1 == setting.size())
    bad_input("{} must be FIELD=VALUE, such as npu.clock_mhz=800", quote(setting));
  std::string path = path_of(table, printable(setting.substr(0, equals)));
  if (std::ranges::count(path, '.') > 8) bad_input("it has no field {}", quote(path));
  toml::table* inner = &table;
  for (size_t dot = 0; (dot = path.find('.')) != std::string::npos; path.erase(0, dot + 1)) {
    const std::string key = path.substr(0, dot);
    inner = inner->emplace<toml::table>(key).first->second.as_table();
    if (!inner) bad_input("{} is no table, so it has no fields", quote(key));
  }
  assign(*inner, path, std::string(setting.substr(equals + 1)));
}

}  // namespace tg
