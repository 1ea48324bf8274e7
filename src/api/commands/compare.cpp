#include <algorithm>
#include <set>
#include <utility>

#include "api/files/report_files.hpp"
#include "api/language/npu.hpp"
#include "api/options/user_call.hpp"
#include "language/files/open.hpp"
#include "report/json.hpp"
#include "target/fields.hpp"
#include "tensorglass/comparing.hpp"

namespace tg::api {
namespace {

using profile::Standing;
using tensorglass::Sweep;

constexpr size_t kMostRows = 256;
/// A page holds the own reports of at most so many rows.
constexpr size_t kMostReports = 12;

struct Candidate {
  std::string name_or_path;
  Target target;  ///< The target before the settings are applied.
  std::vector<std::string> settings;
};

/// A setting is a sweep of one value.
std::vector<Sweep> with_fixed(const std::vector<std::string>& settings,
                              const std::vector<Sweep>& sweeps) {
  std::vector<Sweep> all;
  for (const std::string& setting : settings) {
    const size_t equals = std::min(setting.find('='), setting.size());
    all.push_back(
        {setting.substr(0, equals), {setting.substr(std::min(equals + 1, setting.size()))}});
  }
  all.insert(all.end(), sweeps.begin(), sweeps.end());
  return all;
}

/// Finds the full key of `field`, which must be the same in all targets that have it.
std::optional<std::string> shared_path(const std::vector<Candidate>& variants,
                                       const std::string& field) {
  std::optional<std::string> found;
  for (const Candidate& variant : variants) {
    const std::optional<std::string> path = find_field(variant.target, field);
    if (path && found && path != found)
      bad_input("{} could be any of: {}, {}", quote(field), printable(*found), printable(*path));
    if (path) found = path;
  }
  return found;
}

/// Gives each target under each combination of the sweeps whose fields it has. A field that no
/// target has goes to all of them, which take it as a new key or suggest what was meant.
std::vector<Candidate> variants_of(const std::vector<std::string>& names,
                                   const std::vector<Sweep>& sweeps) {
  std::vector<Candidate> variants;
  for (const std::string& name : names) variants.push_back({name, load_target(name)});
  std::set<std::string> swept;
  for (const auto& [field, values] : sweeps) {
    if (values.empty()) bad_input("the sweep of {} has no values", quote(field));
    const std::optional<std::string> path = shared_path(variants, field);
    if (!swept.insert(path.value_or(field)).second)
      bad_input("{} is given twice", quote(path.value_or(field)));
    for (const Candidate& variant : std::exchange(variants, {})) {
      if (path && !find_field(variant.target, field)) {
        variants.push_back(variant);
        continue;
      }
      for (const std::string& value : values) {
        variants.emplace_back(variant).settings.push_back(field + "=" + value);
        if (variants.size() > kMostRows)
          bad_input("that makes over {} targets to compare; sweep fewer values", kMostRows);
      }
    }
  }
  // A wrong setting is refused before the first long step.
  for (const Candidate& variant : variants) with_settings(variant.target, variant.settings);
  return variants;
}

/// `report`, if given, gets the row's own report.
Standing standing_on(const std::string& path, const Candidate& variant, Options options,
                     tensorglass::JsonValue* report) {
  options.target = variant.name_or_path;
  options.settings = variant.settings;
  LoadedModel loaded = load(path, options, {.expands_builtins = true});
  require_source(loaded);
  const Built built = compile(std::move(loaded), {.may_use_random_inputs = true});
  const Package& package = built.package();
  Standing row = built.naming_file([&] {
    if (package.target.vendor)
      return profile::standing_of(vendors::forecast(package.graph, package.target));
    return profile::standing_of({path, package, built.checks()},
                                built.compiled ? built.compiled->board_source : package.graph);
  });
  row.is_accuracy_known = built.accuracy.fidelity.is_known;
  row.sqnr_db = built.accuracy.fidelity.sqnr_db;
  row.judged_on = built.accuracy.fidelity.judged_on;
  if (const auto score = built.quantisation ? built.quantisation->score : std::nullopt)
    row.score = {score->metric, score->before, score->after};
  if (report)
    *report = report::to_value(*report_page(built, summarise(built), options, "compare").json);
  return row;
}

}  // namespace
}  // namespace tg::api

namespace tensorglass {

using namespace tg;

std::vector<ComparisonRow> comparison_rows(const std::vector<std::string>& target_names,
                                           const std::vector<Sweep>& sweeps,
                                           const Options& options) {
  if (target_names.empty()) bad_input("comparing needs targets; `tensorglass targets` lists them");
  api::check_report_path(options);
  std::vector<ComparisonRow> rows;
  std::vector<Target> targets;
  for (const api::Candidate& variant :
       api::variants_of(target_names, api::with_fixed(options.settings, sweeps))) {
    rows.push_back({variant.name_or_path, variant.settings,
                    options.wants_page() && rows.size() < api::kMostReports});
    targets.push_back(with_settings(variant.target, variant.settings));
  }
  api::refuse_idle_options(targets, options);
  return rows;
}

RowResult compare_row(const std::string& model_path, const ComparisonRow& row,
                      const Options& options) {
  const api::Candidate variant{row.target, load_target(row.target), row.settings};
  RowResult result{.release = version(), .inputs = {model_path, row.target}};
  const std::shared_ptr<InputFiles> files = api::input_files(options, InputFiles::Mode::Watch);
  const InputFiles::Scope reading(*files);
  try {
    result.standing =
        api::standing_on(model_path, variant, options, row.has_page ? &result.report : nullptr);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal) throw;
    result.standing.failure = error.what();
    result.failure = error.kind();
  }
  result.standing.target = variant.target.name;
  result.standing.settings = row.settings;
  return result;
}

Report join_rows(const std::string& model_name, const std::vector<RowResult>& results,
                 const Options& options) {
  if (results.empty()) bad_input("there are no rows to join");
  api::check_report_path(options);
  std::vector<Standing> rows;
  std::vector<report::Json> reports;
  std::vector<std::string> inputs;
  for (const RowResult& row : results) {
    if (row.release != version())
      bad_input("a row was made by release {}, and this is {}", printable(row.release), version());
    rows.push_back(row.standing);
    reports.push_back(report::from_value(row.report));
    inputs.insert(inputs.end(), row.inputs.begin(), row.inputs.end());
  }
  if (std::ranges::none_of(rows, &std::string::empty, &Standing::failure))
    throw Error(results[0].failure, rows[0].failure);
  Report result = report::comparison_report(model_name, rows);
  if (options.wants_page())
    result.html = report::page::comparison_page(model_name, rows, reports).html;
  write_files(api::page_file(result, options), inputs);
  return result;
}

Report compare(const std::string& model_path, const std::vector<std::string>& target_names,
               const std::vector<Sweep>& sweeps, const Options& options) {
  const std::vector<ComparisonRow> rows = comparison_rows(target_names, sweeps, options);
  const Options each = api::noting_once(options);
  if (language::names_model(model_path)) return api::time_language(model_path, rows, each);
  std::vector<RowResult> results;
  for (const ComparisonRow& row : rows) {
    results.push_back(compare_row(model_path, row, each));
    if (options.progress) options.progress("Comparing", std::ssize(results), std::ssize(rows));
  }
  return join_rows(model_path, results, options);
}

}  // namespace tensorglass
