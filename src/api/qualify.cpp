#include <cmath>
#include <filesystem>

#include "api/build_folder.hpp"
#include "api/device.hpp"
#include "api/host.hpp"
#include "api/report_files.hpp"
#include "api/rounding.hpp"
#include "api/stress.hpp"
#include "api/user_call.hpp"
#include "api/validation.hpp"
#include "compiler/deployment.hpp"
#include "compiler/partition/boundary.hpp"
#include "quant/diagnose/twin.hpp"

namespace tg::api {
namespace {

using namespace report::qualify;
using report::profile::Branches;
using report::profile::Profile;
using tensorglass::QualifyOptions;

bool is_compiled(const std::string& path, const Options& options) {
  return names_package(path) ||
         Job(path, "", reading_options(options), Job::Needs::Reading).came_compiled();
}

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

/// With the shapes that `job`, which compiled it, has found.
Graph as_read(const std::string& path, const Job& job, const Options& options) {
  Options reading = reading_options(options);
  if (!options.camera && options.cut_inputs.empty()) {
    for (const TensorSpec& port : input_specs(job.package().graph))
      reading.shapes[port.name] = port.type.shape;
  }
  return Job(path, "", reading, Job::Needs::Reading).package().graph;
}

Models models_from_source(const std::string& path, const Job& compiled, Options options) {
  const Package& package = compiled.package();
  options.note = nullptr;
  if (options.target.empty() &&
      std::ranges::count(built_in_target_names(), package.target.name) > 0)
    options.target = package.target.name;
  const Job reading(path, "", reading_options(options), Job::Needs::Reading);
  const Graph& source = reading.package().graph;
  if (reading.came_compiled())
    bad_input("{}: it is compiled; --source takes the model that was", printable(path));
  const bool is_quantised = !options.calibration_path.empty() || quant::states_encodings(source);
  const Job job(path, "", options, is_quantised ? Job::Needs::QuantisedModel : Job::Needs::Model);
  Graph reference = job.package().graph;
  fit_to_host(reference, package.target, options);
  if (quant::states_encodings(source)) round_as_compiled(reference, package);
  // A board's file leaves converting floats to the application.
  if (!has_same_signature(reference, package.graph))
    reference = compiler::cut_at_boundary(reference).board;
  if (!has_same_signature(reference, package.graph)) {
    bad_input(
        "{}: its inputs and outputs are not those of the compiled file; give the model, --calib "
        "and --shape that it was compiled with",
        printable(path));
  }
  return {source, std::move(reference), job.fidelity().sqnr_db};
}

Models models_of(const std::string& path, const Job& job, const QualifyOptions& what,
                 const Options& options) {
  if (!what.source_path.empty()) return models_from_source(what.source_path, job, options);
  if (job.compiled()) return {as_read(path, job, options), job.quantised(), job.fidelity().sqnr_db};
  if (!job.bundle()) return {};
  const std::vector<Plan> plans = job.bundle()->variant(job.variant()).plans;
  const auto fallback = std::ranges::find_if(plans, &Plan::stands_in_for_npu);
  if (fallback == plans.end()) return {};
  return {fallback->graph, fallback->graph, plans[0].sqnr_db};
}

Sizes sizes_of(const std::string& path, const Job& job, const Options& options) {
  const Target& target = job.package().target;
  std::optional<int64_t> sram_bytes =
      options.sram_bytes ? options.sram_bytes : target.sram().size_bytes;
  if (target.is_described()) sram_bytes = std::min(sram_bytes, target.sram().size_bytes);
  const bool is_boards_file = job.came_compiled() && !job.bundle();
  return {sram_bytes, options.arena_bytes,
          options.flash_bytes ? options.flash_bytes : target.constants.size_bytes,
          is_boards_file
              ? static_cast<int64_t>(std::filesystem::file_size(path))
              : target.deployment->stored_bytes(compiler::board_part(job.package().graph))};
}

Origin origin_of(Job& job, const Models& models, const Options& options, const Criteria& limits) {
  const Package& package = job.package();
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
  if (package.target.has_board_file()) {
    const Graph board = compiler::board_part(package.graph);
    check_own_kernels(board, options.own_kernels);
    origin.host_obstacles = board_obstacles(board, package.target, options.own_kernels);
  }
  if (!models.reference) return origin;
  std::vector<std::vector<Tensor>> samples;
  if (const std::optional<Samples>& given = job.data() ? job.data() : job.calibration()) {
    const Samples taken = quant::spread(*given, limits.samples);
    for (int64_t i = 0; i < taken.count(); ++i) samples.push_back(taken.at(i));
  } else {
    samples = {random_inputs(package.graph)};
  }
  origin.numerics = compare_numerically(package, *models.reference, samples, job.pool());
  return origin;
}

/// What is for the source of a compiled file must not be asked of that file.
Options without_quantising(Options options) {
  options.calibration_path.clear();
  options.validation_path.clear();
  options.quantising = {};
  options.cut_inputs.clear();
  options.cut_outputs.clear();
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
  const bool came_compiled = is_compiled(path, options);
  if (!came_compiled && !what.source_path.empty())
    bad_input("{}: it is not compiled, so it is its own source; leave --source out",
              printable(path));
  Options own = without_scoring(options);
  // For a compiled file, the caps are only sizes to hold it against.
  if (came_compiled) own.sram_bytes = own.arena_bytes = own.flash_bytes = std::nullopt;
  Job job(path, what.input_path, what.source_path.empty() ? own : without_quantising(own),
          Job::Needs::Results);
  const Package& package = job.package();
  job.naming_file([&] {
    require_device(package.target);
    if (!package.has_npu_calls())
      unsupported("nothing in it runs on the NPU; `tensorglass inspect` says why");
  });
  const Models models = models_of(path, job, what, own);
  const Profile slowest =
      job.naming_file([&] { return Profile(path, package, Checks::BoundsOnly); });
  const Profile whole(path, package, Checks::BoundsOnly, Branches::Both);
  if (whole.calls.empty()) unsupported("{}: its NPU calls are all within loops", printable(path));
  const runtime::Scenario scenario = stress_scenario(options, package.target, limits.inferences,
                                                     slowest.milliseconds(slowest.cycles));
  const Subject subject{path, package.target.name};
  std::vector<Deliverable> all;
  job.naming_file([&] {
    all.push_back(tensors(subject, whole, sizes_of(path, job, options), saved, limits));
    all.push_back(mapping(subject, whole, origin_of(job, models, options, limits), limits));
    all.push_back(dma(subject, slowest, limits));
    all.push_back(handshake(subject, whole, job.pool(), limits));
  });
  const Stress run = simulate_stress(scenario, job, options);
  all.push_back(stage_times(subject, run.history, limits));
  all.push_back(stress(subject, scenario, run.history, run.scores, limits));
  Report result = qualification_report(subject, output_folder, all);
  api::write(all, result.json, output_folder, job.input_paths(), what);
  return result;
}

}  // namespace tensorglass
