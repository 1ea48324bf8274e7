#include <algorithm>
#include <charconv>
#include <set>
#include <utility>

#include "api/files/report_files.hpp"
#include "api/options/user_call.hpp"
#include "report/json.hpp"
#include "target/fields.hpp"
#include "tensorglass/comparing.hpp"

namespace tg::api {
namespace {

using profile::Standing;
using report::Json;
using tensorglass::Sweep;

constexpr size_t kMostRows = 256;
/// The rows whose own reports a page holds.
constexpr size_t kMostReports = 12;

struct Candidate {
  std::string name_or_path;
  Target target;  ///< Before the settings.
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

/// The one key that `field` is in the targets that have it.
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

/// Each target under each combination of the sweeps whose fields it has. A field that none has goes
/// to all, which then take it as a new key or say what was meant.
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
  // Before the first long step.
  for (const Candidate& variant : variants) with_settings(variant.target, variant.settings);
  return variants;
}

/// Shows a row's fields to `visit`, always in one order.
template <class Visit>
void for_each_field(Standing& row, const Visit& visit) {
  // This stops compiling when a field is added, which must then be listed.
  auto& [target, settings, failure, is_simulated, coverage, cpu_layers, partitions, fidelity, score,
         milliseconds, per_second, external_bytes, millijoules, utilisation, bound,
         cpu_milliseconds, cpu_millijoules] = row;
  visit(target, settings, failure, is_simulated, coverage, cpu_layers, partitions,
        fidelity.is_known, fidelity.sqnr_db, fidelity.judged_on, milliseconds, per_second,
        external_bytes, millijoules, utilisation, bound, cpu_milliseconds, cpu_millijoules);
  if (score) visit(score->metric, score->before, score->after);
}

template <class T>
void pack(const T& value, Json& list) {
  if constexpr (requires { value.has_value(); }) {
    value ? pack(*value, list) : list.push_back(nullptr);
  } else if constexpr (std::is_floating_point_v<T>) {
    list.push_back(fmt::format("{}", value));  // JSON has no infinity.
  } else {
    list.push_back(value);
  }
}

template <class T>
void unpack(const Json& json, T& value) {
  if constexpr (requires { value.has_value(); }) {
    if (!json.is_null()) unpack(json, value.emplace());
  } else if constexpr (std::is_floating_point_v<T>) {
    const auto& text = json.get_ref<const std::string&>();
    std::from_chars(text.data(), text.data() + text.size(), value);
  } else {
    json.get_to(value);
  }
}

/// One row's result. As text, it goes from compare_row() to join_rows() in another process.
struct RowResult {
  Standing standing;
  ErrorKind failure = ErrorKind::Fault;
  Json report;  ///< The JSON of the row's own report, or null.
  std::vector<std::string> inputs;

  std::string text() {
    Json fields = Json::array();
    for_each_field(standing, [&](const auto&... values) { (pack(values, fields), ...); });
    const Json all = Json::array(
        {tensorglass::version(), standing.score.has_value(), failure, report, inputs, fields});
    return all.dump(-1, ' ', true, Json::error_handler_t::replace);
  }

  static RowResult from_text(const std::string& text) try {
    const Json all = Json::parse(text);
    if (all.at(0) != tensorglass::version())
      bad_input("a row was made by release {}, and this is {}",
                printable(all.at(0).get<std::string>()), tensorglass::version());
    RowResult result{
        {}, all.at(2).get<ErrorKind>(), all.at(3), all.at(4).get<std::vector<std::string>>()};
    if (all.at(1).get<bool>()) result.standing.score = report::QuantisationSummary::Score{};
    size_t next = 0;
    for_each_field(result.standing,
                   [&](auto&... values) { (unpack(all.at(5).at(next++), values), ...); });
    return result;
  } catch (const Json::exception&) {
    bad_input("a row of the comparison is not what compare_row() gave");
  }
};

/// `report`, if given, gets the JSON of the row's own report.
Standing standing_on(const std::string& path, const Candidate& variant, Options options,
                     Json* report) {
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
  row.fidelity = built.accuracy.fidelity;
  if (built.quantisation) row.score = built.quantisation->score;
  if (report) *report = *report_page(built, summarise(built), options, "compare").json;
  return row;
}

RowResult row_result(const std::string& model_path, const tensorglass::ComparisonRow& row,
                     const Options& options) {
  const Candidate variant{row.target, load_target(row.target), row.settings};
  RowResult result{.inputs = {model_path, row.target}};
  const std::shared_ptr<InputFiles> files = input_files(options, InputFiles::Mode::Watch);
  const InputFiles::Scope reading(*files);
  try {
    result.standing =
        standing_on(model_path, variant, options, row.has_page ? &result.report : nullptr);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal) throw;
    result.standing.failure = error.what();
    result.failure = error.kind();
  }
  result.standing.target = variant.target.name;
  result.standing.settings = row.settings;
  return result;
}

tensorglass::Report joined_rows(const std::string& model_name,
                                const std::vector<RowResult>& results, const Options& options) {
  std::vector<Standing> rows;
  std::vector<Json> reports;
  std::vector<std::string> inputs;
  for (const RowResult& result : results) {
    rows.push_back(result.standing);
    reports.push_back(result.report);
    inputs.insert(inputs.end(), result.inputs.begin(), result.inputs.end());
  }
  if (std::ranges::none_of(rows, &std::string::empty, &Standing::failure))
    throw Error(results[0].failure, rows[0].failure);
  tensorglass::Report result = report::comparison_report(model_name, rows);
  if (options.wants_page())
    result.html = report::page::comparison_page(model_name, rows, reports).html;
  write_files(page_file(result, options), inputs);
  return result;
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

std::string compare_row(const std::string& model_path, const ComparisonRow& row,
                        const Options& options) {
  return api::row_result(model_path, row, options).text();
}

Report join_rows(const std::string& model_name, const std::vector<std::string>& results,
                 const Options& options) {
  if (results.empty()) bad_input("there are no rows to join");
  api::check_report_path(options);
  std::vector<api::RowResult> rows;
  for (const std::string& text : results) rows.push_back(api::RowResult::from_text(text));
  return api::joined_rows(model_name, rows, options);
}

Report compare(const std::string& model_path, const std::vector<std::string>& target_names,
               const std::vector<Sweep>& sweeps, const Options& options) {
  const std::vector<ComparisonRow> rows = comparison_rows(target_names, sweeps, options);
  Options each = options;
  std::set<std::string> noted;
  each.note = [&](const std::string& text) {
    if (options.note && noted.insert(text).second) options.note(text);
  };
  std::vector<api::RowResult> results;
  for (const ComparisonRow& row : rows) {
    results.push_back(api::row_result(model_path, row, each));
    if (options.progress) options.progress("Comparing", std::ssize(results), std::ssize(rows));
  }
  return api::joined_rows(model_path, results, options);
}

}  // namespace tensorglass
