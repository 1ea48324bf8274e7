#include "report/scenario.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/words.hpp"
#include "qualify/qualify.hpp"
#include "qualify/scenario.hpp"
#include "report/json.hpp"
#include "report/table.hpp"

namespace tg::report {
namespace {

using runtime::ClientHistory;
using tensorglass::DeviceError;

constexpr size_t kJsonSpans = 200;
constexpr size_t kTextSpans = 10;
constexpr size_t kJsonEvents = 1000;
constexpr size_t kTextEvents = 10;

std::string ms(double milliseconds) { return fmt::format("{:.3f}", milliseconds); }

Json span_json(const qualify::Statistics& span) {
  return {{"start_ms", span.start_ms},
          {"inferences", span.inferences},
          {"mean_ms", span.latency.mean_ms},
          {"max_ms", span.latency.max_ms},
          {"faults", span.faults},
          {"max_celsius", span.max_celsius},
          {"min_clock_mhz", span.min_clock_mhz},
          {"last_plan", span.last_plan}};
}

Json switch_json(const tensorglass::Switch& change) {
  const auto sqnr = [](const std::optional<double>& value) {
    return value && std::isfinite(*value) ? Json(*value) : Json();
  };
  Json json;
  json["inference"] = change.inference;
  json["at_ms"] = change.at_ms;
  json["from"] = change.from;
  json["to"] = change.to;
  json["reason"] = name(change.reason);
  json["keeps_results"] = change.keeps_results;
  json["from_sqnr_db"] = sqnr(change.from_sqnr_db);
  json["to_sqnr_db"] = sqnr(change.to_sqnr_db);
  json["text"] = describe(change);
  return json;
}

Json client_json(const tensorglass::ClientResult& result, const ClientHistory& client) {
  const tensorglass::Latency& latency = result.latency;
  Json json{{"name", result.name},
            {"inferences", result.inferences},
            {"done", result.done},
            {"failed", result.failed},
            {"late", result.late},
            {"wrong", result.wrong},
            {"fell_back", result.fell_back},
            {"overdue", result.overdue},
            {"min_ms", latency.min_ms},
            {"median_ms", latency.median_ms},
            {"mean_ms", latency.mean_ms},
            {"p99_ms", latency.p99_ms},
            {"max_ms", latency.max_ms},
            {"jitter", latency.jitter},
            {"peak_per_second", result.peak_per_second},
            {"sustained_per_second", result.sustained_per_second}};
  for (const qualify::Stage& stage : qualify::stages())
    json["mean_parts_ms"][stage.key] = qualify::mean_of(client, stage.part);
  Json& by_plan = json["by_plan"] = Json::object();
  for (const runtime::PlanFacts& plan : client.plans)
    by_plan[plan.name] = std::ranges::count(client.inferences, plan.name,
                                            [](auto& one) { return one.inference.plan; });
  const std::vector<qualify::Statistics> shapes = qualify::by_shape(client);
  for (size_t i = 0; i < shapes.size(); ++i) {
    json["by_shape"].push_back({{"shape", client.shapes[i]},
                                {"inferences", shapes[i].inferences},
                                {"median_ms", shapes[i].latency.median_ms}});
  }
  Json& series = json["over_time"] = Json::array();
  for (const qualify::Statistics& span : qualify::over_time(client, kJsonSpans))
    series.push_back(span_json(span));
  Json& switches = json["switches"] = Json::array();
  for (size_t i = 0; i < std::min(client.switches.size(), kJsonEvents); ++i)
    switches.push_back(switch_json(client.switches[i]));
  json["switch_count"] = client.switches.size();
  return json;
}

Json incidents_json(const runtime::Scenario& scenario, const runtime::History& history) {
  Json list = Json::array();
  for (const auto& [client, record, recovery] : qualify::first_incidents(history, kJsonEvents)) {
    Json& json = list.emplace_back();
    json["start_ms"] = record.start_ms;
    json["client"] = scenario.clients[client].name;
    json["error"] = name(record.error);
    json["faults"] = record.faults;
    json["recovery"] = recovery;
    json["latency_ms"] = record.latency_ms;
  }
  return list;
}

Json device_json(const runtime::History& history) {
  const runtime::DriverCounts& counts = history.driver;
  Json json;
  json["jobs"] = counts.jobs;
  Json& faults = json["faults"] = Json::object();
  for (size_t i = 0; i < counts.faults.size(); ++i) {
    if (counts.faults[i] > 0) faults[name(static_cast<DeviceError>(i))] = counts.faults[i];
  }
  json["retries"] = counts.retries;
  json["resets"] = counts.resets;
  json["dma_resets"] = counts.dma_resets;
  json["failed_jobs"] = counts.failed_jobs;
  json["sram_swaps"] = counts.swaps;
  json["thermal_warnings"] = counts.thermal_warnings;
  json["firmware_changes"] = counts.firmware_changes;
  json["busy_share"] = to_ms(counts.busy) / std::max(to_ms(history.duration), 1e-6);
  json["millijoules"] = history.joules * 1e3;
  return json;
}

std::string cell(const Json& value) {
  if (value.is_number_float()) return ms(value.get<double>());
  return value.is_string() ? value.get<std::string>() : value.dump();
}

/// A row for each of the first objects of `list`, with a column for each of `keys`.
Table table_of(std::string title, std::vector<std::string> columns,
               const std::vector<const char*>& keys, const Json& list, size_t most = SIZE_MAX) {
  Table table{std::move(title), std::move(columns)};
  for (size_t i = 0; i < std::min(list.size(), most); ++i) {
    std::vector<std::string>& row = table.rows.emplace_back();
    for (const char* key : keys) row.push_back(cell(list[i][key]));
  }
  return table;
}

Table span_table(const std::string& name, const ClientHistory& client) {
  Table table{"Latency over time: " + name,
              {"from ms", "inferences", "mean ms", "max ms", "faults", "max C", "min MHz", "plan"}};
  for (const qualify::Statistics& span : qualify::over_time(client, kTextSpans)) {
    table.rows.push_back({ms(span.start_ms), std::to_string(span.inferences),
                          ms(span.latency.mean_ms), ms(span.latency.max_ms),
                          std::to_string(span.faults), fmt::format("{:.1f}", span.max_celsius),
                          std::to_string(std::lround(span.min_clock_mhz)), span.last_plan});
  }
  return table;
}

Table speed_table(const std::vector<tensorglass::ClientResult>& clients) {
  Table table{"Speed",
              {"client", "median ms", "p99 ms", "max ms", "jitter", "peak /s", "sustained /s"}};
  for (const tensorglass::ClientResult& client : clients) {
    const tensorglass::Latency& latency = client.latency;
    table.rows.push_back({client.name, ms(latency.median_ms), ms(latency.p99_ms),
                          ms(latency.max_ms), percent(latency.jitter, 1),
                          fmt::format("{:.1f}", client.peak_per_second),
                          fmt::format("{:.1f}", client.sustained_per_second)});
  }
  return table;
}

Table device_table(const Json& device) {
  std::string faults;
  for (const auto& [kind, count] : device["faults"].items())
    faults += fmt::format("{}{} {}", faults.empty() ? "" : ", ", cell(count), kind);
  Table table{"NPU and driver",
              {},
              {{"jobs", cell(device["jobs"])}, {"faults", faults.empty() ? "none" : faults}}};
  for (const auto& [label, key] : {std::pair("retries", "retries"),
                                   {"resets", "resets"},
                                   {"DMA resets", "dma_resets"},
                                   {"jobs given up", "failed_jobs"},
                                   {"SRAM swaps", "sram_swaps"},
                                   {"thermal warnings", "thermal_warnings"},
                                   {"firmware changes", "firmware_changes"}}) {
    if (device[key] != 0) table.rows.push_back({label, cell(device[key])});
  }
  table.rows.push_back({"busy", percent(device["busy_share"].get<double>(), 1)});
  table.rows.push_back({"energy", cell(device["millijoules"]) + " mJ (estimated)"});
  return table;
}

}  // namespace

tensorglass::Report scenario_report(const runtime::Scenario& scenario, const Target& target,
                                    const runtime::History& history) {
  const tensorglass::ScenarioResult result = qualify::judge_scenario(scenario, history);
  Json clients = Json::array();
  std::vector<Table> tables;
  Table switches{"Changes of plan", {"client", "at ms", "what"}};
  for (size_t i = 0; i < history.clients.size(); ++i) {
    const std::string& name = scenario.clients[i].name;
    const ClientHistory& client = history.clients[i];
    clients.push_back(client_json(result.clients[i], client));
    tables.push_back(span_table(name, client));
    if (client.shapes.size() > 1) {
      tables.push_back(table_of("Shapes: " + name, {"shape", "inferences", "median ms"},
                                {"shape", "inferences", "median_ms"}, clients.back()["by_shape"]));
    }
    for (size_t k = 0; k < std::min(client.switches.size(), kTextEvents); ++k)
      switches.rows.push_back({name, ms(client.switches[k].at_ms), describe(client.switches[k])});
  }
  const std::vector<std::string>& found = result.problems;
  Json json = new_document();
  json["target"] = target.name;
  json["simulated"] = true;
  json["description"] = scenario.description;
  json["seed"] = scenario.seed;
  json["passed"] = found.empty();
  json["problems"] = found;
  json["duration_ms"] = to_ms(history.duration);
  json["cut_short"] = history.is_cut_short;
  for (const char* key : {"median_ms", "p99_ms", "min_ms", "max_ms", "jitter"})
    json[key] = clients[0][key];
  json["device"] = device_json(history);
  json["incidents"] = incidents_json(scenario, history);

  tables.push_back(std::move(switches));
  tables.push_back(table_of("The first faults",
                            {"at ms", "client", "fault", "times", "then", "took ms"},
                            {"start_ms", "client", "error", "faults", "recovery", "latency_ms"},
                            json["incidents"], kTextEvents));
  tables.push_back(device_table(json["device"]));
  tables.push_back(speed_table(result.clients));
  tables.push_back(table_of(
      "Inferences",
      {"client", "started", "done", "by fallback", "wrong", "failed", "late", "overdue"},
      {"name", "inferences", "done", "fell_back", "wrong", "failed", "late", "overdue"}, clients));
  Table verdict{fmt::format("{} ms on {} with seed {}; all figures are simulated",
                            ms(to_ms(history.duration)), target.name, scenario.seed)};
  if (!scenario.description.empty()) verdict.rows.push_back({"scenario", scenario.description});
  if (history.is_cut_short)
    verdict.rows.push_back({"note", "it ended at the most inferences that a scenario has"});
  for (const std::string& line : found) verdict.rows.push_back({"FAIL", line});
  if (found.empty())
    verdict.rows.push_back({"PASS", "every inference gave the outputs of an undisturbed run"});
  tables.push_back(std::move(verdict));
  json["clients"] = std::move(clients);
  return report_of(to_text(tables), json, result, found.empty());
}

}  // namespace tg::report
