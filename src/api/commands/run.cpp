#include "api/building/bundles.hpp"
#include "api/commands/expect.hpp"
#include "api/options/user_call.hpp"
#include "api/options/validation.hpp"
#include "base/file.hpp"
#include "graph/state.hpp"
#include "quant/calibrate/playback.hpp"
#include "report/reports.hpp"

namespace tensorglass {
namespace {

using namespace tg;
using api::Built;

/// Gives the metric that compares results with those of the unchanged model on the CPU.
std::unique_ptr<metrics::Metric> agreement_metric(const std::string& path,
                                                  const std::string& input_path,
                                                  const Built& judged, const Options& options) {
  const Target& target = judged.package().target;
  const bool is_changed = target.has_own_npu() || !options.calibration_path.empty();
  if (judged.came_compiled || !is_changed || !judged.samples.input) {
    bad_input(
        "--metric needs --labels here. Without them it compares with the source model, so give "
        "that "
        "with --target or --calib");
  }
  const Options plain{.shapes = options.shapes,
                      .signature = options.signature,
                      .keep_state = options.keep_state,
                      .threads = options.threads,
                      .cut_inputs = options.cut_inputs,
                      .cut_outputs = options.cut_outputs,
                      .camera = options.camera,
                      .preprocessing = judged.samples.input->pixel_input(0) || options.camera
                                           ? options.preprocessing
                                           : Preprocessing(),
                      .custom_operators = options.custom_operators,
                      .pad_to_bucket = options.pad_to_bucket,
                      .arrays = options.arrays,
                      .state = options.state,
                      .stream = options.stream};
  Built source =
      api::compile(api::load(path, plain, {.input_path = input_path, .expands_builtins = true}));
  cpu::Executor executor = api::take_executor(source);
  return source.naming_file([&] {
    return api::make_metric(options, source.package().graph, *source.samples.input, executor);
  });
}

void expect_no_inputs(const std::string& path, const Options& options) {
  const Options reading{.shapes = options.shapes,
                        .signature = options.signature,
                        .cut_inputs = options.cut_inputs,
                        .cut_outputs = options.cut_outputs,
                        .custom_operators = options.custom_operators,
                        .state = options.state};
  const std::shared_ptr<InputFiles> files = api::input_files(options, InputFiles::Mode::Watch);
  const InputFiles::Scope scope(*files);
  const Graph graph = api::load(path, reading).model.graph;
  if (!graph.inputs.empty()) {
    bad_input("{}: running needs an input file (--input) with samples for {}", printable(path),
              quote(graph.values[graph.inputs[0]].name));
  }
}

}  // namespace

Report run(const std::string& path, const std::string& input_path, const std::string& output_path,
           const Options& options) {
  const bool keeps =
      options.return_outputs || !output_path.empty() || !options.expected_path.empty();
  const bool has_truth = !options.labels_path.empty() || options.custom_metric;
  if (!keeps && !has_truth && options.metric.empty())
    bad_input("running needs a file to write (-o) or to compare with (--expect, --labels)");
  if (input_path.empty()) expect_no_inputs(path, options);
  const api::UserCall call(api::Verb::Run, options, {.input = true});
  Built built = api::build_to_run(path, input_path, api::without_scoring(options));
  const Samples none({}, {});
  const Samples& samples = built.samples.input ? *built.samples.input : none;
  cpu::Executor executor = built.naming_file([&] { return api::take_executor(built); });
  const Graph& graph = built.package().graph;
  const std::unique_ptr<metrics::Metric> metric =
      has_truth                ? api::make_metric(options, graph, samples, executor)
      : options.metric.empty() ? nullptr
                               : agreement_metric(path, input_path, built, options);

  std::vector<std::vector<Tensor>> by_sample;
  executor.keep_state(false);
  quant::Playback playback(executor, samples);
  if (!options.keep_state && !samples.are_steps() && samples.count() > 1 && is_streaming(graph))
    built.context.note("each sample starts from the initial state; --keep-state carries it on");
  for (int64_t i = 0; i < samples.count(); ++i) {
    std::vector<Tensor> outputs = built.naming_file([&] {
      return options.keep_state == false ? executor.run(samples.at(i)) : playback.run(i);
    });
    if (metric) metric->add(i, outputs);
    if (keeps) by_sample.push_back(std::move(outputs));
    if (options.progress) options.progress("Running", i + 1, samples.count());
  }
  RunResult results{built.package().has_npu_calls(), samples.count()};
  std::vector<std::string> inputs{path,
                                  input_path,
                                  options.calibration_path,
                                  options.expected_path,
                                  options.labels_path,
                                  options.classes_path,
                                  options.anchors_path};
  if (const FileList* files = samples.files()) {
    results.files = files->names;
    for (int64_t i = 0; i < files->count(); ++i) inputs.push_back(files->path(i));
  }
  if (metric) results.metric = metric->name(), results.score = metric->finish();
  std::vector<NamedArray> outputs;
  if (keeps) outputs = samples.collect(output_specs(graph), by_sample);
  if (!options.expected_path.empty()) results.differences = api::expect(outputs, options);
  if (!output_path.empty()) write_files({{output_path, npz_bytes(outputs)}}, inputs);
  Report report = report::run_report(built.package().target, results, outputs, output_path);
  if (!options.return_outputs) return report;
  for (const auto& [name, array] : with_distinct_names(outputs))
    report.outputs.push_back(array.lent_as(name));
  return report;
}

}  // namespace tensorglass
