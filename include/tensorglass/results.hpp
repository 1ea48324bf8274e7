#pragma once

#include <variant>

#include "tensorglass/summary.hpp"

#pragma GCC visibility push(default)

// What each command finds, as typed values. Later releases add fields at the end of each struct.
// A share is between 0 and 1, and an SQNR is infinite where there is no error.
namespace tensorglass {

/// The result of optimize() and quantize().
struct WrittenModel {
  Summary summary;
  int64_t bytes = 0;
  std::string recipe_path;  ///< It is empty if no recipe was written.
};

/// How far one output is from the expected one.
struct OutputDifference {
  std::string name;
  int64_t values_differing = 0;
  double largest_error = 0;
  double sqnr_db = 0;
};

struct RunResult {
  bool is_simulated = false;  ///< The model has NPU calls, which ran in the simulator.
  int64_t samples = 0;
  /// The image files, in the order of the outputs' rows. The list is empty for arrays.
  std::vector<std::string> files;
  /// With Options::expected_path, there is one difference for each output.
  std::vector<OutputDifference> differences;
  std::string metric;
  std::optional<double> score;  ///< The metric's value, in percent.
};

/// The quantisation noise of one layer.
struct LayerNoise {
  std::string name;
  std::string op;
  double own_sqnr_db = 0;          ///< The layer's SQNR when its inputs are exact.
  double accumulated_sqnr_db = 0;  ///< The layer's SQNR with the errors of all earlier layers.
  double share = 0;                ///< The layer's share of the noise at the outputs.
};

/// A change to the quantisation that has been tried.
struct AccuracyRemedy {
  std::string action;
  std::string how;     ///< The flag, or the lines of a recipe.
  double gain_db = 0;  ///< The simulated gain at the worst output.
};

/// A layer that loses much accuracy.
struct Culprit {
  std::string layer;
  std::string cause;
  std::string evidence;
  std::vector<AccuracyRemedy> remedies;
};

struct DiagnosisResult {
  std::vector<OutputAccuracy> accuracy;
  std::vector<LayerNoise> layers;
  std::vector<Culprit> culprits;
  std::vector<AccuracyRemedy> remedies;  ///< These remedies change the whole model.
  bool needs_retraining = false;
  std::vector<std::string> warnings;
};

/// The cycles of one layer: simulated on the NPU, and estimated elsewhere.
struct LayerCycles {
  std::string name;
  std::string op;
  bool is_simulated = false;
  double cycles = 0;
  double macs = 0;
  std::string bound;  ///< What limits the layer, such as "mac_array" or "cpu".
};

/// A change to the options or the target that has been tried.
struct SpeedRemedy {
  std::string action;  ///< The subject of a sentence, with options in backquotes.
  double gain = 0;     ///< The share of the simulated cycles that the change saved.
};

/// A cause of lost time. docs/reference/profile.md lists the ids.
struct Finding {
  std::string id;
  double cycles = 0;  ///< What the cause costs. Findings may overlap, so their costs do not add up.
  std::string what;
  std::string advice;       ///< Changes to the model or the chip, which have not been tried.
  std::vector<int> layers;  ///< The costliest few, as indices into the profile's layers.
  /// The finding only sums up others, which name the causes. Lists for people leave it out.
  bool is_symptom = false;
  std::vector<SpeedRemedy> remedies;
};

/// What the profile predicts for one count, and what a board's log has for it.
struct ObservedCount {
  std::string name;
  double predicted = 0;
  double observed = 0;
};

/// A profile against a board's log. Each observed figure is the median of the log's runs, for one
/// inference. Cycles are those of the NPU's clock.
struct ObservedResult {
  std::string source;  ///< What wrote the log: "probe", "evaluation_kit" or "executorch".
  int64_t runs = 0;
  double spread = 0;  ///< From the fastest run to the slowest, as a share of the median.
  ObservedCount npu_cycles;
  std::optional<ObservedCount> cycles;  ///< The whole inference, if the log has the CPU's time.
  std::vector<ObservedCount> counters;
  std::vector<ObservedCount> layers;  ///< Their cycles.
  std::optional<bool> passed_self_test;
  std::string first_wrong_layer;
};

struct ProfileResult {
  double cycles = 0;
  double milliseconds = 0;
  double npu_cycles = 0;  ///< These cycles are simulated, and the rest are estimated.
  double mac_utilisation = 0;
  std::vector<LayerCycles> layers;
  std::vector<Finding> findings;  ///< The costliest finding comes first.
  std::optional<ObservedResult> observed;
};

/// One figure of a target, as fit() leaves it.
struct FittedParameter {
  std::string field;
  double before = 0;
  double after = 0;
  /// "determined" (to a quarter), "rough" (to a factor of four), "at_least", "at_most",
  /// "confounded" or "no_effect".
  std::string status;
  /// The field that best makes up for a change of this one, if it is confounded.
  std::string confounded_with;
};

/// The NPU's cycles for the model of one log.
struct FittedLog {
  std::string log_path;
  double observed = 0;
  double before = 0;
  double after = 0;
};

struct FitResult {
  std::vector<FittedParameter> parameters;
  std::vector<FittedLog> logs;
};

/// The statistics of the times of several inferences.
struct Latency {
  double min_ms = 0;
  double median_ms = 0;
  double mean_ms = 0;
  double p99_ms = 0;
  double max_ms = 0;
  double jitter = 0;  ///< The standard deviation over the mean.
};

/// The measured time of one CPU kernel, which may compute several fused layers.
struct KernelTime {
  std::string name;
  std::vector<std::string> sources;  ///< The layers of the source model that it computes.
  std::string kernel;
  std::string output;  ///< The output's type and shape.
  double median_ms = 0;
  int64_t macs = 0;
  double share_of_peak = 0;
};

/// The result of bench() without a scenario. Every figure is measured on this host.
struct BenchResult {
  bool is_simulated = false;  ///< The times are those of the simulator, and not of an NPU.
  int threads = 0;
  std::string kernels;  ///< The instruction set of the CPU kernels.
  int64_t runs = 0;
  Latency latency;
  int64_t peak_memory_bytes = 0;  ///< The peak of the whole process.
  int64_t arena_bytes = 0;
  double peak_float_gmacs = 0;  ///< Both peak rates are those of one core.
  double peak_integer_gmacs = 0;
  std::vector<KernelTime> layers;
};

/// How the inferences of one client went. docs/reference/scenarios.md defines the counts.
struct ClientResult {
  std::string name;
  int64_t inferences = 0;
  int64_t done = 0;
  int64_t failed = 0;
  int64_t late = 0;
  int64_t wrong = 0;
  int64_t fell_back = 0;
  int64_t overdue = 0;
  Latency latency;
  double peak_per_second = 0;
  double sustained_per_second = 0;  ///< The throughput over the last quarter of the inferences.
};

/// The result of bench() with a scenario. Every figure is simulated.
struct ScenarioResult {
  double duration_ms = 0;
  std::vector<ClientResult> clients;
  std::vector<std::string> problems;  ///< The scenario has passed if there are none.
};

/// A metric's value for the source model and for the quantised one.
struct Score {
  std::string metric;
  double before = 0;
  double after = 0;
};

/// How a model does on one target of compare(). A figure is absent if the target's file does not
/// have what it takes to work it out.
struct Standing {
  std::string target;
  std::vector<std::string> settings;
  std::string failure;  ///< Why there are no figures, unless empty.
  bool is_simulated = false;
  double coverage = 0;  ///< The share of the MACs that is on the NPU.
  int64_t cpu_layers = 0;
  int64_t partitions = 0;
  bool is_accuracy_known = true;
  /// The SQNR of the worst output. It is absent if the model is computed as it came.
  std::optional<double> sqnr_db;
  std::string judged_on;
  std::optional<Score> score;
  std::optional<double> milliseconds;
  std::optional<double> per_second;
  std::optional<double> external_bytes;
  std::optional<double> millijoules;
  std::optional<double> utilisation;
  std::string bound;
  /// The last two figures are for the same layers, in the same types, on the target's own CPU.
  std::optional<double> cpu_milliseconds;
  std::optional<double> cpu_millijoules;
};

/// One check of qualify(). docs/guides/qualify.md lists the ids.
struct Check {
  enum class Status : uint8_t { Pass, Fail, Skipped };

