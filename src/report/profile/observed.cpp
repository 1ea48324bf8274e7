#include "report/profile/observed.hpp"

#include "base/text.hpp"
#include "base/words.hpp"
#include "report/profile/cells.hpp"
#include "report/profile/json.hpp"
#include "report/table.hpp"

namespace tg::report {
namespace {

using tensorglass::FittedParameter;
using tensorglass::ObservedCount;

std::string error_text(double predicted, double observed) {
  return observed > 0 ? fmt::format("{:+.1f}%", 100 * (predicted / observed - 1)) : "";
}

Json count_json(const ObservedCount& count) {
  Json json{{"name", count.name},
            {"predicted", whole(count.predicted)},
            {"observed", whole(count.observed)}};
  if (count.observed > 0) json["error"] = rounded(count.predicted / count.observed - 1);
  return json;
}

Table count_table(std::string title, std::string column, const std::vector<ObservedCount>& counts) {
  Table table{std::move(title), {std::move(column), "predicted", "observed", "error"}};
  std::vector<std::string> names;
  for (const ObservedCount& count : counts) names.push_back(count.name);
  names = short_layer_names(std::move(names));
  for (size_t i = 0; i < counts.size(); ++i) {
    const auto& [name, predicted, observed] = counts[i];
    table.rows.push_back(
        {names[i], number(predicted), number(observed), error_text(predicted, observed)});
  }
  return table;
}

std::string verdict_text(const FittedParameter& parameter) {
  if (parameter.status == "determined") return "determined";
  if (parameter.status == "rough") return "determined only to a factor of four";
  if (parameter.status == "confounded")
    return fmt::format("not determined: {} can make up for it",
                       printable(parameter.confounded_with));
  if (parameter.status == "no_effect") return "not determined: the logs hardly depend on it";
  return fmt::format("not determined: only loosely bounded from {}",
                     parameter.status == "at_least" ? "below" : "above");
}

}  // namespace

Json json_of(const tensorglass::ObservedResult& observed) {
  Json json{{"source", observed.source},          {"runs", observed.runs},
            {"spread", rounded(observed.spread)}, {"npu_cycles", count_json(observed.npu_cycles)},
            {"counters", Json::array()},          {"layers", Json::array()}};
  if (observed.cycles) json["cycles"] = count_json(*observed.cycles);
  for (const ObservedCount& count : observed.counters)
    json["counters"].push_back(count_json(count));
  for (const ObservedCount& count : observed.layers) json["layers"].push_back(count_json(count));
  if (observed.passed_self_test) json["passed_self_test"] = *observed.passed_self_test;
  if (!observed.first_wrong_layer.empty()) json["first_wrong_layer"] = observed.first_wrong_layer;
  return json;
}

std::string observed_text(const tensorglass::ObservedResult& observed, bool lists_layers) {
  std::vector<Table> tables;
  if (lists_layers) {
    tables.push_back(count_table("Cycles by which each layer lengthens a run that stops after it",
                                 "layer", observed.layers));
  }
  std::vector<ObservedCount> totals{observed.npu_cycles};
  if (observed.cycles) totals.push_back(*observed.cycles);
  totals.insert(totals.end(), observed.counters.begin(), observed.counters.end());
  const std::string runs = observed.runs == 1
                               ? "1 run"
                               : fmt::format("the median of {} runs, which differ by {}",
                                             observed.runs, percent(observed.spread, 1));
  tables.push_back(
      count_table(fmt::format("Against the board's log ({})", runs), "one inference", totals));
  std::string text = to_text(tables);
  if (observed.passed_self_test)
    text += *observed.passed_self_test ? "The self-test passed on the board.\n"
                                       : "The self-test FAILED on the board.\n";
  if (!observed.first_wrong_layer.empty())
    text += fmt::format("The first wrong layer is {}.\n", quote(observed.first_wrong_layer));
  return text;
}

tensorglass::Report fit_report(const tensorglass::FitResult& result,
                               const std::string& output_path) {
  Json json = new_document();
  json["output"] = output_path;
  Table parameters{"Parameters", {"field", "before", "after", "the logs say"}};
  for (const FittedParameter& one : result.parameters) {
    Json& entry = json["parameters"].emplace_back(Json{{"field", one.field},
                                                       {"before", one.before},
                                                       {"after", one.after},
                                                       {"status", one.status}});
    if (!one.confounded_with.empty()) entry["confounded_with"] = one.confounded_with;
    parameters.rows.push_back({one.field, fmt::format("{:g}", one.before),
                               fmt::format("{:g}", one.after), verdict_text(one)});
  }
  Table logs{"NPU cycles", {"log", "observed", "simulated before", "error", "after", "error"}};
  for (const auto& [path, observed, before, after] : result.logs) {
    json["logs"].push_back(Json{{"log", path},
                                {"observed", whole(observed)},
                                {"before", whole(before)},
                                {"after", whole(after)}});
    logs.rows.push_back({path, number(observed), number(before), error_text(before, observed),
                         number(after), error_text(after, observed)});
  }
  return report_of(to_text({parameters, logs}) +
                       fmt::format("Cycles do not show the clocks, which stay as they were.\n"
                                   "Wrote {}; give it to --target.\n",
                                   printable(output_path)),
                   json, result);
}

std::string fitted_target_text(const tensorglass::FitResult& result, const std::string& target) {
  std::string text = fmt::format(
      "# `tensorglass fit` wrote this from {}. It kept the figures that are not listed here.\n",
      count_text(std::ssize(result.logs), "log"));
  for (const FittedParameter& one : result.parameters) {
    if (one.after != one.before || one.status == "determined")
      text += fmt::format("# {} was {:g}, and is {}.\n", printable(one.field), one.before,
                          verdict_text(one));
  }
  return text + "\n" + target;
}

}  // namespace tg::report
