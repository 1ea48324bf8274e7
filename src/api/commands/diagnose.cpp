#include "api/building/samples.hpp"
#include "api/files/report_files.hpp"
#include "api/language/quantise.hpp"
#include "api/options/stage_options.hpp"
#include "api/options/user_call.hpp"
#include "graph/taps.hpp"
#include "language/files/open.hpp"
#include "passes/simplify.hpp"
#include "quant/diagnose/restore.hpp"
#include "quant/diagnose/twin.hpp"
#include "quant/quantise.hpp"

namespace tg::api {
namespace {

using report::page::PageSubject;

/// The report on the model as the target would run it, with what `complete` adds.
std::string diagnosis_page(LoadedModel loaded, const std::function<void(PageSubject&)>& complete) {
  loaded.options = quiet(std::move(loaded.options));
  const std::vector<std::string> warnings = loaded.context.warnings;
  loaded.context = context_for(loaded.options);
  loaded.context.warnings = warnings;
  std::optional<Built> built;
  std::string misfit;
  try {
    built = compile(loaded);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Fault && error.kind() != ErrorKind::Unsupported) throw;
    misfit = error.what();
    loaded.family = std::make_shared<pipeline::Family>();
    built = convert(loaded, Quantisation::IfAsked);
  }
  return report_page(*built, summarise(*built), loaded.options, "diagnose",
                     [&](PageSubject& subject) {
                       subject.misfit = misfit;
                       complete(subject);
                     })
      .html;
}

Graph legalised(const LoadedModel& loaded, const quant::Recipe& recipe) {
  const pipeline::LegaliseOptions options =
      legalise_options(loaded.options, recipe, loaded.samples.calibration.has_value());
  Graph graph = pipeline::simplify(loaded.model.graph, options.rewriting, loaded.context);
  return pipeline::legalise(std::move(graph), loaded.model.target, options, loaded.context).graph;
}

/// Reads the file that another tool has quantised, and gives it the signature of `model`.
Graph read_quantised(const std::string& path, const LoadedModel& source, const Graph& model) {
  Options plain{.signature = source.options.signature,
                .custom_operators = source.options.custom_operators};
  if (source.path.ends_with(".onnx") && path.ends_with(".onnx")) {
    for (const TensorSpec& port : input_specs(model)) plain.shapes[port.name] = port.type.shape;
  }
  const LoadedModel loaded = load(path, plain);
  return loaded.naming_file([&] {
    if (loaded.came_compiled)
      bad_input("it is compiled for an NPU; give the quantised model that it was made from");
    return quant::with_signature_of(legalised(loaded, {}), model);
  });
}

/// Gives another tool's layers with weights the names that they have in `model`.
void take_names(Graph& other, const Graph& model) {
  const Graph named = quant::restore_constants(quant::float_twin(other), model, {}).graph;
  const Uses uses(named);
  for (Node& node : other.nodes) {
    if (has_weights(node)) node.sources = named.nodes[uses.producer[node.outputs[0]]].sources;
  }
}

/// The page for another tool's file, which it shows by the float model's layers.
std::string page_of_other(const LoadedModel& loaded, const Graph& floats, Graph other,
                          const std::function<void(PageSubject&)>& complete) {
  if (quant::states_encodings(other)) other = quant::quantise_as_stated(other);
  const profile::FloatModel model{floats, true};
  take_names(other, model.graph);
  const profile::LayerErrors errors = profile::measure_layers(
      other, &model,
      loaded.samples.validation ? *loaded.samples.validation : *loaded.samples.calibration,
      {loaded.pool(), loaded.model.target.numbers.arithmetic});
  const Package on_cpu{floats, load_target("cpu")};
  const profile::Summary summary = profile::summarise(loaded.path, on_cpu);
  PageSubject subject{{summary, on_cpu.target, &on_cpu.graph}, "diagnose", &errors};
  complete(subject);
  return report::page::deployment_page(subject).html;
}

}  // namespace
}  // namespace tg::api

namespace tensorglass {

using namespace tg;

Report diagnose(const std::string& model_path, const Options& options,
                const std::string& quantized_path) {
  if (options.calibration_path.empty()) bad_input("diagnose needs samples: give --calib");
  if (language::names_model(model_path))
    return api::diagnose_language(model_path, options, quantized_path);
  const api::UserCall call(api::Verb::Diagnose, options);
  api::check_report_path(options);
  const auto dialect =
      model_path.ends_with(".onnx") ? quant::Dialect::Qdq : quant::Dialect::Integer;
  api::LoadedModel loaded = api::load(model_path, options, {.dialect = dialect});
  api::take_samples(loaded, false);
  const Target& target = loaded.model.target;
  pipeline::QuantiseOptions quantising{.dialect = dialect};
  const Graph model = loaded.naming_file([&] {
    quantising.policy = api::policy_for(options, target);
    Graph graph = loaded.came_compiled ? Graph() : api::legalised(loaded, quantising.policy.recipe);
    if (loaded.came_compiled || quant::states_encodings(graph) || quant::has_integer_layers(graph))
      bad_input("it is already quantised; give the float model, and this file with --quantized");
    return graph;
  });
  std::optional<Graph> other;
  if (!quantized_path.empty()) other = api::read_quantised(quantized_path, loaded, model);
  const quant::Quantiser quantiser =
      pipeline::make_quantiser(model, target, loaded.samples, quantising, loaded.context);
  quant::Diagnosis diagnosis = loaded.naming_file([&] {
    if (!other) return quantiser.diagnose(model);
    Graph unfolded = loaded.model.graph;
    const passes::Pass tidy = passes::with_cleanup("tidy", {});
    passes::run_passes(unfolded, {&tidy, 1});
    return quantiser.diagnose_other(*other, model, unfolded);
  });
  for (const std::string& text : diagnosis.notes) loaded.context.note(text);
  const std::vector<std::string>& warnings = loaded.context.warnings;
  diagnosis.notes.insert(diagnosis.notes.begin(), warnings.begin(), warnings.end());
  Report result = report::diagnosis_report(model_path, diagnosis, quantiser.judging_samples_name());
  if (options.wants_page()) {
    const auto complete = [&](report::page::PageSubject& subject) {
      subject.diagnosis = &diagnosis;
      subject.diagnosed_on = quantiser.judging_samples_name();
    };
    result.html = other ? api::page_of_other(loaded, model, std::move(*other), complete)
                        : api::diagnosis_page(loaded, complete);
    std::vector<std::string> inputs = loaded.paths();
    inputs.push_back(quantized_path);
    write_files(api::page_file(result, options), inputs);
  }
  return result;
}

}  // namespace tensorglass
