#include "api/building/load.hpp"

#include <set>

#include "api/building/samples.hpp"
#include "api/options/stage_options.hpp"
#include "api/options/user_call.hpp"
#include "backends/vendor/fitting.hpp"
#include "compiler/deployment.hpp"
#include "compiler/memory/memory_use.hpp"
#include "cpu/executor.hpp"
#include "data/samples/file_list.hpp"
#include "graph/state.hpp"
#include "passes/simplify.hpp"
#include "pipeline/retarget.hpp"
#include "quant/quantise.hpp"
#include "target/backend.hpp"
#include "target/fields.hpp"

namespace tg::api {
namespace {

/// Lets the reader take the model's dynamic axes from the arrays, or from the first image.
void show_to_reader(const Data& data, const Options& options, ReadOptions& reading) {
  // Data for other inputs than the model's own says nothing of their shapes.
  if (!options.cut_inputs.empty() || !options.stream.empty()) return;
  if (data.images.count() > 0) {
    const ImageSize size = read_image_size(data.images.path(0));
    reading.image_size = {size.height, size.width};
  } else if (!options.camera && !data.arrays.empty()) {
    reading.samples = &data.arrays;
  }
}

/// Whether a TFLite model's builtin operators pass unexpanded into the TFLite file that is written.
bool passes_builtins_on(const std::optional<Target>& target, const Purpose& purpose,
                        const Options& options) {
  if (target && has_board_file(*target))
    return target->deployment->traits.model_file.ends_with(".tflite");
  if (purpose.expands_builtins || !options.calibration_path.empty()) return false;
  if (target && target->vendor)
    return vendors::dialect_of(*target->vendor) == quant::Dialect::Integer;
  return purpose.writes == Purpose::Writes::ModelFile && purpose.dialect == quant::Dialect::Integer;
}

/// `data` gives the extents of the model's dynamic axes.
Opened read_file_of(const Inputs& inputs, const Data& data, const std::optional<Target>& target) {
  const Options& options = inputs.options;
  ReadOptions reading{
      .shapes = options.shapes,
      .note = options.note,
      .custom_operators = options.custom_operators,
      .outputs = options.cut_outputs,
      .signature = options.signature,
      .keeps_builtins = passes_builtins_on(target, inputs.purpose, options),
      .keeps_ports = target && target->deployment && target->deployment->traits.converts_ports};
  reading.is_for_host = inputs.purpose.only_runs && !changes_model(options) &&
                        options.runtime.empty() && options.scenario_path.empty() &&
                        options.plans.empty() &&
                        (!target || (!target->has_accelerator() && !target->deployment));
  if (reading.is_for_host) reading.decided = inputs.purpose.decided;
  if (!reading.outputs.empty()) {
    for (const auto& [input, output] : options.state) reading.outputs.push_back(output);
  }
  show_to_reader(data, options, reading);
  return open_file(inputs.path, reading, options.pad_to_bucket);
}

/// The target keeps its name, since it is still the same board.
Target with_runtime(const Target& target, const std::string& runtime) {
  if (target.vendor) bad_input("--runtime has no effect here: the vendor's toolchain has its own");
  Target changed = with_settings(target, {"host.runtime=" + runtime});
  if (changed.deployment && changed.deployment->traits.isolates_calls)
    changed = with_settings(changed, {"host.memory=copied"});
  changed.name = target.name;
  return changed;
}

Target with_runtime(const Target& target, const Options& options) {
  const std::string runtime = options.probe && options.runtime.empty() ? "c" : options.runtime;
  if (options.probe && runtime != "c") bad_input("--probe goes with --runtime c");
  if (runtime.empty()) return target;
  index_of_word("--runtime", runtime, deployment_names());
  return with_runtime(target, runtime);
}

/// A package for a vendor has no NPU calls to show that it is compiled, nor has one whose layers
/// all had to stay in float.
bool is_built_without_calls(const Opened& file) {
  const auto& [graph, target] = file.package;
  return target.vendor || (file.bundle && target.npu && quant::has_float_compute(graph));
}

void refuse_idle_options_for(const LoadedModel& loaded) {
  UserCall::has_opened(Lacks()
                           .unless(!loaded.came_compiled, fact::kUncompiled)
                           .unless(!loaded.bundle, fact::kUnpackaged)
                           .unless(has_state(loaded.model.graph), fact::kState),
                       loaded.model.target);
}

/// ExecuTorch compiles for a U85 with all in SRAM by default, and our targets have a DRAM.
void doubt_memories(LoadedModel& loaded) {
  const auto& [graph, target] = loaded.model;
  if (!target.fast_scratch || compiler::memory_use(graph, target).fast_scratch > 0) return;
  loaded.context.warn(
      fmt::format("it uses no fast scratch, so it is timed with all its tensors in {}. If its "
                  "board has them in "
                  "SRAM, name that board as the target, or add --set placement.arena={}",
                  quote(target.arena.name), printable(target.sram().name)));
}

void suggest_state(LoadedModel& loaded) {
  std::vector<std::string> flags;
  for (const auto& [input, output] : passes::evident_state_pairs(loaded.model.graph))
    flags.push_back(fmt::format("--state {}={}", printable(input), printable(output)));
  if (flags.empty() || loaded.came_compiled) return;
  loaded.context.warn(fmt::format(
      "the model seems to pass state from outputs to inputs, whose scales need not agree. To keep "
      "it within the model, at one scale, give {}",
      join(flags, " ")));
}

}  // namespace

Checks Inputs::checks() const {
  return options.strict && !(bundle && bundle->is_checked()) ? Checks::Strict : Checks::BoundsOnly;
}

std::vector<std::string> Inputs::paths() const {
  std::vector<std::string> all = files_named_by(options);
  all.insert(all.end(), {options.target, options.scenario_path, options.observed_path});
  if (!options.models.contains(path)) all.push_back(path);
  return all;
}

LoadedModel load(const std::string& path, const Options& options, const Purpose& purpose) {
  LoadedModel loaded{{path, options, purpose, context_for(options)}};
  if (!options.more_shapes.empty()) {
    bad_input("--shape gives input {} more than one shape, which only `compile` takes",
              quote(options.more_shapes[0].empty() ? "" : options.more_shapes[0].begin()->first));
  }
  if (!options.models.contains(path) && is_folder(path)) {
    bad_input(
        "{}: is a folder, not a file; only `generate`, `quantize`, `diagnose`, `compile`, "
        "`profile` and `compare` take a language model's",
        printable(path));
  }
  if (options.context) bad_input("--context has no effect here: it is for a language model");
  // The reader must already know the runtime.
  const std::optional<Target> target =
      options.target.empty()
          ? std::optional<Target>()
          : with_runtime(with_settings(load_target(options.target), options.settings), options);
  Data input = read_samples(purpose.input_path, loaded);
  if (purpose.input_path.empty())
    loaded.calibration = read_samples(options.calibration_path, loaded);
  Opened file = read_file_of(loaded, loaded.calibration ? *loaded.calibration : input, target);
  loaded.bundle = file.bundle;
  loaded.variant = file.variant;
  const bool is_for_one_runtime = !file.runtime.empty();
  loaded.came_compiled = file.package.has_npu_calls();
  loaded.nodes_read = std::ssize(file.package.graph.nodes);
  loaded.is_built = is_built_without_calls(file) && !changes_model(options) &&
                    (!target || target->text == file.package.target.text);
  for (const Value& value : file.package.graph.values) {
    if (options.stream.contains(value.name)) loaded.windows.emplace(value.name, value.type.shape);
  }
  Target wanted = target
                      ? *target
                      : with_runtime(with_settings(file.package.target, options.settings), options);
  loaded.naming_file([&] {
    if (is_for_one_runtime && !options.runtime.empty() && options.runtime != file.runtime)
      bad_input("it runs only with --runtime {}", file.runtime);
    if (is_for_one_runtime && wanted.npu &&
        wanted.npu->backend->delegate() == file.package.target.npu->backend->delegate())
      wanted = with_runtime(wanted, std::string(file.runtime));
    loaded.model = pipeline::load(std::move(file), load_options(options), loaded.context).package;
    pipeline::retarget(loaded.model, std::move(wanted));
    refuse_idle_options_for(loaded);
  });
  if (is_for_one_runtime && purpose.input_path.empty()) doubt_memories(loaded);
  if (purpose.writes != Purpose::Writes::Nothing || !options.state.empty()) suggest_state(loaded);
  if (const auto doubt = loaded.model.target.npu
                             ? loaded.model.target.npu->backend->doubt(loaded.model.target)
                             : std::nullopt)
    loaded.context.warn(*doubt);
  take_input(loaded, std::move(input));
  return loaded;
}

LoadedModel load_to_run(const std::string& path, const Options& options, Purpose purpose) {
  purpose.only_runs = true;
  if (!purpose.input_path.empty()) purpose.decided.emplace();
  for (;;) {
    LoadedModel loaded = load(path, options, purpose);
    if (!purpose.decided || !is_probe(loaded.model.graph)) return loaded;
    loaded.naming_file([&] {
      if (loaded.samples.input->count() > 1)
        unsupported(
            "the data decides its shapes, which may differ from sample to sample; give one sample, "
            "or use a session");
      passes::simplify(loaded.model.graph);
      cpu::Executor probe(std::move(loaded.model.graph), loaded.pool());
      purpose.decided->push_back(probe.run(loaded.samples.input->at(0))[0].ints());
    });
  }
}

void require_source(const Inputs& inputs) {
  if (inputs.came_compiled)
    bad_input("{}: it is already compiled for an NPU; give the source model",
              printable(inputs.path));
}

Options noting_once(Options options) {
  if (!options.note) return options;
  options.note = [note = options.note,
                  told = std::make_shared<std::set<std::string>>()](const std::string& text) {
    if (told->insert(text).second) note(text);
  };
  return options;
}

Options quiet(Options options) {
  options.note = nullptr;
  options.dump_after.clear();
  return options;
}

}  // namespace tg::api
