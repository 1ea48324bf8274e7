#include "report/vendor.hpp"

#include <fmt/core.h>

#include <cmath>
#include <sstream>

#include "base/text.hpp"
#include "profile/results.hpp"
#include "report/json.hpp"
#include "target/vendor.hpp"

namespace tg::report {
namespace {

using vendors::Forecast;

std::string time_text(const Forecast& forecast) {
  if (!forecast.time) return "none: the profile has no published rate for this model's types";
  return fmt::format(
      "{:.3g} ms or more, mostly {}; {:.3g} ms on its CPU alone (estimated, from peak rates)",
      forecast.time->seconds() * 1e3, forecast.time->bound(),
      forecast.cpu_only_seconds.value() * 1e3);
}

}  // namespace

void add_rows(Table& table, const VendorSummary& summary) {
  const Forecast& forecast = summary.forecast;
  table.rows.push_back({"coverage", fmt::format("{:.1f}% of the MACs on the NPU",
                                                std::floor(forecast.coverage() * 1000) / 10)});
  if (!forecast.is_refused) table.rows.push_back({"time", time_text(forecast)});
  if (forecast.traffic_bytes) {
    table.rows.push_back({"traffic", size_text(std::llround(*forecast.traffic_bytes)) +
                                         " or more with external memory (estimated)"});
  }
  table.rows.push_back(
      {"basis", "predicted from a profile that was checked against " + summary.checked_against});
  if (summary.file.empty()) return;
  table.rows.push_back({"written", summary.file + ", a standard model without vendor code"});
  table.rows.push_back({"run next", summary.next_command});
}

Json json_of(const VendorSummary& summary) {
  const Forecast& forecast = summary.forecast;
  Json json{{"basis", "estimated"},
            {"checked_against", summary.checked_against},
            {"fits", forecast.fits()},
            {"refused", forecast.is_refused},
            {"partitions", forecast.partitions},
            {"coverage", forecast.coverage()}};
  if (forecast.traffic_bytes)
    json["external_traffic_bytes"] = std::llround(*forecast.traffic_bytes);
  if (forecast.time) {
    json["latency_ms"] = forecast.time->seconds() * 1e3;
    json["cpu_only_ms"] = forecast.cpu_only_seconds.value() * 1e3;
    json["bound"] = forecast.time->bound();
  }
  if (!summary.file.empty()) {
    json["file"] = summary.file;
    json["next_command"] = summary.next_command;
  }
  return json;
}

tensorglass::Report target_report(const Target& target) {
  Json json = new_document();
  json["name"] = target.name;
  json["description"] = target.description;
  json["file"] = target.text;
  Table table{target.name + ": " + target.description};
  if (!target.vendor) {
    std::istringstream lines(target.text);
    for (std::string line; std::getline(lines, line);) table.rows.push_back({line});
    return report_of(to_text({table}), json, std::vector{profile::result_of(target)});
  }
  json["checked_against"] = target.vendor->checked_against;
  const std::vector<VendorField>& fields = target.vendor->fields;
  for (size_t i = 0; i < fields.size(); ++i) {
    const auto& [key, value, source] = fields[i];
    json["fields"].push_back(
        {{"key", key}, {"value", value}, {"source", source}, {"assumed", fields[i].is_assumed()}});
    table.rows.push_back({key, value});
    if (i + 1 == fields.size() || fields[i + 1].source != source)
      table.rows.push_back({"", fields[i].is_assumed() ? "^ " + source : "^ source: " + source});
  }
  table.rows.push_back({"checked against", target.vendor->checked_against});
  return report_of(to_text({table}), json, std::vector{profile::result_of(target)});
}

}  // namespace tg::report
