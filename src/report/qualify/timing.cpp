// timing.xlsx: where the time of an inference goes.
#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "report/bench.hpp"
#include "report/qualify/deliverables.hpp"
#include "report/workbook.hpp"

namespace tg::report::qualify {
namespace {

using tensorglass::Inference;

struct Stage {
  const char* name;
  double Inference::* part;
  const char* remedy;  ///< For when it takes the most, or varies the most.
};

constexpr Stage kStages[] = {
    {"driver queue", &Inference::queue_ms, "give the client a higher priority or a reserved share"},
    {"dispatch", &Inference::dispatch_ms,
     "reserve a share, which keeps the NPU awake, or use less SRAM, so that clients need not swap "
     "it"},
    {"DMA load", &Inference::load_ms,
     "use a faster memory or fewer weight bits, and keep other traffic off the bus"},
    {"compute", &Inference::compute_ms,
     "use a larger NPU, and cool it so that its clock holds; `tensorglass profile` names the "
     "costly layers"},
    {"DMA store", &Inference::store_ms,
     "allow more SRAM or use a faster memory, and keep other traffic off the bus"},
    {"notify", &Inference::notify_ms,
     "have fewer NPU calls; `tensorglass inspect` says which layers split them"},
    {"CPU layers", &Inference::cpu_ms,
     "move layers to the NPU; `tensorglass inspect` says what keeps each off it"},
    {"recovery", &Inference::recovery_ms, "remove the faults that stress.json lists"}};

double mean(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

Check sla_check(const runtime::History& history, const Criteria& limits) {
  const std::vector<double> totals = times_of(history, &Inference::latency_ms);
  const std::string finding =
      fmt::format("an inference takes {:.3f} ms at most, and {:.3f} ms on average",
                  std::ranges::max(totals), mean(totals));
  if (!limits.sla_ms)
    return Check::skipped("sla", finding, "give the most that it may take with --sla");
  const Stage& longest = *std::ranges::max_element(kStages, {}, [&](const Stage& stage) {
    return std::ranges::max(times_of(history, stage.part));
  });
  return Check::of("sla", std::ranges::max(totals) <= *limits.sla_ms,
                   fmt::format("{}; the limit is {} ms", finding, *limits.sla_ms),
                   fmt::format("the longest stage is {}: {}", longest.name, longest.remedy));
}

Sheet summary_sheet(const Subject& subject, const runtime::History& history,
                    const Deliverable& result) {
  Sheet sheet{"Timing", {16, 12, 12, 12, 14}};
  sheet.rows = {{{std::string("Timing: ") + result.word()}, true},
                {{subject.basis()}},
                {},
                {{"stage", "min ms", "mean ms", "max ms", "% of the mean"}, true}};
  const double whole = mean(times_of(history, &Inference::latency_ms));
  const auto add = [&](const char* name, double Inference::* part) {
    const std::vector<double> times = times_of(history, part);
    sheet.rows.push_back({{name, std::ranges::min(times), mean(times), std::ranges::max(times),
                           std::round(100 * profile::ratio(mean(times), whole))},
                          part == &Inference::latency_ms});
  };
  for (const Stage& stage : kStages) add(stage.name, stage.part);
  add("total", &Inference::latency_ms);
  sheet.rows.emplace_back();
  sheet.rows.push_back({{"check", "verdict", "found"}, true});
  for (const Check& check : result.checks) {
    sheet.rows.push_back({{check.id, check.word(), check.finding}});
    if (!check.remedy.empty()) sheet.rows.push_back({{"", "to change it", check.remedy}});
  }
  return sheet;
}

Sheet inference_sheet(const runtime::History& history) {
  constexpr size_t kMostRows = 10'000;
  Sheet sheet{"Inferences",
              std::vector<double>(std::size(kStages) + 3, 16),
              {{{"start ms", "outcome", "total ms"}, true}}};
  for (const Stage& stage : kStages)
    sheet.rows[0].cells.emplace_back(std::string(stage.name) + " ms");
  for (const runtime::ClientHistory::Entry& entry : history.clients[0].inferences) {
    if (sheet.rows.size() > kMostRows) break;
    const Inference& record = entry.inference;
    sheet.rows.push_back({{record.start_ms, name(record.outcome), record.latency_ms}});
    for (const Stage& stage : kStages) sheet.rows.back().cells.emplace_back(record.*stage.part);
  }
  return sheet;
}

}  // namespace

std::vector<double> times_of(const runtime::History& history, double Inference::* part) {
  std::vector<double> times;
  for (const runtime::ClientHistory::Entry& entry : history.clients[0].inferences)
    times.push_back(entry.inference.*part);
  return times;
}

Check jitter_check(const runtime::History& history, double most_percent) {
  const double percent = 100 * jitter(times_of(history, &Inference::latency_ms));
  const Stage& least_steady = *std::ranges::max_element(kStages, {}, [&](const Stage& stage) {
    const std::vector<double> times = times_of(history, stage.part);
    return mean(times) > 0 ? jitter(times) * mean(times) : 0;
  });
  return Check::of(
      "jitter", percent <= most_percent + 1e-9,
      fmt::format(
          "jitter, the latency's standard deviation over its mean, is {:.2f}%; the limit is {}%",
          percent, most_percent),
      fmt::format("the stage that varies most is {}: {}", least_steady.name, least_steady.remedy));
}

Deliverable stage_times(const Subject& subject, const runtime::History& history,
                        const Criteria& limits) {
  Deliverable result{
      {sla_check(history, limits), jitter_check(history, limits.max_timing_jitter_percent)}};
  result.files.push_back({"timing.xlsx", workbook_bytes({summary_sheet(subject, history, result),
                                                         inference_sheet(history)})});
  return result;
}

}  // namespace tg::report::qualify