  std::string id;
  Status status = Status::Pass;
  std::string finding;  ///< What was found, and the limit.
  std::string remedy;   ///< The remedy is empty if the check passes.
};

struct DeliverableResult {
  std::string file;
  bool passed = false;
  std::vector<Check> checks;
};

/// The result of assemble() and disassemble().
struct AssemblyResult {
  int64_t npu_calls = 0;
  int64_t instructions = 0;
};

/// A text that a language model has written. Its times are measured.
struct Generation {
  std::vector<int32_t> tokens;  ///< The new tokens, with the one that ended the text.
  std::string text;
  /// Why the text ended: "end", "max_tokens", "stop_text" or "context". It is empty until then.
  std::string stop;
  int64_t prompt_tokens = 0;
  int64_t cached_prompt_tokens = 0;  ///< Those that were left from the text before.
  double first_token_ms = 0;
  double prompt_tokens_per_second = 0;
  double tokens_per_second = 0;  ///< The rate after the first token.
};

/// What a language model loses when only one part of it is quantised.
struct LanguageLoss {
  std::string part;
  double kl = 0;
  double top1_agreement = 0;
};

/// A quantised language model against the float one, as means over the tokens of a text.
struct LanguageQuality {
  int64_t tokens = 0;
  double kl = 0;              ///< The Kullback-Leibler divergence, in nats.
  double top1_agreement = 0;  ///< The share of 1 where both find the same token likeliest.
  double perplexity = 0;
  double float_perplexity = 0;
  std::vector<LanguageLoss> kinds, layers;  ///< Only diagnose() gives these two.
};

/// How fast a language model is on a target, when its graphs are built for one context length.
struct LanguageSpeed {
  std::string target;
  std::vector<std::string> settings;
  int64_t context = 0;
  std::string failure;  ///< Why there are no figures, unless empty.
  bool is_simulated = false;
  double first_token_ms = 0;  ///< After a prompt that fills the context.
  double tokens_per_second = 0;
  /// What bounds each graph, in the words of Standing::bound.
  std::string prompt_bound, decode_bound;
};

/// compile() and inspect() give a Summary, compare() gives standings, qualify() gives deliverables,
/// and the three commands on targets give a TargetInfo for each target. For a language model,
/// compile() gives its quality, and profile() and compare() give speeds.
using Result = std::variant<std::monostate, Summary, WrittenModel, RunResult, DiagnosisResult,
                            ProfileResult, BenchResult, ScenarioResult, std::vector<Standing>,
                            std::vector<DeliverableResult>, AssemblyResult, std::vector<TargetInfo>,
                            FitResult, Generation, LanguageQuality, std::vector<LanguageSpeed>>;

}  // namespace tensorglass

#pragma GCC visibility pop
