#include "report/comparison.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "base/words.hpp"
#include "report/json.hpp"

namespace tg::report {
namespace {

std::string figure(const std::optional<double>& value) {
  if (!value) return "-";
  return fmt::format("{:.{}f}", *value, *value >= 100 ? 0 : *value >= 10 ? 1 : *value >= 1 ? 2 : 3);
}

std::string accuracy_text(const Standing& row) {
  if (!row.is_accuracy_known) return "-";
  if (!row.sqnr_db) return "as it came";
  const std::string sqnr = fmt::format("{:.1f} dB", *row.sqnr_db);
  if (!row.score) return sqnr;
  return fmt::format("{}, {} {:.1f} of {:.1f}", sqnr, row.score->metric, row.score->after,
                     row.score->before);
}

std::vector<std::string> cells(const Standing& row) {
  const auto mebibytes =
      row.external_bytes ? std::optional(*row.external_bytes / (1 << 20)) : std::nullopt;
  const auto speedup = row.cpu_milliseconds && row.milliseconds > 0.0
                           ? std::optional(*row.cpu_milliseconds / *row.milliseconds)
                           : std::nullopt;
  return {row.target,
          fmt::format("{:.1f}%", std::floor(row.coverage * 1000) / 10),
          std::to_string(row.partitions),
          accuracy_text(row),
          figure(row.milliseconds),
          figure(row.per_second),
          figure(mebibytes),
          figure(row.millijoules),
          figure(row.cpu_milliseconds),
          figure(speedup),
          row.bound.empty() ? "-" : words(row.bound),
          row.is_simulated ? "simulated" : "estimated"};
}

/// A column for each field that is set, after the target's name.
void add_setting_columns(const std::vector<Standing>& rows, Table& table) {
  std::vector<std::string> fields;
  for (const Standing& row : rows) {
    for (const std::string& setting : row.settings) {
      const std::string field = setting.substr(0, setting.find('='));
      if (std::ranges::count(fields, field) == 0) fields.push_back(field);
    }
  }
  table.columns.insert(table.columns.begin() + 1, fields.begin(), fields.end());
  auto line = table.rows.begin();
  for (const Standing& row : rows) {
    if (!row.failure.empty()) continue;
    line->insert(line->begin() + 1, fields.size(), "-");
    for (const std::string& setting : row.settings) {
      const size_t equals = setting.find('=');
      (*line)[1 + (std::ranges::find(fields, setting.substr(0, equals)) - fields.begin())] =
          setting.substr(equals + 1);
    }
    ++line;
  }
}

Json standing_json(const Standing& row) {
  Json json{{"target", row.target}, {"settings", row.settings}};
  if (!row.failure.empty()) {
    json["failure"] = row.failure;
    return json;
  }
  json["basis"] = row.is_simulated ? "simulated" : "estimated";
  json["coverage"] = row.coverage;
  json["cpu_ops"] = row.cpu_layers;
  json["partitions"] = row.partitions;
  if (row.is_accuracy_known) {
    Json& accuracy = json["accuracy"] = {{"changed", row.sqnr_db.has_value()}};
    if (row.sqnr_db) {
      if (std::isfinite(*row.sqnr_db)) accuracy["sqnr_db"] = *row.sqnr_db;
      accuracy["judged_on"] = row.judged_on;
    }
    if (row.score)
      accuracy.update({{"metric", row.score->metric},
                       {"before", row.score->before},
                       {"after", row.score->after}});
  }
  for (const auto& [key, value] : {std::pair("milliseconds", row.milliseconds),
                                   {"inferences_per_second", row.per_second},
                                   {"external_traffic_bytes", row.external_bytes},
                                   {"millijoules", row.millijoules},
                                   {"mac_utilisation", row.utilisation},
                                   {"cpu_only_milliseconds", row.cpu_milliseconds},
                                   {"cpu_only_millijoules", row.cpu_millijoules}}) {
    if (value) json[key] = *value;
  }
  if (!row.bound.empty()) json["bound"] = row.bound;
  return json;
}

constexpr const char* kLegend =
    "  on NPU: of the MACs. parts: runs of layers on it. accuracy: the worst output's SQNR; a "
    "float\n"
    "  model needs --calib for it. MiB: traffic with external memory. CPU ms: the same layers on "
    "the\n"
    "  target's own CPU. Energy and all that a CPU does are estimated, and so is every figure of "
    "a\n"
    "  vendor profile, whose times are a least value from peak rates. Nothing here is measured.\n";

}  // namespace

Json json_of(const std::string& file, const std::vector<Standing>& rows) {
  Json json = new_document();
  json["file"] = file;
  for (const Standing& row : rows) json["targets"].push_back(standing_json(row));
  return json;
}

tensorglass::Report comparison_report(const std::string& file, const std::vector<Standing>& rows) {
  Table table{file,
              {"target", "on NPU", "parts", "accuracy", "ms", "per second", "MiB", "mJ", "CPU ms",
               "speed-up", "bound by", "basis"}};
  Table failures{"Without figures"};
  for (const Standing& row : rows) {
    row.failure.empty() ? table.rows.push_back(cells(row))
                        : failures.rows.push_back({label(row), row.failure});
  }
  add_setting_columns(rows, table);
  std::string text = table.rows.empty() ? "" : to_text({table}) + kLegend;
  if (!failures.rows.empty()) text += (text.empty() ? "" : "\n") + to_text({failures});
  return report_of(text, json_of(file, rows), rows);
}

}  // namespace tg::report
