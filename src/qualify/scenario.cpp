#include "qualify/scenario.hpp"

#include "base/error.hpp"
#include "base/words.hpp"
#include "profile/statistics.hpp"

namespace tg::qualify {
namespace {

using runtime::ClientHistory;
using tensorglass::DeviceError;
using tensorglass::Inference;
using tensorglass::Outcome;
using Entry = ClientHistory::Entry;
using Entries = std::span<const Entry>;

/// The peak throughput is that of the best of so many spans.
constexpr size_t kPeakSpans = 20;

int64_t count_of(Entries entries, Outcome outcome) {
  return std::ranges::count(entries, outcome,
                            [](const Entry& one) { return one.inference.outcome; });
}

/// Takes the inferences that are done, or all of them if none is.
tensorglass::Latency latency_of(Entries entries) {
  const bool takes_all = count_of(entries, Outcome::Done) == 0;
  std::vector<double> times;
  for (const Entry& entry : entries) {
    if (takes_all || entry.inference.outcome == Outcome::Done)
      times.push_back(entry.inference.latency_ms);
  }
  if (times.empty()) times.push_back(0);
  return profile::latency_of(times);
}

/// Gives the inferences that a span finishes for each second in which the client has any in flight.
/// Time that overlaps earlier inferences counts for those.
double throughput(Entries all, size_t first, size_t count) {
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

/// Calls `visit(first, count)` for up to `spans` spans, whose lengths differ by at most one.
void for_each_span(Entries entries, size_t spans, const auto& visit) {
  spans = std::min(spans, entries.size());
  for (size_t i = 0; i < spans; ++i) {
    const size_t first = entries.size() * i / spans;
    visit(first, entries.size() * (i + 1) / spans - first);
  }
}

Statistics statistics_of(Entries entries) {
  Statistics group{entries.empty() ? 0 : entries[0].inference.start_ms, std::ssize(entries),
                   latency_of(entries)};
  for (const Entry& entry : entries) {
    group.faults += entry.inference.faults;
    group.max_celsius = std::max(group.max_celsius, entry.inference.celsius);
    group.min_clock_mhz = std::min(group.min_clock_mhz, entry.inference.clock_mhz);
    group.last_plan = entry.inference.plan;
  }
  return group;
}

tensorglass::ClientResult client_result(const std::string& name, Entries all) {
  const size_t quarter = (all.size() + 3) / 4;
  const double sustained = throughput(all, all.size() - quarter, quarter);
  double peak = sustained;
  for_each_span(all, kPeakSpans, [&](size_t first, size_t count) {
    peak = std::max(peak, throughput(all, first, count));
  });
  return {name,
          std::ssize(all),
          count_of(all, Outcome::Done),
          count_of(all, Outcome::Failed),
          count_of(all, Outcome::Late),
          std::ranges::count_if(all, &Entry::is_wrong),
          std::ranges::count_if(all, [](const Entry& one) { return one.inference.fell_back; }),
          std::ranges::count_if(all, &Entry::is_overdue),
          latency_of(all),
          peak,
          sustained};
}

const char* recovery_of(const Inference& record) {
  if (record.outcome != Outcome::Done) return name(record.outcome);
  if (record.fell_back) return "fell_back";
  return record.error == DeviceError::LostInterrupt && record.faults == 1 ? "polled" : "retried";
}

}  // namespace

tensorglass::ScenarioResult judge_scenario(const runtime::Scenario& scenario,
                                           const runtime::History& history) {
  tensorglass::ScenarioResult result{to_ms(history.duration)};
  for (size_t i = 0; i < history.clients.size(); ++i) {
    const tensorglass::ClientResult& client = result.clients.emplace_back(
        client_result(scenario.clients[i].name, history.clients[i].inferences));
    const auto add = [&](int64_t count, std::string_view what) {
      if (count > 0)
        result.problems.push_back(
            fmt::format("{}: {} {}", client.name, count_text(count, "inference"), what));
    };
    add(client.wrong, scenario.driver.isolates ? "gave wrong outputs; please report this"
                                               : "gave wrong outputs; set driver.isolates");
    add(client.failed, "failed; turn the driver's safeguards on, and compile with the fallback");
    add(client.late,
        "missed the deadline; give it a priority or a reserved share, or a longer deadline");
  }
  return result;
}

std::vector<Statistics> over_time(const ClientHistory& client, size_t count) {
  const Entries all = client.inferences;
  std::vector<Statistics> groups;
  for_each_span(all, count, [&](size_t first, size_t size) {
    groups.push_back(statistics_of(all.subspan(first, size)));
  });
  return groups;
}

std::vector<Statistics> by_shape(const ClientHistory& client) {
  std::vector<std::vector<Entry>> entries(client.shapes.size());
  for (const Entry& entry : client.inferences) entries[entry.shape].push_back(entry);
  std::vector<Statistics> groups;
  for (const std::vector<Entry>& own : entries) groups.push_back(statistics_of(own));
  return groups;
}

double mean_of(const ClientHistory& client, double Inference::* part) {
  double sum = 0;
  for (const Entry& entry : client.inferences) sum += entry.inference.*part;
  return sum / static_cast<double>(std::max<size_t>(client.inferences.size(), 1));
}

std::vector<Incident> first_incidents(const runtime::History& history, size_t most) {
  std::multimap<double, Incident> by_start;
  for (size_t i = 0; i < history.clients.size(); ++i) {
    for (const Entry& entry : history.clients[i].inferences) {
      const Inference& record = entry.inference;
      if (record.faults > 0) by_start.insert({record.start_ms, {i, record, recovery_of(record)}});
      if (by_start.size() > most) by_start.erase(std::prev(by_start.end()));
    }
  }
  std::vector<Incident> incidents;
  for (const auto& [start, incident] : by_start) incidents.push_back(incident);
  return incidents;
}

}  // namespace tg::qualify
