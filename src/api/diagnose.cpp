#include "api/report_files.hpp"
#include "api/user_call.hpp"
#include "passes/simplify.hpp"
#include "quant/diagnose/restore.hpp"
#include "quant/diagnose/twin.hpp"
#include "quant/quantise.hpp"
#include "quant/taps.hpp"

namespace tg::api {
namespace {

using report::page::Deployment;

/// The report on `path` as the target would run it, with what `complete` adds.
std::string diagnosis_page(const std::string& path, Options options, quant::Dialect dialect,
                           const std::function<void(Deployment&)>& complete) {
  options.note = nullptr;
  std::optional<Job> job;
  std::string misfit;
  try {
    job.emplace(path, "", options, Job::Needs::Results, dialect);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Fault && error.kind() != ErrorKind::Unsupported) throw;
    misfit = error.what();
    job.emplace(path, "", options, Job::Needs::Model, dialect);
  }
  return report_page(*job, job->summary(), options, "diagnose",
                     [&](Deployment& deployment) {
                       deployment.misfit = misfit;
                       complete(deployment);
                     })
      .html;
}

/// Gives another tool's layers with weights the names that they have in `model`.
void take_names(Graph& other, const Graph& model) {
  const Graph named = quant::restore_constants(quant::float_twin(other), model, {}).graph;
  const Uses uses(named);
  for (Node& node : other.nodes) {
    if (quant::has_weights(node))
      node.sources = named.nodes[uses.producer[node.outputs[0]]].sources;
  }
}

/// That file is shown by the float model's layers.
std::string page_of_other(Job& job, Graph other, const std::function<void(Deployment&)>& complete) {
  if (quant::states_encodings(other)) other = quant::quantise_as_stated(other);
  const report::page::FloatModel model{job.package().graph, true};
  take_names(other, model.graph);
  const report::page::LayerErrors errors = report::page::measure_layers(
      other, &model, job.validation() ? *job.validation() : *job.calibration(),
      {job.pool(), job.package().target.numbers.arithmetic});
  const Package on_cpu{job.package().graph, load_target("cpu")};
  const report::Summary summary = report::summarise(job.input_paths()[0], on_cpu);
  Deployment deployment{"diagnose", summary, on_cpu.target, &on_cpu.graph};
  deployment.errors = &errors;
  complete(deployment);
  return report::page::deployment_page(deployment).html;
}

}  // namespace
}  // namespace tg::api

namespace tensorglass {

using namespace tg;

Report diagnose(const std::string& model_path, const Options& options,
                const std::string& quantized_path) {
  using api::Job;
  if (options.calibration_path.empty()) bad_input("diagnose needs samples: give --calib");
  const api::UserCall call(api::Verb::Diagnose, options);
  api::check_report_path(options);
  const auto dialect =
      model_path.ends_with(".onnx") ? quant::Dialect::Onnx : quant::Dialect::Tflite;
  Job job(model_path, "", options, Job::Needs::Source, dialect);
  const Graph& model = job.package().graph;
  job.naming_file([&] {
    if (job.came_compiled() || quant::states_encodings(model) || quant::has_integer_layers(model))
      bad_input("it is already quantised; give the float model, and this file with --quantized");
  });
  std::optional<Graph> other;
  if (!quantized_path.empty()) {
    Options plain{.signature = options.signature, .custom_operators = options.custom_operators};
    const bool keeps_names = model_path.ends_with(".onnx") && quantized_path.ends_with(".onnx");
    for (const TensorSpec& port : keeps_names ? input_specs(model) : std::vector<TensorSpec>())
      plain.shapes[port.name] = port.type.shape;
    const Job reading(quantized_path, "", plain, Job::Needs::Source);
    other = reading.naming_file([&] {
      if (reading.came_compiled())
        bad_input("it is compiled for an NPU; give the quantised model that it was made from");
      return quant::with_signature_of(reading.package().graph, model);
    });
  }
  const api::Quantiser quantiser = job.quantiser();
  quant::Diagnosis diagnosis = job.naming_file([&] {
    if (!other) return quantiser.diagnose(model);
    Graph unfolded = job.as_read();
    const passes::Pass tidy = passes::with_cleanup("tidy", {});
    passes::run_passes(unfolded, {&tidy, 1});
    return quantiser.diagnose_other(*other, model, unfolded);
  });
  for (const std::string& text : diagnosis.notes) job.warn(text);
  diagnosis.notes = job.warnings();
  if (!options.report_path.empty()) {
    const auto complete = [&](report::page::Deployment& deployment) {
      deployment.diagnosis = &diagnosis;
      deployment.diagnosed_on = quantiser.judging_samples_name();
    };
    const std::string html = other ? api::page_of_other(job, std::move(*other), complete)
                                   : api::diagnosis_page(model_path, options, dialect, complete);
    std::vector<std::string> inputs = job.input_paths();
    inputs.push_back(quantized_path);
    write_files({{options.report_path, {html.begin(), html.end()}}}, inputs);
  }
  return report::diagnosis_report(model_path, diagnosis, quantiser.judging_samples_name());
}

}  // namespace tensorglass
