// The commands that write a standard model file.
#include "api/building/build.hpp"
#include "api/commands/open_file.hpp"
#include "api/files/build_folder.hpp"
#include "api/language/quantise.hpp"
#include "api/options/user_call.hpp"
#include "backends/vendor/fitting.hpp"
#include "base/staging.hpp"
#include "language/files/open.hpp"
#include "pipeline/standard_file.hpp"
#include "quant/hybrid.hpp"
#include "report/reports.hpp"

namespace tg::api {
namespace {

quant::Dialect dialect_of(const std::string& path) {
  if (!path.ends_with(".onnx") && !path.ends_with(".tflite"))
    bad_input("{}: end the name in .onnx or .tflite, to choose the format", printable(path));
  return path.ends_with(".onnx") ? quant::Dialect::Qdq : quant::Dialect::Integer;
}

Bytes model_file(const Built& built, quant::Dialect dialect, onnx::ExternalData& external) {
  return built.naming_file([&] {
    Graph graph = built.package().graph;
    onnx::Storage storage = storage_of(built);
    if (onnx::needs_external_data(graph)) storage.external = &external;
    if (const auto& vendor = built.package().target.vendor)
      return pipeline::vendor_file(graph, *vendor, storage);
    // ONNX's writer does this by itself.
    if (dialect == quant::Dialect::Integer && built.quantisation &&
        built.quantisation->recipe.format.weight_only)
      quant::dequantise_weights_in_graph(graph);
    Bytes fixed = pipeline::standard_file(graph, dialect, storage, built.quantisation.has_value());
    return dialect == quant::Dialect::Qdq ? open_onnx_file(built).value_or(std::move(fixed))
                                          : fixed;
  });
}

int64_t total_bytes(const std::vector<OutputFile>& files) {
  int64_t bytes = 0;
  for (const OutputFile& file : files) bytes += std::ssize(file.contents);
  return bytes;
}

/// Converts the model, and adds its file for `output_path` to `files`.
Built convert_to_file(const std::string& path, const std::string& output_path,
                      const Options& options, Quantisation quantisation,
                      std::vector<OutputFile>& files) {
  const quant::Dialect dialect = dialect_of(output_path);
  if (const Target target = options.target.empty() ? Target() : load_target(options.target);
      target.vendor && vendors::dialect_of(*target.vendor) != dialect) {
    bad_input("{}: end the name in .{}, which is what the toolchain of {} takes",
              printable(output_path), word_for(target.vendor->format), printable(target.name));
  }
  LoadedModel loaded =
      load(path, options, {.writes = Purpose::Writes::ModelFile, .dialect = dialect});
  require_source(loaded);
  Built built = convert(std::move(loaded), quantisation);
  onnx::ExternalData external{std::filesystem::path(output_path + ".data").filename()};
  files.push_back({output_path, model_file(built, dialect, external)});
  if (!external.contents.empty())
    files.push_back({output_path + ".data", std::move(external.contents)});
  return built;
}

}  // namespace
}  // namespace tg::api

namespace tensorglass {

using namespace tg;

Report optimize(const std::string& model_path, const std::string& output_path,
                const Options& options) {
  const api::UserCall call(api::Verb::Optimize, options);
  std::vector<OutputFile> files;
  const api::Built built =
      api::convert_to_file(model_path, output_path, options, api::Quantisation::IfAsked, files);
  const int64_t bytes = api::total_bytes(files);
  write_files(files, built.paths());
  return report::optimize_report(api::summarise(built, output_path), built.nodes_read, output_path,
                                 bytes);
}

Report quantize(const std::string& model_path, const std::string& output_path,
                const Options& options) {
  if (language::names_model(model_path))
    return api::quantise_language(model_path, output_path, options);
  const api::UserCall call(api::Verb::Quantize, options);
  std::vector<OutputFile> files;
  const api::Built built =
      api::convert_to_file(model_path, output_path, options, api::Quantisation::Required, files);
  const int64_t bytes = api::total_bytes(files);
  const std::string beside = output_path.substr(0, output_path.rfind('.')) + ".recipe.toml";
  // A recipe that the user gave is neither written over nor removed.
  const bool is_given = is_same_file(beside, options.quantising.recipe_path);
  const bool is_earlier = !is_given && api::is_written_recipe(beside);
  const std::string recipe_path = built.quantisation && !is_given ? beside : "";
  std::vector<std::string> outdated;
  if (!recipe_path.empty()) {
    if (std::error_code error; !is_earlier && std::filesystem::exists(beside, error))
      cannot_write(beside, "the file there is not one that this command wrote; move it away");
    const std::string text = quant::recipe_text(built.quantisation->recipe);
    files.push_back({beside, {text.begin(), text.end()}});
  } else if (is_earlier) {
    outdated.push_back(beside);
  }
  write_files(files, built.paths(), outdated);
  return report::quantize_report(api::summarise(built, output_path), output_path, bytes,
                                 recipe_path);
}

}  // namespace tensorglass
