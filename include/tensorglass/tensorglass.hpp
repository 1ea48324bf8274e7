#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tensorglass/array.hpp"
#include "tensorglass/custom_metric.hpp"
#include "tensorglass/custom_operator.hpp"
#include "tensorglass/error.hpp"
#include "tensorglass/generating.hpp"
#include "tensorglass/preprocessing.hpp"
#include "tensorglass/quantising.hpp"
#include "tensorglass/report.hpp"

#pragma GCC visibility push(default)

/// The commands of Tensorglass. They print nothing, and fail by throwing Error; a failed command
/// leaves earlier output files whole, and an option that would have no effect is refused.
/// docs/reference/commands.md describes the files that they take.
namespace tensorglass {

/// Later releases add fields at the end, so set them by name.
struct Options {
  enum class Goal { Latency, Memory };

  /// A built-in name or a TOML file. The default is the NPU that the file was compiled for, or else
  /// the CPU.
  std::string target;
  /// The shapes of inputs that have dynamic axes, by name.
  std::map<std::string, std::vector<int64_t>> shapes;
  /// Which of a TFLite model's entry points to take. The default is the first.
  std::string signature;
  /// Whether a model's state carries over from each inference to the next. Unless it is set, a
  /// Session's does; run()'s does within sequences, and with `state` or `stream`.
  std::optional<bool> keep_state;
  /// Samples from which a float model is quantised.
  std::string calibration_path;
  /// A hard cap on all that the firmware must reserve in the NPU's SRAM.
  std::optional<int64_t> sram_bytes;
  Goal goal = Goal::Latency;
  /// Put every operator that the NPU supports on it, even where that gains nothing.
  bool all_on_npu = false;
  /// Let nothing on the NPU overlap, to rule hazards in or out on a board.
  bool force_barriers = false;
  /// Refuse an NPU program that silicon would refuse, or that has a hazard.
  bool strict = true;
  /// Simulate in random orders that the hardware allows, from this seed.
  std::optional<uint64_t> shuffle_seed;
  /// What the names in the firmware's C files start with.
  std::string symbol_prefix = "model";
  /// The number of threads. 0 gives one for each core.
  int threads = 0;
  /// Tensors at which to cut the model; they become its inputs and outputs.
  std::vector<std::string> cut_inputs;
  std::vector<std::string> cut_outputs;
  /// Makes image inputs take uint8 pixels, channels last: the model then applies the mean and the
  /// deviation itself.
  bool camera = false;
  Preprocessing preprocessing;
  /// Allow rewrites that change the results. The reported accuracy includes their error.
  bool approximate = false;
  /// A file with the outputs that run() must give. Unless `min_sqnr_db` is set, integers must be
  /// equal and floats must reach 60 dB.
  std::string expected_path;
  std::optional<double> min_sqnr_db;
  /// Receives assumptions and warnings, a sentence at a time.
  std::function<void(const std::string&)> note;
  /// Callbacks for ONNX operators. They take precedence over ours and over a model's functions.
  CustomOperators custom_operators;
  /// A hard cap on the size of the board's file.
  std::optional<int64_t> flash_bytes;
  /// The layers that must run on the CPU, and on the NPU, whatever that costs.
  std::vector<std::string> on_cpu;
  std::vector<std::string> on_npu;
  /// What the scheduler may do; docs/guides/memory-and-speed.md describes each.
  bool fusion = true;
  bool tiling = true;
  bool prefetch = true;
  bool in_place = true;
  /// Multiplies the work that refines each plan against the simulator.
  std::optional<int> effort;
  /// Also report the fastest plan for each of several sizes of SRAM.
  bool pareto = false;
  /// Receives the progress of a long step, from one thread at a time. A step ends with done ==
  /// total.
  std::function<void(const std::string& step, int64_t done, int64_t total)> progress;
  /// Samples apart from calibration, on which a quantised model is judged.
  std::string validation_path;
  /// The labels of the validation samples or, in run(), of its input.
  std::string labels_path;
  /// The classes' names, in the order of the model's scores.
  std::string classes_path;
  /// The anchors of a raw YOLOv5 or SSD head, for mAP.
  std::string anchors_path;
  /// The metric is "top1", "top5", "top-K", "map", "map50" or "miou". The default is the one that
  /// suits the labels and the outputs.
  std::string metric;
  /// Takes the place of `metric`.
  std::optional<CustomMetric> custom_metric;
  Quantising quantising;
  /// Changes to the target, each FIELD=VALUE, such as "cores=4". docs/guides/targets.md has the
  /// fields.
  std::vector<std::string> settings;
  /// What is fused with a layer: "none", "norm", "activation", "add" or "graph", which is the
  /// default.
  std::string fuse;
  /// Keep buffers that are used together in different banks of a described NPU's SRAM.
  bool banks = true;
  /// How a described NPU's cores share the work: "layer", "channel", "space", "pipeline" or "auto",
  /// which is the default.
  std::string split;
  /// These two maps give single layers their own split, and the engine that must run them ("array",
  /// "vector" or "scalar").
  std::map<std::string, std::string> layer_splits;
  std::map<std::string, std::string> layer_engines;
  /// Further sets of shapes for compile() to put into the package. Each changes `shapes`.
  std::vector<std::map<std::string, std::vector<int64_t>>> more_shapes;
  /// Further plans for a package or a session: "float", or "NAME=LAYER,LAYER" for one that keeps
  /// those layers on the CPU. docs/reference/sessions.md says how a session chooses among them.
  std::vector<std::string> plans;
  /// Also keep the model as the CPU runs it, for when the NPU fails.
  bool fallback = true;
  /// If the folder is not empty, compiled shapes are cached there between processes, in at most
  /// `cache_bytes`.
  std::string cache_folder;
  int64_t cache_bytes = int64_t{1} << 30;
  /// If a package lacks an input's shape, pad the input with zeros to the smallest shape that holds
  /// it.
  bool pad_to_bucket = false;
  /// What bench() simulates on the device, in place of timing this host.
  std::string scenario_path;
  /// Where profile(), diagnose() and compare() write a web page, unless empty.
  std::string report_path;
  /// A tensors.csv from qualify(), whose layouts, banks and headroom compile() must keep.
  std::string contract_path;
  /// Stand-ins for .npz files. Where a path of samples, labels or expected outputs is a key, those
  /// arrays are read where they lie.
  std::map<std::string, std::vector<Array>> arrays;
  /// Let run() give its results in Report::outputs.
  bool return_outputs = false;
  /// A hard cap on the planned tensors alone.
  std::optional<int64_t> arena_bytes;
  /// TFLite operators, such as "POW", for which the firmware registers a kernel of its own.
  std::vector<std::string> own_kernels;
  /// What runs the model on the board: "tflite-micro" or "c". The default is the target's.
  std::string runtime;
  /// Stand-ins for model files. Where a model's path is a key, those bytes are read instead.
  std::map<std::string, std::shared_ptr<const std::vector<uint8_t>>> models;
  /// The stages after which `dump` gets the IR as text: "load", "simplify", "legalise", "quantize",
  /// "lower", "schedule", "encode".
  std::vector<std::string> dump_after;
  std::function<void(const std::string& stage, const std::string& text)> dump;
  /// The text of compile() and inspect() also lists every layer.
  bool lists_layers = false;
  /// Let profile(), diagnose() and compare() make their web page even without a `report_path`.
  bool return_page = false;
  /// For each input that is state, the output that feeds it in the next inference.
  std::map<std::string, std::string> state;
  /// For each input that is a sliding window, the shape of the frames that are new in an inference.
  std::map<std::string, std::vector<int64_t>> stream;
  /// A board's log, which profile() sets beside its prediction.
  std::string observed_path;
  /// The only fields of the target that fit() may change, unless it is empty.
  std::vector<std::string> varied_fields;
  /// Let compile() also write firmware that tests and times each layer. It implies the runtime "c".
  bool probe = false;
  Generating generating;
  /// The most tokens that a language model has room for. The default is the model's own limit.
  std::optional<int64_t> context;

