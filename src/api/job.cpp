#include "api/job.hpp"

#include <algorithm>

#include "api/contract.hpp"
#include "api/host.hpp"
#include "api/obstacles.hpp"
#include "api/planning.hpp"
#include "api/qdq16.hpp"
#include "api/retarget.hpp"
#include "api/rounding.hpp"
#include "api/standard_file.hpp"
#include "api/user_call.hpp"
#include "backends/vendor/fitting.hpp"
#include "compiler/memory/constant_pool.hpp"
#include "compiler/partition/boundary.hpp"
#include "devices/simulated/executor.hpp"
#include "graph/cut.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/scratch.hpp"
#include "passes/ports.hpp"
#include "passes/simplify.hpp"
#include "quant/branches.hpp"
#include "quant/diagnose/twin.hpp"
#include "quant/hybrid.hpp"
#include "quant/quantise.hpp"
#include "quant/store_bfloat16.hpp"
#include "target/constraints.hpp"
#include "target/fields.hpp"

namespace tg::api {
namespace {

constexpr int kMaxThreads = 1024;
constexpr const char* kStaysInFloat =
    "the model stays in float: it has no arithmetic with an integer form";

int thread_count(const Options& options) {
  if (options.threads < 0 || options.threads > kMaxThreads)
    bad_input("the number of threads must be from 1 to {}", kMaxThreads);
  return options.threads == 0 ? default_thread_count() : options.threads;
}

/// Lets the model's open axes come from the arrays, or from the first image.
void show_to_reader(const Data& data, const Options& options, ReadOptions& reading) {
  // Data for other inputs than the model's own says nothing of their shapes.
  if (!options.cut_inputs.empty()) return;
  if (data.images.count() > 0) {
    const ImageSize size = read_image_size(data.images.path(0));
    reading.image_size = {size.height, size.width};
  } else if (!options.camera && !data.arrays.empty()) {
    reading.samples = &data.arrays;
  }
}

/// Whether a TFLite model's operators go on into a TFLite file, for a board or with no need to be
/// computed on the way.
bool passes_builtins_on(const std::optional<Target>& target, quant::Dialect dialect,
                        const Options& options) {
  if (target && target->has_board_file()) return true;
  const UserCall* call = UserCall::current();
  if (!call || !options.calibration_path.empty()) return false;
  if (target && target->vendor) {
    return call->verb() != Verb::Run &&
           vendors::dialect_of(*target->vendor) == quant::Dialect::Tflite;
  }
  return dialect == quant::Dialect::Tflite &&
         (call->verb() == Verb::Optimize || call->verb() == Verb::Quantize);
}

/// Whether the NPU could take any layer that computes in fewer than 32 bits, as the model is.
bool has_work_for(const Graph& whole, const Npu& npu) {
  return any_node(whole, [&](const Graph& graph, const Node& node) {
    if (node.as<ops::Reshape>() || npu_obstacle(graph, node, npu)) return false;
    return graph.type(node.inputs[0]).dtype != DType::F32 &&
           graph.type(node.outputs[0]).dtype != DType::F32;
  });
}

/// Whether the graph's float arithmetic is part of a quantised or an integer model, and so needs no
/// samples: it lies between the model's own conversions, or an importer has put it in.
bool is_quantised_anyway(const Graph& graph) {
  if (is_qdq16(graph)) return true;
  if (quant::has_float_layers(graph)) return false;
  if (quant::states_encodings(graph)) return true;
  if (quant::any_branch(graph, quant::has_float_layers)) return false;
  const auto is_real = [&](ValueId id) { return is_float(graph.type(id).dtype); };
  const auto is_scaled = [](const Value& value) {
    return value.type.quant && !value.is_constant();
  };
  return std::ranges::any_of(graph.values, is_scaled) ||
         (std::ranges::none_of(graph.inputs, is_real) &&
          std::ranges::none_of(graph.outputs, is_real));
}

bool computes_in_halves(const Graph& graph, const Node& node) {
  return std::ranges::any_of(node.outputs,
                             [&](ValueId id) { return is_half(graph.type(id).dtype); });
}

/// The figures of a command that writes a standard file are those of that file. Where the target
/// has a toolchain or arithmetic of its own, they are those of the target instead.
AsWritten written_form(const Target& target, quant::Dialect dialect, bool is_quantised) {
  const UserCall* call = UserCall::current();
  if (!call || (call->verb() != Verb::Optimize && call->verb() != Verb::Quantize) ||
      target.vendor || target.numbers.arithmetic != Arithmetic{})
    return {};
  return [=](const Graph& graph) { return read_back(graph, dialect, is_quantised); };
}

/// Spares the user a calibration whose result the command could not write.
void refuse_early(const Graph& graph, const Target& target, quant::Dialect dialect,
                  const Options& options) {
  const UserCall* call = UserCall::current();
  if (!call) return;
  const bool compiles = call->verb() == Verb::Compile;
  const bool writes_model = call->verb() == Verb::Optimize || call->verb() == Verb::Quantize;
  if (target.vendor) {
    if (compiles || writes_model) refuse_beyond_vendor(graph, *target.vendor);
  } else if (compiles) {
    refuse_beyond_board(graph, target, options);
  } else if (writes_model) {
    refuse_unwritable(graph, dialect);
  }
}

}  // namespace

Family::Family() : constants(std::make_shared<compiler::ConstantPool>()) {}

Job::Job(std::string path, const std::string& data_path, const Options& options, Needs needs,
         quant::Dialect dialect, std::shared_ptr<Family> family)
    : path_(std::move(path)),
      options_(options),
      dialect_(dialect),
      pool_(thread_count(options)),
      family_(family ? family : std::make_shared<Family>()) {
  if (!options.more_shapes.empty()) {
    bad_input("--shape gives input {} more than one shape, which only `compile` takes",
              quote(options.more_shapes[0].empty() ? "" : options.more_shapes[0].begin()->first));
  }
  const std::optional<Target> target =
      options.target.empty() ? std::optional<Target>() : load_target(options.target);
  Data data = read(data_path);
  Data calibration =
      needs == Needs::Reading && !data_path.empty() ? Data() : read(options.calibration_path);
  open(data_path.empty() ? calibration : data, target);
  // A package for a vendor has no NPU calls to show that it is compiled, nor has one whose layers
  // all had to stay in float.
  const bool is_package = package_.target.vendor || (bundle_ && package_.target.npu &&
                                                     quant::has_float_compute(package_.graph));
  const bool is_ready = is_package && needs < Needs::Model && !changes_model(options) &&
                        (!target || target->text == package_.target.text);
  Target wanted = with_settings(target.value_or(package_.target), options.settings);
  naming_file([&] { retarget(package_, std::move(wanted)); });
  naming_file([&] { check_options_on_file(); });
  if (const auto doubt = doubt_bandwidth(package_.target)) warn(*doubt);
  if (package_.target.npu) dialect_ = quant::Dialect::Tflite;
  if (package_.target.vendor) dialect_ = vendors::dialect_of(*package_.target.vendor);
  if (options.pad_to_bucket) naming_file([&] { pad(data); });
  data_ = bind(data_path, std::move(data), 0);
  if (needs == Needs::Reading) return;
  take_samples(std::move(calibration), needs);
  if (!is_ready && !came_compiled_) {
    bundle_.reset();
    naming_file([&] { prepare(needs, dialect); });
  }
  if (!family) family_->decisions.reset();
}

/// `data` says what the model's open axes are.
void Job::open(const Data& data, const std::optional<Target>& target) {
  ReadOptions reading;
  reading.shapes = options_.shapes;
  reading.signature = options_.signature;
  reading.note = options_.note;
  reading.custom_operators = options_.custom_operators;
  reading.outputs = options_.cut_outputs;
  reading.keeps_builtins = passes_builtins_on(target, dialect_, options_);
  show_to_reader(data, options_, reading);
  Opened opened = open_file(path_, reading, options_.pad_to_bucket);
  package_ = std::move(opened.package);
  bundle_ = std::move(opened.bundle);
  variant_ = opened.variant;
  came_compiled_ = package_.has_npu_calls();
  nodes_read_ = std::ssize(package_.graph.nodes);
  naming_file([&] { reshape_ports(); });
}

void Job::adopt(std::shared_ptr<const Bundle> bundle) {
  package_ = {bundle->main_plan(0).graph, bundle->target()};
  bundle_ = std::move(bundle);
  variant_ = 0;
}

void Job::note(const std::string& text) const {
  if (options_.note) options_.note(text);
}

void Job::warn(std::string text) {
  note(text);
  warnings_.push_back(std::move(text));
}

void Job::check_options_on_file() const {
  if (!UserCall::current()) return;
  const auto is_state = [](const Graph&, const Node& node) {
    return node.as<ops::Scratch>() && node.as<ops::Scratch>()->is_state;
  };
  UserCall::current()->has_opened(Lacks()
                                      .unless(!came_compiled_, fact::kUncompiled)
                                      .unless(!bundle_, fact::kUnpackaged)
                                      .unless(any_node(package_.graph, is_state), fact::kState),
                                  package_.target);
}

void Job::reshape_ports() {
  if (came_compiled()) return;
  const bool cuts = !options_.cut_inputs.empty() || !options_.cut_outputs.empty();
  if (cuts) cut(package_.graph, options_.cut_inputs, options_.cut_outputs);
  if (!options_.camera) return;
  const Preprocessing& given = options_.preprocessing;
  passes::take_camera_pixels(package_.graph,
                             {given.mean.empty() ? std::vector{0.0} : given.mean,
                              given.deviation.empty() ? std::vector{1.0} : given.deviation});
}

void Job::prepare(Needs needs, quant::Dialect file_dialect) {
  Graph& graph = package_.graph;
  const Target& target = package_.target;
  if (needs == Needs::Source) as_read_ = graph;
  const compiler::Options planning = compiler_options(options_, target);
  const passes::DriverOptions rewriting = pass_options(options_);
  passes::simplify(graph, rewriting);
  const Graph model = graph;
  if (needs < Needs::Model && (calibration_ || validation_ || !options_.plans.empty()))
    source_ = model;
  if (calibration_ && quant::restore_float_layers(graph)) passes::simplify(graph, rewriting);
  Quantiser own = quantiser();
  Preparation preparation(graph);
  if (target.npu) preparation.legalise(*target.npu, options_.approximate, rewriting);
  if (target.vendor) {
    preparation.legalise(vendors::demands_of(*target.vendor, own.recipe()), options_.approximate,
                         rewriting);
  }
  rewrites_ = std::move(preparation.rewrites);
  if (needs == Needs::Source) return;
  const Graph legalised = graph;
  const bool compiles = target.npu && needs < Needs::Model;
  const bool quantises = compiles || calibration_ || needs == Needs::QuantisedModel ||
                         (target.vendor && needs < Needs::Model) ||
                         options_.quantising != tensorglass::Quantising();
  own.judge_against(model, written_form(target, file_dialect, quantises));
  if (!compiles) own.spell_out_normalisations();
  if (compiles) own.keep_within([&](const Graph& one) { return compiles_within(one, planning); });
  if (quantises) {
    preparation.quantise_as_stated(own.takes_branches());
    if (calibration_) refuse_early(graph, target, file_dialect, options_);
    quantise(own, needs);
  }
  const bool host_differs = compiles && !fit_exactly_to_host();
  if (UserCall* call = UserCall::current()) {
    const bool is_changed =
        quantisation_ || !preparation.changes.empty() || host_differs ||
        (quantises && target.numbers.arithmetic != Arithmetic{}) ||
        (compiles && target.is_described() && any_node(graph, computes_in_halves));
    call->has_prepared(Lacks()
                           .unless(quantisation_.has_value(), fact::kCalibrated)
                           .unless(is_changed, fact::kChanged)
                           .unless(!has_branches(graph), fact::kUnbranched));
  }
  if (compiles && !quantisation_ && target.numbers.arithmetic == Arithmetic{} &&
      (quant::states_encodings(model) || quant::any_branch(model, quant::states_encodings)))
    round_once(graph, *target.npu);
  if (compiles) compile_if_possible(planning, needs);
  if (quantises || !preparation.changes.empty())
    judge(own, legalised, std::move(preparation.changes), host_differs);
}

bool Job::fit_exactly_to_host() {
  bool is_exact = true;
  for (const auto& [layer, rule] : fit_to_host(package_.graph, package_.target, options_)) {
    add_rewrite(rewrites_[layer], *rule);
    is_exact &= rule->is_exact;
  }
  return is_exact;
}

bool Job::compiles_within(Graph graph, compiler::Options planning) const try {
  planning.finds_curve = false;
  fit_to_host(graph, package_.target, options_);
  if (package_.target.is_described()) quant::store_bfloat16(graph);
  compiler::ConstantPool constants = *family_->constants;
  const Graph board = compiler::compile(graph, package_.target, planning, constants).board;
  return board_obstacles(board, package_.target, options_.own_kernels).empty();
} catch (const Error& error) {
  if (error.kind() == ErrorKind::Internal) throw;
  return false;
}

void Job::compile_if_possible(compiler::Options planning, Needs needs) {
  planning.finds_gains = needs == Needs::Report;
  if (package_.target.is_described()) quant::store_bfloat16(package_.graph);
  try {
    std::vector<std::string> warnings;
    const compiler::ConstantPool before = *family_->constants;
    do {
      *family_->constants = before;
      warnings.clear();
      compiled_ = compile(planning, warnings);
    } while (round_twice_on_cpu(package_.graph, compiled_->board));
    for (std::string& warning : warnings) warn(std::move(warning));
  } catch (const Error& error) {
    if (needs != Needs::Layers || error.kind() != ErrorKind::Unsupported) throw;
    warnings_.push_back(fmt::format(
        "it does not compile, so the layers that the NPU could take are those without a reason: {}",
        error.what()));
  }
}

compiler::Compiled Job::compile_with_on_cpu(const std::vector<std::string>& layers) const {
  compiler::Options planning = compiler_options(options_, package_.target);
  planning.finds_curve = false;
  planning.pins.on_cpu.insert(planning.pins.on_cpu.end(), layers.begin(), layers.end());
  for (const std::string& layer : layers) {
    std::erase(planning.pins.on_npu, layer);
    planning.units.engines.erase(layer);
    planning.units.splits.erase(layer);
  }
  // Such a plan is bound to lack some of a contract's tensors.
  std::vector<std::string> unheard;
  return compile(planning, unheard);
}

compiler::Compiled Job::compile(const compiler::Options& planning,
                                std::vector<std::string>& warnings) const {
  if (options_.contract_path.empty())
    return compiler::compile(package_.graph, package_.target, planning, *family_->constants);
  return compile_to_contract(package_.graph, package_.target, planning, *family_->constants,
                             options_.contract_path, warnings);
}

void Job::quantise(Quantiser& own, Needs needs) {
  Graph& graph = package_.graph;
  const std::optional<Npu>& npu = package_.target.npu;
  quantisation_ = own.convert(graph);
  const bool is_float =
      !quantisation_ && (quant::has_float_compute(graph) || own.has_float_branches(graph) ||
                         (calibration_ && quant::is_float_model(graph)));
  // A camera's pixels have a scale, whatever the model is.
  const bool needs_samples =
      is_float && (!is_quantised_anyway(graph) ||
                   (options_.camera && !quant::states_encodings(graph) && !is_qdq16(graph)));
  if (is_float && package_.target.vendor && !needs_samples && !calibration_) {
    own.keep();
  } else if (is_float && package_.target.vendor) {
    quantise_for_vendor(own, needs);
  } else if (is_float && calibration_) {
    const bool has_work = quant::has_float_compute(graph) || own.has_float_branches(graph);
    quantisation_ = own.quantise(graph, family_->decisions);
    if (!has_work && quant::is_float_model(graph) && is_integer(own.recipe().format.activations))
      note(kStaysInFloat);
  } else if (is_float && own.recipe().format.weight_only) {
    quantisation_ = own.round_weights(graph);
  } else if (is_float && package_.target.is_described() &&
             !is_integer(own.recipe().format.activations)) {
    round_without_samples(own);
  } else if (needs_samples &&
             !(npu ? has_work_for(graph, *npu) : quant::has_integer_layers(graph))) {
    if (!npu || (needs != Needs::Structure && needs != Needs::Layers)) {
      bad_input(
          "it is a float model{}. Give --calib with typical inputs (.npy, .npz or a folder of "
          "images; a hundred or so will do)",
          npu ? fmt::format(", and {} computes in integers{}", package_.target.name,
                            package_.target.numbers.offers(Precision::Float16)
                                ? " without --activations float16"
                                : "")
              : "");
    }
    note(
        "without --calib the model is quantised on random inputs: sizes are close to the real "
        "ones, results are not");
    own.quantise_blindly(graph);
  } else if (!quantisation_) {
    own.keep();
    if (calibration_ || needs == Needs::QuantisedModel) {
      note(quant::is_float_model(graph) ? kStaysInFloat
                                        : "the model is already quantised, and keeps its scales");
    }
  }
  for (const std::string& text : own.notes) warn(text);
}

void Job::round_without_samples(Quantiser& own) {
  const Precision precision = own.recipe().format.activations;
  if (precision == Precision::Float16)
    warn("without --calib nothing checks that the model's numbers fit float16");
  own.quantise_blindly(package_.graph);
}

onnx::Storage Job::storage() const {
  // Weights that came in four bits stay so.
  const bool has_nibbles = !package_.target.vendor && quant::has_nibble_weights(package_.graph);
  if (!quantisation_) {
    const auto blocks =
        package_.target.vendor ? std::nullopt : quant::find_block_weights(package_.graph);
    return {.nibbles = has_nibbles, .block_size = blocks ? blocks->block_size : 0};
  }
  const quant::Recipe& recipe = quantisation_->recipe;
  return {
      .nibbles = has_nibbles || recipe.format.weight_bits <= 4,
      .group_size = recipe.scheme.weights == Granularity::PerGroup ? recipe.scheme.group_size : 0,
      .bfloat16 = recipe.format.activations == Precision::BFloat16};
}

std::vector<std::string> Job::input_paths() const {
  return {path_,
          options_.target,
          options_.calibration_path,
          options_.validation_path,
          options_.labels_path,
          options_.classes_path,
          options_.anchors_path,
          options_.quantising.recipe_path,
          options_.contract_path,
          options_.scenario_path};
}

cpu::Executor Job::take_executor() {
  Package& own = compiled_ ? compiled_->package : package_;
  Package given = own;
  source_.reset();
  for (Value& value : own.graph.values) value.data.reset(), value.origin.reset();
  return make_executor(std::move(given), pool_, {checks(), options_.shuffle_seed});
}

report::Summary Job::summary() const {
  report::Summary summary = naming_file([&] {
    return compiled_ ? report::summarise(path_, *compiled_) : report::summarise(path_, package_);
  });
  summary.quantisation = accuracy_;
  if (accuracy_) summary.quantisation->is_estimate = summary.vendor.has_value();
  summary.warnings.insert(summary.warnings.begin(), warnings_.begin(), warnings_.end());
  if (compiled_ || came_compiled_) {
    const Graph board = compiled_ ? compiled_->board : compiler::board_part(package_.graph);
    for (const std::string& line : board_obstacles(board, package_.target, options_.own_kernels))
      summary.warnings.push_back("the board cannot run " + line);
  }
  for (report::LayerRow& row : summary.layers) {
    if (calibration_) row.reason = after_calibration(std::move(row.reason));
    // What a rewrite made of a layer may since have been folded into another.
    std::vector<std::string> names = row.folded;
    names.push_back(row.name);
    for (const std::string& name : names) {
      if (const auto how = rewrites_.find(name); how != rewrites_.end())
        row.rewrites.insert(row.rewrites.begin(), how->second.begin(), how->second.end());
    }
  }
  return summary;
}

}  // namespace tg::api
