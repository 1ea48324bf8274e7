#include <algorithm>
#include <filesystem>

#include "api/building/bundles.hpp"
#include "api/files/board_files.hpp"
#include "api/files/build_folder.hpp"
#include "api/files/contents.hpp"
#include "api/files/report_files.hpp"
#include "api/language/npu.hpp"
#include "api/options/user_call.hpp"
#include "backends/vendor/file_form.hpp"
#include "language/files/open.hpp"
#include "pipeline/standard_file.hpp"
#include "profile/results.hpp"
#include "report/json.hpp"
#include "report/reports.hpp"
#include "tensorglass/model.hpp"

struct tensorglass::CompiledModel::State {
  Report report;
  std::map<std::string, tg::Bytes> files;
  /// The warnings that the user has not had as notes.
  std::vector<std::string> untold;
  /// The output files must not replace these inputs.
  std::vector<std::string> input_paths;
  std::shared_ptr<tg::InputFiles> inputs;
  std::string recipe_path;
};

namespace tg::api {
namespace {

void check_prefix(const std::string& prefix) {
  const auto is_legal = [](char c) { return std::isalnum(static_cast<uint8_t>(c)) || c == '_'; };
  if (prefix.empty() || std::isdigit(static_cast<uint8_t>(prefix[0])) ||
      !std::all_of(prefix.begin(), prefix.end(), is_legal)) {
    bad_input("the prefix {} is no C identifier", quote(prefix));
  }
}

std::vector<OutputFile> cpu_files(const Built& built, profile::Summary& summary) {
  const Graph& graph = built.package().graph;
  refuse_if_any("these operators cannot be run", evaluation_obstacles(graph));
  try {
    return {{"model.tflite", pipeline::standard_file(graph, quant::Dialect::Integer, {},
                                                     built.quantisation.has_value())}};
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Unsupported) throw;
    summary.warnings.push_back(fmt::format("model.tflite is not written: {}", error.what()));
    return {};
  }
}

std::vector<OutputFile> target_files(const Built& built, profile::Summary& summary) {
  const std::shared_ptr<const Vendor>& vendor = built.package().target.vendor;
  if (built.compiled) return board_files(built, summary);
  if (has_board(built.package().target)) return core_files(built, summary);
  if (!vendor) return cpu_files(built, summary);
  std::vector<OutputFile> files;
  files.push_back({vendors::file_name(*vendor),
                   pipeline::vendor_file(built.package().graph, *vendor, storage_of(built))});
  return files;
}

using Product = tensorglass::CompiledModel::State;

/// A vendor's next command names the files as if they were in `folder`.
Product compile_files(const std::string& path, const std::string& folder, const Options& options) {
  if (options.target.empty())
    bad_input("compiling needs a target; `tensorglass targets` lists them");
  const UserCall call(Verb::Compile, options);
  if (language::names_model(path)) {
    auto [report, files] = compile_language(path, folder, options);
    Product product{.report = std::move(report),
                    .input_paths = {path, options.calibration_path, options.validation_path},
                    .inputs = call.inputs()};
    for (OutputFile& file : files) product.files[file.path] = std::move(file.contents);
    return product;
  }
  check_prefix(options.symbol_prefix);
  LoadedModel loaded = load_first_shape(path, options, {.writes = Purpose::Writes::TargetFiles});
  require_source(loaded);
  Built built = compile(std::move(loaded), {.finds_gains = true});
  const Bundle bundle = with_more_shapes(built, options);
  const auto& vendor = built.package().target.vendor;
  profile::Summary summary =
      summarise(built, vendor ? std::filesystem::path(folder) / vendors::file_name(*vendor) : "");
  std::vector<OutputFile> files = built.naming_file([&] { return target_files(built, summary); });
  if (bundle.size() > 1 && !files.empty()) {
    summary.warnings.emplace_back(
        "only model.tgx holds every shape; the other files are for the first");
  }
  report::Json json = report::json_of(summary);
  files.push_back({"model.tgx", bundle.to_bytes()});
  const report::Table contents = add_contents(bundle, std::ssize(files.back().contents), json);
  const auto [document, html, screen] = report_page(
      built, summary, built.options, "compile", [&](auto& subject) { subject.printed = &json; });
  const std::string whole = report::to_string(*document);
  files.push_back({"report.json", {whole.begin(), whole.end()}});
  files.push_back({"report.html", {html.begin(), html.end()}});
  std::vector<report::Table> tables = report::compile_tables(summary, screen, options.lists_layers);
  if (options.lists_layers || bundle.size() > 1 || !options.plans.empty())
    tables.push_back(contents);
  std::string text = report::to_text(tables);
  if (!options.lists_layers)
    text += "\n`--layers` lists every layer, and report.html explains each figure.\n";
  if (built.quantisation) {
    const std::string recipe = quant::recipe_text(built.quantisation->recipe);
    files.push_back({"recipe.toml", {recipe.begin(), recipe.end()}});
  }
  Product product{.report = report::report_of(std::move(text), json, result_of(summary)),
                  .untold = {summary.warnings.begin() + std::ssize(built.context.warnings),
                             summary.warnings.end()},
                  .input_paths = built.paths(),
                  .inputs = call.inputs(),
                  .recipe_path = options.quantising.recipe_path};
  for (OutputFile& file : files) product.files[file.path] = std::move(file.contents);
  return product;
}

void require_folder(const std::string& folder) {
  if (folder.empty()) bad_input("compiling needs a folder to write to");
}

void save_files(const Product& product, const std::string& folder) {
  const InputFiles::Scope reading(*product.inputs);
  std::vector<OutputFile> files;
  for (const auto& [name, contents] : product.files) {
    // A recipe that the user gave is never written over.
    if (name != "recipe.toml" ||
        !is_same_file(std::filesystem::path(folder) / name, product.recipe_path))
      files.push_back({name, contents});
  }
  write_folder(Verb::Compile, folder, std::move(files), product.input_paths);
}

void note_untold(const Product& product, const Options& options) {
  if (options.note) std::ranges::for_each(product.untold, std::cref(options.note));
}

}  // namespace
}  // namespace tg::api

namespace tensorglass {

using namespace tg;

Report compile(const std::string& model_path, const std::string& output_folder,
               const Options& options) {
  api::require_folder(output_folder);
  const api::Product product = api::compile_files(model_path, output_folder, options);
  api::save_files(product, output_folder);
  api::note_untold(product, options);
  return product.report;
}

CompiledModel Model::compile(const Options& options) const {
  Options own = options;
  auto product = std::make_shared<const api::Product>(api::compile_files(lend_to(own), "", own));
  api::note_untold(*product, options);
  return CompiledModel(std::move(product));
}

const Summary& CompiledModel::summary() const { return std::get<Summary>(state_->report.result); }

const Report& CompiledModel::report() const { return state_->report; }

const std::map<std::string, Bytes>& CompiledModel::files() const { return state_->files; }

Model CompiledModel::package() const {
  return Model::from_bytes(files().at("model.tgx"), "model.tgx");
}

void CompiledModel::save(const std::string& folder) const {
  api::require_folder(folder);
  api::save_files(*state_, folder);
}

}  // namespace tensorglass
