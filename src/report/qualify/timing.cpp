// timing.xlsx: where the time of an inference goes.
#include "profile/statistics.hpp"
#include "report/qualify/deliverable.hpp"
#include "report/workbook.hpp"

namespace tg::report {
namespace {

using namespace qualify;
using profile::mean;
using tensorglass::Inference;

Sheet summary_sheet(const Subject& subject, const runtime::History& history,
                    const Verdict& result) {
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
  for (const Stage& stage : stages()) add(stage.name, stage.part);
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
              std::vector<double>(stages().size() + 3, 16),
              {{{"start ms", "outcome", "total ms"}, true}}};
  for (const Stage& stage : stages())
    sheet.rows[0].cells.emplace_back(std::string(stage.name) + " ms");
  for (const runtime::ClientHistory::Entry& entry : history.clients[0].inferences) {
    if (sheet.rows.size() > kMostRows) break;
    const Inference& record = entry.inference;
    sheet.rows.push_back({{record.start_ms, name(record.outcome), record.latency_ms}});
    for (const Stage& stage : stages()) sheet.rows.back().cells.emplace_back(record.*stage.part);
  }
  return sheet;
}

}  // namespace

Deliverable timing_file(const Subject& subject, const runtime::History& history,
                        const Verdict& timing) {
  return {timing,
          {{"timing.xlsx",
            workbook_bytes({summary_sheet(subject, history, timing), inference_sheet(history)})}}};
}

}  // namespace tg::report
