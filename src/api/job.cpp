#include "api/job.hpp"

#include <algorithm>

#include "graph/cut.hpp"
#include "graph/ops/reshape.hpp"
#include "passes/ports.hpp"
#include "passes/simplify.hpp"
#include "quant/quantise.hpp"
#include "target/constraints.hpp"

namespace tg::api {
namespace {

constexpr int kMaxThreads = 1024;

int thread_count(const Options& options) {
  if (options.threads < 0 || options.threads > kMaxThreads)
    bad_input("the number of threads must be from 1 to {}", kMaxThreads);
  return options.threads == 0 ? default_thread_count() : options.threads;
}

std::vector<NamedTensor> arrays_at(const std::string& path) {
  return path.empty() ? std::vector<NamedTensor>() : read_arrays(path);
}

std::optional<Samples> bind_samples(const std::string& path, std::vector<NamedTensor> arrays,
                                    const Graph& graph) {
  if (path.empty()) return std::nullopt;
  return in_context([&] { return printable(path); },
                    [&] { return Samples(std::move(arrays), input_ports(graph)); });
}

/// Whether the NPU could take any layer that computes, as the model is.
bool has_work_for(const Graph& graph, const Npu& npu) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(), [&](const Node& node) {
    return !node.as<ops::Reshape>() && !npu_obstacle(graph, node, npu);
  });
}

compiler::Options compiler_options(const Options& options, Job::Needs needs) {
  return {.sram_bytes = options.sram_bytes,
          .flash_bytes = options.flash_bytes,
          .least_memory = options.goal == Options::Goal::Memory,
          .force_barriers = options.force_barriers,
          .pins = {options.on_cpu, options.on_npu, options.all_on_npu},
          .techniques = {options.fusion, options.tiling, options.prefetch, options.in_place},
          .finds_gains = needs == Job::Needs::Report,
          .finds_curve = options.pareto};
}

/// Whether any option would change how a model is cut, quantised or planned.
bool changes_model(const Options& options) {
  return !options.cut_inputs.empty() || !options.cut_outputs.empty() || options.camera ||
         !options.calibration_path.empty() || options.sram_bytes || options.flash_bytes ||
         !options.on_cpu.empty() || !options.on_npu.empty() || !options.fusion || !options.tiling ||
         !options.prefetch || !options.in_place || options.pareto;
}

}  // namespace

Job::Job(std::string path, const std::string& data_path, const Options& options, Needs needs)
    : path_(std::move(path)), options_(options), pool_(thread_count(options)) {
  const std::optional<Target> target =
      options.target.empty() ? std::optional<Target>() : load_target(options.target);
  std::vector<NamedTensor> data = arrays_at(data_path);
  std::vector<NamedTensor> calibration = arrays_at(options.calibration_path);
  ReadOptions reading;
  reading.shapes = options.shapes;
  reading.signature = options.signature;
  reading.note = options.note;
  reading.custom_operators = options.custom_operators;
  reading.outputs = options.cut_outputs;
  // Data for other inputs than the model's own says nothing of their shapes.
  if (!options.camera && options.cut_inputs.empty() && !(data.empty() && calibration.empty()))
    reading.samples = data.empty() ? &calibration : &data;
  package_ = open_file(path_, reading);
  nodes_read_ = std::ssize(package_.graph.nodes);
  naming_file([&] { reshape_ports(); });
  if (target) package_.target = *target;
  data_ = bind_samples(data_path, std::move(data), package_.graph);
  calibration_ = bind_samples(options.calibration_path, std::move(calibration), package_.graph);
  naming_file([&] { prepare(needs); });
}

void Job::note(const std::string& text) const {
  if (options_.note) options_.note(text);
}

void Job::reshape_ports() {
  const bool cuts = !options_.cut_inputs.empty() || !options_.cut_outputs.empty();
  if (came_compiled() && changes_model(options_)) {
    bad_input(
        "it is already compiled, so options that change the model cannot apply; give the source "
        "model");
  }
  if (cuts) cut(package_.graph, options_.cut_inputs, options_.cut_outputs);
  if (options_.camera)
    passes::take_camera_pixels(package_.graph, {options_.camera->mean, options_.camera->deviation});
}

void Job::prepare(Needs needs) {
  if (came_compiled()) return;
  Graph& graph = package_.graph;
  const std::optional<Npu>& npu = package_.target.npu;
  passes::simplify(graph);
  Preparation preparation(graph, calibration_ ? &*calibration_ : data_ ? &*data_ : nullptr, pool_);
  if (npu) preparation.legalise(*npu, options_.approximate);
  const bool compiles = npu && needs != Needs::Model;
  if (calibration_ || compiles) quantise(preparation, needs);
  rewrites_ = std::move(preparation.rewrites);
  warnings_ = std::move(preparation.warnings);
  for (const std::string& warning : warnings_) note(warning);
  if (!compiles) return;
  try {
    compiled_ = compiler::compile(graph, package_.target, compiler_options(options_, needs));
  } catch (const Error& error) {
    if (needs != Needs::Layers || error.kind() != ErrorKind::Unsupported) throw;
    warnings_.push_back(fmt::format(
        "it does not compile, so the layers that the NPU could take are those without a reason: {}",
        error.what()));
  }
}

void Job::quantise(Preparation& preparation, Needs needs) {
  const Graph& graph = package_.graph;
  if (quant::states_encodings(graph)) preparation.quantise_as_stated();
  if (!quant::has_float_compute(graph)) {
    if (calibration_) note("the model is already quantised, and keeps its scales");
    return;
  }
  if (calibration_) return preparation.quantise(*calibration_);
  if (has_work_for(graph, *package_.target.npu)) return;
  if (needs == Needs::Results || needs == Needs::Report) {
    bad_input(
        "it is a float model, and {} computes in integers. Give --calib with typical inputs (.npy "
        "or .npz; a hundred or so will do)",
        package_.target.name);
  }
  note(
      "without --calib the model is quantised on random inputs: sizes are close to the real ones, "
      "results are not");
  std::vector<NamedTensor> arrays;
  const std::vector<Port> ports = input_ports(graph);
  for (const Tensor& tensor : random_inputs(graph))
    arrays.push_back({ports[arrays.size()].name, tensor});
  preparation.quantise(Samples(std::move(arrays), ports));
}

cpu::Executor Job::take_executor() {
  Package& own = compiled_ ? compiled_->package : package_;
  Package given = own;
  for (Value& value : own.graph.values) value.data.reset(), value.origin.reset();
  return make_executor(std::move(given), pool_, {checks(), options_.shuffle_seed});
}

report::Summary Job::summary() const {
  report::Summary summary = naming_file([&] {
    return compiled_ ? report::summarise(path_, *compiled_) : report::summarise(path_, package_);
  });
  summary.warnings.insert(summary.warnings.begin(), warnings_.begin(), warnings_.end());
  for (report::LayerRow& row : summary.layers) {
    if (const auto how = rewrites_.find(row.name); how != rewrites_.end())
      row.rewrites.insert(row.rewrites.begin(), how->second.begin(), how->second.end());
  }
  return summary;
}

}  // namespace tg::api
