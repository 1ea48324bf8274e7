#include "report/scenario.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/words.hpp"
#include "profile/statistics.hpp"
#include "qualify/qualify.hpp"
#include "report/json.hpp"
#include "report/table.hpp"

namespace tg::report {
namespace {

using namespace profile;
using runtime::ClientHistory;
using tensorglass::DeviceError;
using tensorglass::Inference;
using tensorglass::Outcome;
using Entry = ClientHistory::Entry;
using Entries = std::span<const Entry>;

constexpr size_t kJsonSpans = 200;
constexpr size_t kTextSpans = 10;
constexpr size_t kJsonEvents = 1000;
constexpr size_t kTextEvents = 10;

std::string ms(double milliseconds) { return fmt::format("{:.3f}", milliseconds); }

int64_t count_of(Entries entries, Outcome outcome) {
  return std::ranges::count(entries, outcome,
                            [](const Entry& one) { return one.inference.outcome; });
}

/// The latencies of the inferences that are done, or of all if none is.
std::vector<double> latencies(Entries entries) {
  const bool takes_all = count_of(entries, Outcome::Done) == 0;
  std::vector<double> times;
  for (const Entry& entry : entries) {
    if (takes_all || entry.inference.outcome == Outcome::Done)
      times.push_back(entry.inference.latency_ms);
  }
  if (times.empty()) times.push_back(0);
  return times;
}

/// Inferences done in a second in which the client has any in flight. What the one before the span
/// still had in flight is its own time.
double speed(Entries all, size_t first, size_t count) {
  const auto end_of = [](const Entry& one) {
    return one.inference.start_ms + one.inference.latency_ms;
  };
  double covered = 0;
  for (const Entry& entry : all.first(first).last(std::min<size_t>(first, 64)))
    covered = std::max(covered, end_of(entry));
  double busy = 0;
  for (const Entry& entry : all.subspan(first, count)) {
    busy += std::max(end_of(entry) - std::max(covered, entry.inference.start_ms), 0.0);
    covered = std::max(covered, end_of(entry));
  }
  return busy > 0
             ? 1e3 * static_cast<double>(count_of(all.subspan(first, count), Outcome::Done)) / busy
             : 0;
}

/// Calls `visit(first, count)` for up to `spans` runs of entries, of equal length within one.
template <class Visit>
void for_each_span(Entries entries, size_t spans, const Visit& visit) {
  spans = std::min(spans, entries.size());
  for (size_t i = 0; i < spans; ++i) {
    const size_t first = entries.size() * i / spans;
    visit(first, entries.size() * (i + 1) / spans - first);
  }
}

Json span_json(Entries span) {
  const std::vector<double> times = latencies(span);
  Json json;
  json["start_ms"] = span[0].inference.start_ms;
  json["inferences"] = span.size();
  json["mean_ms"] = mean(times);
  json["max_ms"] = std::ranges::max(times);
  int64_t faults = 0;
  double celsius = -INFINITY;
  double clock = INFINITY;
  for (const Entry& entry : span) {
    faults += entry.inference.faults;
    celsius = std::max(celsius, entry.inference.celsius);
    clock = std::min(clock, entry.inference.clock_mhz);
  }
  json["faults"] = faults;
  json["max_celsius"] = celsius;
  json["min_clock_mhz"] = clock;
  json["last_plan"] = span.back().inference.plan;
  return json;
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

Json client_json(const std::string& name, const ClientHistory& client) {
  const Entries all = client.inferences;
  const std::vector<double> times = latencies(all);
  Json json;
  json["name"] = name;
  json["inferences"] = all.size();
  json["done"] = count_of(all, Outcome::Done);
  json["failed"] = count_of(all, Outcome::Failed);
  json["late"] = count_of(all, Outcome::Late);
  json["wrong"] = std::ranges::count_if(all, &Entry::is_wrong);
  json["fell_back"] =
      std::ranges::count_if(all, [](const Entry& one) { return one.inference.fell_back; });
  json["overdue"] = std::ranges::count_if(all, &Entry::is_overdue);
  json["min_ms"] = quantile(times, 0);
  json["median_ms"] = quantile(times, 0.5);
  json["mean_ms"] = mean(times);
  json["p99_ms"] = quantile(times, 0.99);
  json["max_ms"] = quantile(times, 1);
  json["jitter"] = jitter(times);
  double peak = 0;
  for_each_span(all, 20, [&](size_t first, size_t count) {
    peak = std::max(peak, speed(all, first, count));
  });
  const size_t quarter = (all.size() + 3) / 4;
  const double sustained = speed(all, all.size() - quarter, quarter);
  json["peak_per_second"] = std::max(peak, sustained);
  json["sustained_per_second"] = sustained;
  for (const auto& [key, label, part, remedy] : qualify::stages()) {
    double sum = 0;
    for (const Entry& entry : all) sum += entry.inference.*part;
    json["mean_parts_ms"][key] = sum / static_cast<double>(std::max<size_t>(all.size(), 1));
  }
  Json& by_plan = json["by_plan"] = Json::object();
  for (const runtime::PlanFacts& plan : client.plans)
    by_plan[plan.name] =
        std::ranges::count(all, plan.name, [](auto& one) { return one.inference.plan; });
  for (uint32_t shape = 0; shape < client.shapes.size(); ++shape) {
    std::vector<Entry> own;
    std::ranges::copy_if(all, std::back_inserter(own),
                         [&](const Entry& one) { return one.shape == shape; });
    Json& row = json["by_shape"].emplace_back();
    row["shape"] = client.shapes[shape];
    row["inferences"] = own.size();
    row["median_ms"] = quantile(latencies(own), 0.5);
  }
  Json& series = json["over_time"] = Json::array();
  for_each_span(all, kJsonSpans, [&](size_t first, size_t count) {
    series.push_back(span_json(all.subspan(first, count)));
  });
  Json& switches = json["switches"] = Json::array();
  for (size_t i = 0; i < std::min(client.switches.size(), kJsonEvents); ++i)
    switches.push_back(switch_json(client.switches[i]));
  json["switch_count"] = client.switches.size();
  return json;
}

const char* recovery_of(const Inference& record) {
  if (record.outcome != Outcome::Done) return name(record.outcome);
  if (record.fell_back) return "fell_back";
  return record.error == DeviceError::LostInterrupt && record.faults == 1 ? "polled" : "retried";
}

/// The first inferences that met a fault.
Json incidents(const runtime::Scenario& scenario, const runtime::History& history) {
  std::multimap<double, std::pair<size_t, const Entry*>> first;
  for (size_t i = 0; i < history.clients.size(); ++i) {
    for (const Entry& entry : history.clients[i].inferences) {
      if (entry.inference.faults > 0) first.insert({entry.inference.start_ms, {i, &entry}});
      if (first.size() > kJsonEvents) first.erase(std::prev(first.end()));
    }
  }
  Json list = Json::array();
  for (const auto& [start, found] : first) {
    const Inference& record = found.second->inference;
    Json& json = list.emplace_back();
    json["start_ms"] = start;
    json["client"] = scenario.clients[found.first].name;
    json["error"] = name(record.error);
    json["faults"] = record.faults;
    json["recovery"] = recovery_of(record);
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

Table over_time(const std::string& name, Entries all) {
  Json spans = Json::array();
  for_each_span(all, kTextSpans, [&](size_t first, size_t count) {
    Json& span = spans.emplace_back(span_json(all.subspan(first, count)));
    span["max_celsius"] = fmt::format("{:.1f}", span["max_celsius"].get<double>());
    span["min_clock_mhz"] = std::lround(span["min_clock_mhz"].get<double>());
  });
  return table_of(
      "Latency over time: " + name,
      {"from ms", "inferences", "mean ms", "max ms", "faults", "max C", "min MHz", "plan"},
      {"start_ms", "inferences", "mean_ms", "max_ms", "faults", "max_celsius", "min_clock_mhz",
       "last_plan"},
      spans);
}

Table speed_table(Json clients) {
  for (Json& client : clients) {
    client["jitter"] = percent(client["jitter"].get<double>(), 1);
    for (const char* key : {"peak_per_second", "sustained_per_second"})
      client[key] = fmt::format("{:.1f}", client[key].get<double>());
  }
  return table_of("Speed",
                  {"client", "median ms", "p99 ms", "max ms", "jitter", "peak /s", "sustained /s"},
                  {"name", "median_ms", "p99_ms", "max_ms", "jitter", "peak_per_second",
                   "sustained_per_second"},
                  clients);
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

/// What went wrong, each with what to try.
std::vector<std::string> problems(const runtime::Scenario& scenario, const Json& clients) {
  std::vector<std::string> lines;
  for (const Json& client : clients) {
    const auto add = [&](const char* key, std::string_view what) {
      if (const int64_t count = client[key]; count > 0)
        lines.push_back(
            fmt::format("{}: {} {}", cell(client["name"]), count_text(count, "inference"), what));
    };
    add("wrong", scenario.driver.isolates ? "gave wrong outputs; please report this"
                                          : "gave wrong outputs; set driver.isolates");
    add("failed", "failed; turn the driver's safeguards on, and compile with the fallback");
    add("late",
        "missed the deadline; give it a priority or a reserved share, or a longer deadline");
  }
  return lines;
}

}  // namespace

tensorglass::Report scenario_report(const runtime::Scenario& scenario, const Target& target,
                                    const runtime::History& history) {
  Json clients = Json::array();
  std::vector<Table> tables;
  Table switches{"Changes of plan", {"client", "at ms", "what"}};
  for (size_t i = 0; i < history.clients.size(); ++i) {
    const std::string& name = scenario.clients[i].name;
    const ClientHistory& client = history.clients[i];
    clients.push_back(client_json(name, client));
    tables.push_back(over_time(name, client.inferences));
    if (client.shapes.size() > 1) {
      tables.push_back(table_of("Shapes: " + name, {"shape", "inferences", "median ms"},
                                {"shape", "inferences", "median_ms"}, clients.back()["by_shape"]));
    }
    for (size_t k = 0; k < std::min(client.switches.size(), kTextEvents); ++k)
      switches.rows.push_back({name, ms(client.switches[k].at_ms), describe(client.switches[k])});
  }
  const std::vector<std::string> found = problems(scenario, clients);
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
  json["incidents"] = incidents(scenario, history);

  tables.push_back(std::move(switches));
  tables.push_back(table_of("The first faults",
                            {"at ms", "client", "fault", "times", "then", "took ms"},
                            {"start_ms", "client", "error", "faults", "recovery", "latency_ms"},
                            json["incidents"], kTextEvents));
  tables.push_back(device_table(json["device"]));
  tables.push_back(speed_table(clients));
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
  return {to_text(tables), to_string(json), found.empty()};
}

}  // namespace tg::report
