#include <algorithm>
#include <filesystem>

#include "api/building/bundles.hpp"
#include "api/files/board_files.hpp"
#include "api/files/build_folder.hpp"
#include "api/files/contents.hpp"
#include "api/files/report_files.hpp"
#include "api/files/vendor.hpp"
#include "api/options/user_call.hpp"
#include "pipeline/standard_file.hpp"
#include "report/json.hpp"
#include "report/reports.hpp"

namespace tg::api {
namespace {

void check_prefix(const std::string& prefix) {
  const auto is_legal = [](char c) { return std::isalnum(static_cast<uint8_t>(c)) || c == '_'; };
  if (prefix.empty() || std::isdigit(static_cast<uint8_t>(prefix[0])) ||
      !std::all_of(prefix.begin(), prefix.end(), is_legal)) {
    bad_input("the prefix {} is no C identifier", quote(prefix));
  }
}

std::vector<OutputFile> cpu_files(const Built& built, report::Summary& summary) {
  const Graph& graph = built.package().graph;
  refuse_if_any("these operators cannot be run", evaluation_obstacles(graph));
  try {
    return {{"model.tflite", pipeline::standard_file(graph, quant::Dialect::Tflite, {},
                                                     built.quantisation.has_value())}};
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Unsupported) throw;
    summary.warnings.push_back(fmt::format("model.tflite is not written: {}", error.what()));
    return {};
  }
}

Bytes bytes_of(std::string_view text) { return {text.begin(), text.end()}; }

}  // namespace
}  // namespace tg::api

namespace tensorglass {

Report compile(const std::string& model_path, const std::string& output_folder,
               const Options& options) {
  using namespace tg;
  if (options.target.empty())
    bad_input("compiling needs a target; `tensorglass targets` lists them");
  if (output_folder.empty()) bad_input("compiling needs a folder to write to");
  const api::UserCall call(api::Verb::Compile, options);
  api::check_prefix(options.symbol_prefix);
  api::Loaded loaded =
      api::load_first_shape(model_path, options, {.writes = api::Purpose::Writes::TargetFiles});
  api::require_source(loaded);
  api::Built built = api::compile(std::move(loaded), {.finds_gains = true});
  const Bundle bundle = api::with_more_shapes(built, options);
  report::Summary summary = api::summarise(built);
  const size_t already_noted = built.context.warnings.size();
  std::vector<OutputFile> files = built.naming_file([&] {
    if (summary.vendor) return api::vendor_files(built, output_folder, summary);
    return built.compiled ? api::board_files(built, options, summary)
                          : api::cpu_files(built, summary);
  });
  if (bundle.size() > 1 && !files.empty()) {
    summary.warnings.emplace_back(
        "only model.tgx holds every shape; the other files are for the first");
  }
  Report result{report::to_text(report::tables(summary))};
  report::Json json = report::json_of(summary);
  const int64_t package_bytes =
      std::ssize(files.emplace_back(OutputFile{"model.tgx", bundle.to_bytes()}).contents);
  api::add_contents(bundle, package_bytes, result.text, json);
  result.json = report::to_string(json);
  std::ranges::move(api::report_files(built, summary, json), std::back_inserter(files));
  const std::filesystem::path folder = output_folder;
  // A recipe that the user gave is never written over.
  if (built.quantisation && !is_same_file(folder / "recipe.toml", options.quantising.recipe_path))
    files.push_back({"recipe.toml", api::bytes_of(quant::recipe_text(built.quantisation->recipe))});
  api::write_folder(api::Verb::Compile, output_folder, std::move(files), built.paths());
  for (const std::string& warning : std::span(summary.warnings).subspan(already_noted)) {
    if (options.note) options.note(warning);
  }
  return result;
}

}  // namespace tensorglass
