#include <cmath>
#include <filesystem>

#include "api/commands/stress.hpp"
#include "api/files/build_folder.hpp"
#include "api/options/stage_options.hpp"
#include "api/options/user_call.hpp"
#include "api/options/validation.hpp"
#include "api/sessions/device.hpp"
#include "compiler/deployment.hpp"
#include "compiler/partition/boundary.hpp"
#include "pipeline/host.hpp"
#include "quant/policy/random_inputs.hpp"
#include "quant/policy/rounding.hpp"
#include "report/qualify/deliverable.hpp"

namespace tg::api {
namespace {

using namespace qualify;
using profile::Branches;
using report::Deliverable;
using tensorglass::QualifyOptions;

bool has_same_signature(const Graph& one, const Graph& other) {
  return one.types(one.inputs) == other.types(other.inputs) &&
         one.types(one.outputs) == other.types(other.outputs);
}

/// The model behind a package, as its file has it and as the compiler got it.
struct Models {
  std::optional<Graph> source;
  std::optional<Graph> reference;
  std::optional<double> source_sqnr_db;
};

Models models_from_source(const std::string& path, const Built& compiled, Options options) {
  const Package& package = compiled.package();
  options = quiet(std::move(options));
  if (options.target.empty() &&
      std::ranges::count(built_in_target_names(), package.target.name) > 0)
    options.target = package.target.name;
  LoadedModel loaded = load(path, options);
  const Graph source = loaded.model.graph;
  if (loaded.came_compiled)
    bad_input("{}: it is compiled; --source takes the model that was", printable(path));
  const bool is_quantised = !options.calibration_path.empty() || quant::states_encodings(source);
  const Built built =
      convert(std::move(loaded), is_quantised ? Quantisation::Required : Quantisation::IfAsked);
  Graph reference = built.package().graph;
  pipeline::fit_to_host(reference, package.target, host_options(options));
  if (quant::states_encodings(source)) quant::round_as_compiled(reference, package);
  // A board's file leaves converting floats to the application.
  if (!has_same_signature(reference, package.graph))
    reference = compiler::cut_at_boundary(reference).board;
  if (!has_same_signature(reference, package.graph)) {
    bad_input(
        "{}: its inputs and outputs are not those of the compiled file; give the model, --calib "
        "and --shape that it was compiled with",
        printable(path));
  }
  return {source, std::move(reference), built.accuracy.fidelity.sqnr_db};
}

Models models_of(const Graph& as_read, const Built& built, const QualifyOptions& what,
                 const Options& options) {
  if (!what.source_path.empty()) return models_from_source(what.source_path, built, options);
  if (built.compiled) return {as_read, built.model.graph, built.accuracy.fidelity.sqnr_db};
  if (!built.bundle) return {};
  const std::vector<Plan> plans = built.bundle->variant(built.variant).plans;
  const auto fallback = std::ranges::find_if(plans, &Plan::stands_in_for_npu);
  if (fallback == plans.end()) return {};
  return {fallback->graph, fallback->graph, plans[0].sqnr_db};
}

Sizes sizes_of(const std::string& path, const Built& built, const Options& options) {
  const Target& target = built.package().target;
  const bool is_boards_file = built.came_compiled && !built.bundle;
  return {target.sram_cap(options.sram_bytes), options.arena_bytes,
          options.flash_bytes ? options.flash_bytes : target.constants.size_bytes,
          is_boards_file
              ? std::ssize(map_file(path)->bytes())
              : target.deployment->stored_bytes(compiler::board_part(built.package().graph))};
}

Origin origin_of(const Built& built, const Models& models, const Options& options,
                 const Criteria& limits) {
  const Package& package = built.package();
  Origin origin{models.source ? &*models.source : nullptr,
                models.reference ? &*models.reference : nullptr};
  if (models.source_sqnr_db && std::isfinite(*models.source_sqnr_db))
    origin.source_sqnr_db = models.source_sqnr_db;
  try {
    check_calls(package.graph, package.target, Checks::Strict);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Fault) throw;
    origin.refusal = error.what();
  }
  if (has_board(package.target)) {
    const Graph board = compiler::board_part(package.graph);
    pipeline::check_own_kernels(board, package.target, options.own_kernels);
    origin.host_obstacles = pipeline::board_obstacles(board, package.target, options.own_kernels);
  }
  if (!models.reference) return origin;
  std::vector<std::vector<Tensor>> samples;
  if (const std::optional<Samples>& given =
          built.samples.input ? built.samples.input : built.samples.calibration) {
    const Samples taken = quant::spread(*given, limits.samples);
    for (int64_t i = 0; i < taken.count(); ++i) samples.push_back(taken.at(i));
  } else {
    samples = {quant::random_inputs(package.graph)};
  }
  origin.numerics = compare_numerically(package, *models.reference, samples, built.pool());
  return origin;
}

/// Removes the options that apply only to the source of a compiled file.
Options without_quantising(Options options) {
  options.calibration_path.clear();
  options.validation_path.clear();
  options.quantising = {};
  options.cut_inputs.clear();
  options.cut_outputs.clear();
  options.state.clear();
  options.stream.clear();
  return options;
}

Criteria criteria_of(const QualifyOptions& what) {
  Criteria limits = what.limits_path.empty() ? Criteria() : load_criteria(what.limits_path);
  if (what.sla_ms && !(*what.sla_ms > 0 && std::isfinite(*what.sla_ms)))
    bad_input("--sla must be a time above 0, in milliseconds");
  if (what.sla_ms) limits.sla_ms = what.sla_ms;
  return limits;
}

void write(const std::vector<Deliverable>& deliverables, const std::string& json,
           const std::filesystem::path& folder, std::vector<std::string> inputs,
           const QualifyOptions& what) {
  std::vector<OutputFile> files{{"qualify.json", {json.begin(), json.end()}}};
  for (const Deliverable& one : deliverables)
    files.insert(files.end(), one.files.begin(), one.files.end());
  inputs.insert(inputs.end(),
                {what.input_path, what.limits_path, what.contract_path, what.source_path});
  write_folder(Verb::Qualify, folder, std::move(files), inputs);
}

}  // namespace
}  // namespace tg::api

