// stress.json: each inference of a scenario.
#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/words.hpp"
#include "report/bench.hpp"
#include "report/qualify/deliverables.hpp"
#include "report/qualify/json.hpp"

namespace tg::report::qualify {
namespace {

using tensorglass::DeviceError;
using tensorglass::Inference;
using tensorglass::Outcome;
using Entry = runtime::ClientHistory::Entry;

bool is_right(const Entry& entry) {
  return entry.inference.outcome == Outcome::Done && !entry.is_wrong;
}

/// Also a fault that was recovered from; empty if nothing went wrong.
std::string error_code(const Entry& entry) {
  if (entry.is_wrong) return "wrong_output";
  if (entry.inference.error != DeviceError::None) return name(entry.inference.error);
  return entry.inference.outcome == Outcome::Done ? "" : name(entry.inference.outcome);
}

Check error_check(const std::map<std::string, int64_t>& codes, const Criteria& limits) {
  int64_t total = 0;
  std::vector<std::string> parts;
  for (const auto& [code, count] : codes)
    total += count, parts.push_back(fmt::format("{} {}", count, code));
  const char* remedy = codes.contains("wrong_output") ? "turn the scenario's driver.isolates on"
                       : codes.contains("late")
                           ? "give the client a priority, a reserved share or a longer deadline"
                       : codes.contains("watchdog") || codes.contains("incompatible")
                           ? "the firmware does not suit the driver; see handshake.md, and the "
                             "scenario's [firmware] and [driver]"
                           : "remove the cause of these faults; if the scenario injects them and "
                             "retrying will do, raise stress.max_errors";
  return Check::of(
      "errors", total <= limits.max_errors,
      fmt::format("{} met an error{}; the limit is {}", count_text(total, "inference"),
                  parts.empty() ? "" : " (" + join(parts, ", ") + ")", limits.max_errors),
      remedy);
}

Json range_json(const std::vector<double>& values) {
  Json json;
  json["min"] = std::ranges::min(values);
  json["mean"] =
      std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
  json["p99"] = quantile(values, 0.99);
  json["max"] = std::ranges::max(values);
  return json;
}

Json entry_json(const Entry& entry) {
  const Inference& record = entry.inference;
  Json json;
  json["start_ms"] = record.start_ms;
  json["latency_ms"] = record.latency_ms;
  json["outcome"] = name(record.outcome);
  json["plan"] = record.plan;
  json["error"] = error_code(entry).empty() ? Json() : Json(error_code(entry));
  json["celsius"] = record.celsius;
  json["volts"] = record.volts;
  json["clock_mhz"] = record.clock_mhz;
  return json;
}

}  // namespace

Deliverable stress(const Subject& subject, const runtime::Scenario& scenario,
                   const runtime::History& history, const std::optional<Scores>& labelled,
                   const Criteria& limits) {
  constexpr size_t kMostListed = 10'000;
  const std::vector<Entry>& entries = history.clients[0].inferences;
  const double right = static_cast<double>(std::ranges::count_if(entries, is_right)) /
                       static_cast<double>(entries.size());
  const Scores scores =
      labelled.value_or(Scores{"agreement with the undisturbed run", 100, 100 * right});
  const double drop = scores.undisturbed - scores.stressed;
  std::map<std::string, int64_t> codes;
  for (const Entry& entry : entries) ++codes[error_code(entry)];
  codes.erase("");
  Deliverable result{
      {Check::of("accuracy", drop <= limits.max_accuracy_drop + 1e-9,
                 fmt::format("over {}, {} is {:.2f}%, a drop of {:.2f} points; the limit is {}",
                             count_text(std::ssize(entries), "inference"), scores.metric,
                             scores.stressed, drop, limits.max_accuracy_drop),
                 right < 1 ? "inferences were lost or wrong; turn the driver's safeguards on, "
                             "compile with the fallback, and allow a longer deadline"
                           : "the policy moves to a plan that is less accurate; leave that plan "
                             "out, or raise the levels at which it is chosen"),
       jitter_check(history, limits.max_stress_jitter_percent), error_check(codes, limits)}};
  Json json = verdict_json(subject, result.passes());
  json["basis"] = subject.basis();
  json["checks"] = checks_json(result.checks);
  json["scenario"] = scenario.description;
  json["seed"] = scenario.seed;
  json["count"] = entries.size();
  json["accuracy"] = {{"metric", scores.metric},
                      {"undisturbed", scores.undisturbed},
                      {"stressed", scores.stressed},
                      {"drop", drop}};
  json["error_codes"] = codes;
  json["jitter_percent"] = 100 * jitter(times_of(history, &Inference::latency_ms));
  for (const auto& [key, part] : {std::pair("latency_ms", &Inference::latency_ms),
                                  {"celsius", &Inference::celsius},
                                  {"volts", &Inference::volts},
                                  {"clock_mhz", &Inference::clock_mhz}})
    json[key] = range_json(times_of(history, part));
  for (const Entry& entry : std::span(entries).first(std::min(entries.size(), kMostListed)))
    json["inferences"].push_back(entry_json(entry));
  result.add_file("stress.json", to_string(json));
  return result;
}

}  // namespace tg::report::qualify
