#include "api/report_files.hpp"

#include "base/words.hpp"
#include "quant/diagnose/twin.hpp"

namespace tg::api {
namespace {

using namespace report::page;

/// The job has quantised its graph in place, so the floats are read again.
std::optional<FloatModel> float_model(const Job& job, const report::Summary& summary,
                                      const Options& options, const Graph& quantised) {
  if (!job.quantisation() || job.quantisation()->converted_because) return std::nullopt;
  Options reading = reading_options(options);
  if (!options.camera && options.cut_inputs.empty()) {
    for (const TensorSpec& port : summary.inputs) reading.shapes[port.name] = port.type.shape;
  }
  try {
    Graph model = Job(summary.file, "", reading, Job::Needs::Source).package().graph;
    quant::with_signature_of(quantised, model);
    return FloatModel{std::move(model), job.quantisation()->recipe.equalise};
  } catch (const Error& error) {
    // Its shapes came from the samples' values. The report says what it compares with instead.
    if (error.kind() == ErrorKind::Internal) throw;
    return std::nullopt;
  }
}

std::optional<LayerErrors> layer_errors(Job& job, const report::Summary& summary,
                                        const Options& options, const Graph& quantised) {
  const std::optional<Samples>& samples = job.validation() ? job.validation() : job.calibration();
  if (!samples || !evaluation_obstacles(quantised).empty()) return std::nullopt;
  const std::optional<FloatModel> model = float_model(job, summary, options, quantised);
  return measure_layers(quantised, model ? &*model : nullptr, *samples,
                        {job.pool(), job.package().target.numbers.arithmetic});
}

std::string without_folder(std::string text, const std::string& folder) {
  const std::string prefix = folder + '/';
  for (size_t at = 0; !folder.empty() && (at = text.find(prefix, at)) != std::string::npos;)
    text.erase(at, prefix.size());
  return text;
}

}  // namespace

Options reading_options(const Options& options) {
  Options reading{.target = options.target,
                  .shapes = options.shapes,
                  .signature = options.signature,
                  .threads = options.threads,
                  .cut_inputs = options.cut_inputs,
                  .cut_outputs = options.cut_outputs,
                  .camera = options.camera,
                  .approximate = options.approximate,
                  .custom_operators = options.custom_operators,
                  .settings = options.settings,
                  .fuse = options.fuse};
  if (options.camera) {
    reading.preprocessing.mean = options.preprocessing.mean;
    reading.preprocessing.deviation = options.preprocessing.deviation;
  }
  return reading;
}

Graph source_of(const compiler::Compiled& compiled) {
  Graph whole = compiled.board_source;
  whole.inputs = compiled.to_board.inputs;
  whole.outputs.resize(compiled.package.graph.outputs.size());
  const std::vector<Node>& before = compiled.to_board.nodes;
  whole.nodes.insert(whole.nodes.begin(), before.begin(), before.end());
  for (const compiler::Assignment& one : std::span(compiled.assignments).subspan(before.size())) {
    if (one.device != compiler::Assignment::Device::Application) continue;
    whole.nodes.push_back(one.node);
    std::ranges::replace(whole.outputs, one.node.inputs[0], one.node.outputs[0]);
  }
  return whole;
}

Page report_page(Job& job, const report::Summary& summary, const Options& options,
                 std::string_view command, const std::function<void(Deployment&)>& complete) {
  return job.naming_file([&] {
    const Target& target = job.package().target;
    const Graph source = job.compiled() ? source_of(*job.compiled()) : job.package().graph;
    std::optional<report::profile::Profile> profile;
    if (!target.vendor && (!target.npu || job.compiled() || job.came_compiled()))
      profile.emplace(summary.file, job.package(), Checks::BoundsOnly);
    Deployment deployment{command,
                          summary,
                          target,
                          job.came_compiled() ? nullptr : &source,
                          profile ? &*profile : nullptr,
                          job.fidelity(),
                          options.sram_bytes ? options.sram_bytes : target.sram().size_bytes,
                          options.flash_bytes ? options.flash_bytes : target.constants.size_bytes};
    if (target.is_described())
      deployment.sram_bytes = std::min(deployment.sram_bytes, target.sram().size_bytes);
    if (complete) complete(deployment);
    std::optional<LayerErrors> errors;
    if (deployment.source && !deployment.errors)
      errors = layer_errors(job, summary, options, source);
    if (errors) deployment.errors = &*errors;
    const auto [json, html] = deployment_page(deployment);
    return Page{without_folder(json, options.temporary_folder),
                without_folder(html, options.temporary_folder)};
  });
}

void check_report_path(const Options& options) {
  const std::string path = lower_case(options.report_path);
  if (!path.empty() && !path.ends_with(".html") && !path.ends_with(".htm"))
    bad_input("{}: a report is a web page, so end its name in .html",
              printable(options.report_path));
}

std::vector<OutputFile> report_files(Job& job, const report::Summary& summary,
                                     std::string_view printed) {
  const auto [json, html] =
      report_page(job, summary, job.options(), "compile",
                  [&](Deployment& deployment) { deployment.printed = printed; });
  return {{"report.json", {json.begin(), json.end()}}, {"report.html", {html.begin(), html.end()}}};
}

}  // namespace tg::api
