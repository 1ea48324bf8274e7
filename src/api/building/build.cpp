#include "api/building/build.hpp"

#include "api/building/contract.hpp"
#include "api/building/samples.hpp"
#include "api/options/stage_options.hpp"
#include "api/options/user_call.hpp"
#include "backends/vendor/file_form.hpp"
#include "compiler/partition/boundary.hpp"
#include "devices/simulated/executor.hpp"
#include "passes/simplify.hpp"
#include "pipeline/obstacles.hpp"
#include "pipeline/standard_file.hpp"
#include "quant/diagnose/twin.hpp"
#include "quant/quantise.hpp"
#include "target/constraints.hpp"

namespace tg::api {
namespace {

/// Spares the user a calibration whose result the command could not write.
void refuse_early(const Graph& graph, const Target& target, const Purpose& purpose,
                  const HostOptions& host) {
  if (purpose.writes == Purpose::Writes::Nothing) return;
  if (target.vendor) return pipeline::refuse_beyond_vendor(graph, *target.vendor);
  if (purpose.writes == Purpose::Writes::ModelFile)
    return pipeline::refuse_unwritable(graph, purpose.dialect);
  pipeline::refuse_beyond_board(graph, target, host);
}

/// Where the target has a toolchain or arithmetic of its own, the figures are those of the target,
/// and not those of a model file.
bool is_judged_as_written(const Target& target, const Purpose& purpose) {
  return purpose.writes == Purpose::Writes::ModelFile && !target.vendor &&
         target.numbers.arithmetic == Arithmetic{};
}

/// Gives the options of the stages up to quantisation. Calibration samples or a scheme from the
/// user always turn quantisation on.
pipeline::BuildOptions graph_stages(const LoadedModel& loaded, bool quantises) {
  const Options& options = loaded.options;
  const Target& target = loaded.model.target;
  const bool has_samples = loaded.samples.calibration.has_value();
  quantises |= has_samples || options.quantising != tensorglass::Quantising();
  pipeline::QuantiseOptions quantise{
      .policy = policy_for(options, target),
      .dialect = loaded.purpose.dialect,
      .is_requested = has_samples,
      .has_camera_input = options.camera,
      .check_early = [target, purpose = loaded.purpose, host = host_options(options)](
                         const Graph& graph) { refuse_early(graph, target, purpose, host); }};
  if (is_judged_as_written(target, loaded.purpose)) {
    quantise.as_written = [dialect = quantise.dialect, quantises](const Graph& graph) {
      return pipeline::read_back(graph, dialect, quantises);
    };
  }
  return {legalise_options(options, quantise.policy.recipe, has_samples), quantise, quantises};
}

/// Whether a model gives the scales of layers that it writes in floats, as a QDQ model does.
bool states_integer_layers(Graph graph) {
  if (!quant::states_encodings(graph)) return false;
  // Only then are its weights constants.
  passes::simplify(graph);
  return quant::has_integer_layers(quant::quantise_as_stated(graph));
}

Built run_stages(LoadedModel loaded, pipeline::BuildOptions stages) {
  loaded.bundle.reset();
  stages.check_quantised = [](const pipeline::Quantised& quantised) {
    UserCall::learn(fact::kCalibrated, quantised.summary.has_value());
    UserCall::learn(fact::kUnbranched, !has_branches(quantised.graph));
  };
  pipeline::Build build = loaded.naming_file([&] {
    pipeline::Build made = pipeline::build(std::move(loaded.model), loaded.samples, stages,
                                           *loaded.family, loaded.context);
    // The board's own kernels may change the results, which only compiling shows.
    UserCall::learn(fact::kChanged, made.may_differ);
    return made;
  });
  return {std::move(loaded), std::move(build), std::move(stages)};
}

}  // namespace

Built as_it_is(LoadedModel loaded) {
  pipeline::Build build{std::move(loaded.model)};
  return {std::move(loaded), std::move(build)};
}

Built convert(LoadedModel loaded, Quantisation quantisation) {
  take_samples(loaded, true);
  if (loaded.came_compiled) return as_it_is(std::move(loaded));
  const bool is_required = quantisation == Quantisation::Required;
  pipeline::BuildOptions stages =
      loaded.naming_file([&] { return graph_stages(loaded, is_required); });
  stages.quantise.is_requested |= is_required;
  return run_stages(std::move(loaded), std::move(stages));
}

Built compile(LoadedModel loaded, const Compiling& how) {
  take_samples(loaded, true);
  if (loaded.came_compiled || loaded.is_built) return as_it_is(std::move(loaded));
  const Options& options = loaded.options;
  const Target& target = loaded.model.target;
  pipeline::BuildOptions stages;
  loaded.naming_file([&] {
    compiler::Options planning = compiler_options(options, target);
    planning.finds_gains = how.finds_gains;
    planning.pool = loaded.context.pool;
    stages =
        graph_stages(loaded, target.has_accelerator() ||
                                 (has_board(target) && states_integer_layers(loaded.model.graph)));
    stages.quantise.may_use_random_inputs = how.may_use_random_inputs;
    if (!target.npu) return;
    stages.compile = {.planning = std::move(planning),
                      .own_kernels = options.own_kernels,
                      .planner = contract_planner(options.contract_path),
                      .may_fail = how.may_fail};
  });
  return run_stages(std::move(loaded), std::move(stages));
}

profile::Summary summarise(const Built& built, const std::string& written_path) {
  profile::Summary summary = built.naming_file([&] {
    return built.compiled ? profile::summarise(built.path, *built.compiled)
                          : profile::summarise(built.path, built.model);
  });
  if (summary.vendor && !written_path.empty()) {
    summary.vendor->file = written_path;
    summary.vendor->next_command = vendors::next_command(*built.model.target.vendor, written_path);
  }
  summary.quantisation = built.accuracy.summary;
  if (built.accuracy.summary) summary.quantisation->is_estimate = summary.vendor.has_value();
  summary.warnings.insert(summary.warnings.begin(), built.context.warnings.begin(),
                          built.context.warnings.end());
  if (built.compiled || built.came_compiled) {
    const Graph board =
        built.compiled ? built.compiled->board : compiler::board_part(built.model.graph);
    for (const std::string& line :
         pipeline::board_obstacles(board, built.model.target, built.options.own_kernels))
      summary.warnings.push_back("the board cannot run " + line);
  }
  for (profile::LayerRow& row : summary.layers) {
    if (built.samples.calibration) row.reason = after_calibration(std::move(row.reason));
    // What a rewrite made of a layer may since have been folded into another.
    std::vector<std::string> names = row.folded;
    names.push_back(row.name);
    for (const std::string& name : names) {
      if (const auto how = built.rewrites.find(name); how != built.rewrites.end())
        row.rewrites.insert(row.rewrites.begin(), how->second.begin(), how->second.end());
    }
  }
  return summary;
}

onnx::Storage storage_of(const Built& built) {
  return pipeline::storage_of(built.model.graph, built.model.target, built.quantisation);
}

cpu::Executor take_executor(Built& built) {
  Package given = built.package();
  static_cast<pipeline::Build&>(built) = {given};
  built.family->decisions.reset();
  for (Value& value : built.model.graph.values) value.data.reset(), value.origin.reset();
  return make_executor(std::move(given), built.pool(),
                       {built.checks(), built.options.shuffle_seed});
}

}  // namespace tg::api