  bool wants_page() const { return return_page || !report_path.empty(); }
};

/// What qualify() takes beside the Options. Each may be left out.
struct QualifyOptions {
  /// Samples to run. Without them the inputs are random.
  std::string input_path;
  /// A TOML file that changes the limits.
  std::string limits_path;
  /// An earlier tensors.csv that the build must agree with.
  std::string contract_path;
  /// The model that a compiled file was made from, which serves as the reference.
  std::string source_path;
  /// The longest that an inference may take. It overrides the file of limits.
  std::optional<double> sla_ms;
};

/// A field of a target, and the values to try for it.
struct Sweep {
  std::string field;
  std::vector<std::string> values;
};

/// A system in a Vela configuration file, by the names that Vela's flags take. A section's name may
/// be empty if the file has only one of its kind.
struct VelaSystem {
  std::string accelerator;
  std::string system_config;
  std::string memory_mode;
};

/// What a board printed, and the compiled model that it ran.
struct BoardLog {
  std::string model_path;
  std::string log_path;
};

std::string version();

/// Writes the package, the reports and the files for the board into `output_folder`.
Report compile(const std::string& model_path, const std::string& output_folder,
               const Options& options);

/// Writes the simplified model, legalised for the target if there is one. The extension of
/// `output_path` chooses ONNX or TFLite.
Report optimize(const std::string& model_path, const std::string& output_path,
                const Options& options = {});

/// Writes the quantised model as QDQ ONNX or integer TFLite, by the extension of `output_path`. The
/// recipe that repeats it goes beside it, with the extension ".recipe.toml". A language model
/// becomes a package, and its samples are a text file.
Report quantize(const std::string& model_path, const std::string& output_path,
                const Options& options);

/// Finds which layers lose the accuracy when the float model is quantised, why, and what helps.
/// Unless `quantized_path` is empty it judges that file, which any tool may have made from the
/// model.
Report diagnose(const std::string& model_path, const Options& options,
                const std::string& quantized_path = "");

/// Runs every sample and, unless `output_path` is empty, writes the results as .npz. A model that
/// is not yet compiled for the target is compiled first, as it is by inspect() and bench(). With
/// labels or a metric, the report has the results' score.
Report run(const std::string& path, const std::string& input_path, const std::string& output_path,
           const Options& options = {});

/// Says what a file holds, and where each layer runs.
Report inspect(const std::string& path, const Options& options = {});

/// Times inferences on this host, on the first sample or, without `input_path`, on random values.
Report bench(const std::string& path, const std::string& input_path, const Options& options = {});

/// Gives the file's NPU programs as text, which goes to `output_path` unless that is empty.
Report disassemble(const std::string& path, const std::string& output_path,
                   const Options& options = {});

/// Writes a copy of the compiled file at `path` whose NPU programs are those in `assembly_path`.
Report assemble(const std::string& path, const std::string& assembly_path,
                const std::string& output_path, const Options& options = {});

/// Says where the cycles and the bytes of one inference go on the target, and what to try.
Report profile(const std::string& path, const ProfileOptions& levels = {},
               const Options& options = {});

/// Writes the target file whose predictions agree best with the logs of one board. It starts from
/// `options.target`, or else from the target that the models were compiled for.
Report fit(const std::vector<BoardLog>& logs, const std::string& output_path,
           const Options& options = {});

/// Compares one model on several targets. A target is tried with each combination of the values of
/// those sweeps whose fields it has. A target that cannot take the model gets a row that says why.
Report compare(const std::string& model_path, const std::vector<std::string>& target_names,
               const std::vector<Sweep>& sweeps = {}, const Options& options = {});

/// Writes six deliverables into `output_folder`, each held against limits; docs/guides/qualify.md
/// describes them. They are written whether or not they pass.
Report qualify(const std::string& path, const std::string& output_folder,
               const QualifyOptions& what = {}, const Options& options = {});

/// Lists the built-in targets.
Report targets();

/// Shows a target's file with all that it inherits, or a vendor profile with its sources.
Report show_target(const std::string& target);

/// Writes the target file for a system that a vela.ini describes.
Report import_target(const std::string& ini_path, const VelaSystem& system,
                     const std::string& output_path);

}  // namespace tensorglass

#pragma GCC visibility pop