namespace tensorglass {

Report qualify(const std::string& path, const std::string& output_folder,
               const QualifyOptions& what, const Options& options) {
  using namespace tg;
  using namespace tg::api;
  if (output_folder.empty()) bad_input("qualifying needs a folder to write to");
  const UserCall call(Verb::Qualify, options,
                      {.input = !what.input_path.empty(), .source = !what.source_path.empty()});
  const Criteria limits = criteria_of(what);
  const std::optional<Contract> saved =
      what.contract_path.empty() ? std::nullopt : std::optional(read_contract(what.contract_path));
  const Options own = without_scoring(options);
  LoadedModel loaded =
      load(path, what.source_path.empty() ? own : without_quantising(own), {what.input_path});
  if (loaded.bundle || loaded.came_compiled) {
    // For a compiled file, the caps are only limits to check it against.
    loaded.options.sram_bytes = loaded.options.arena_bytes = loaded.options.flash_bytes =
        std::nullopt;
  } else if (!what.source_path.empty()) {
    bad_input("{}: it is not compiled, so it is its own source; leave --source out",
              printable(path));
  }
  const Graph as_read = loaded.model.graph;
  const Built built = api::compile(std::move(loaded));
  const Package& package = built.package();
  built.naming_file([&] {
    require_device(package.target);
    if (!package.has_npu_calls())
      unsupported("nothing in it runs on the NPU; `tensorglass inspect` says why");
  });
  const Models models = models_of(as_read, built, what, own);
  const Profile slowest =
      built.naming_file([&] { return Profile(path, package, Checks::BoundsOnly); });
  const Profile whole(path, package, Checks::BoundsOnly, Branches::Both);
  if (whole.calls.empty()) unsupported("{}: its NPU calls are all within loops", printable(path));
  const runtime::Scenario scenario = stress_scenario(options, package.target, limits.inferences,
                                                     slowest.milliseconds(slowest.cycles));
  const report::Subject subject{path, package.target.name};
  std::vector<Deliverable> all = built.naming_file([&] {
    const Sizes sizes = sizes_of(path, built, options);
    const Origin origin = origin_of(built, models, options, limits);
    return std::vector{tensor_files(subject, check_tensors(whole, sizes, saved, limits)),
                       mapping_file(subject, check_mapping(whole, origin, limits)),
                       dma_files(subject, slowest, check_dma(slowest, limits), limits),
                       handshake_file(subject, check_handshake(whole, built.pool(), limits))};
  });
  const auto [history, scores] = simulate_stress(scenario, built, options);
  all.push_back(timing_file(subject, history, check_timing(history, limits)));
  all.push_back(stress_file(subject, scenario, history, check_stress(history, scores, limits)));
  Report result = qualification_report(subject, output_folder, all);
  api::write(all, result.json, output_folder, built.paths(), what);
  return result;
}

}  // namespace tensorglass
