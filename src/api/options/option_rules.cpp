#include "api/options/option_rules.hpp"

#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "compiler/deployment.hpp"

namespace tg::api {
namespace {

using tensorglass::Options;

/// In the order of Verb.
constexpr const char* kVerbNames[] = {
    "`compile`",     "`optimize`", "`quantize`", "`diagnose`", "`run`",     "`inspect`", "`bench`",
    "`disassemble`", "`assemble`", "`profile`",  "`compare`",  "`qualify`", "a session"};

/// In the order of the facts: why an option has no effect where that one does not hold.
constexpr const char* kLackSentences[] = {
    "it needs --calib",
    "it needs samples to judge on, from --validate or --calib",
    "it needs samples, or --camera",
    "it needs --expect",
    "it needs --cache",
    "it needs --scenario",
    "it needs --report",
    "the file is already compiled; give the source model",
    "the file is already compiled; give the source model",
    "the file is a package; give the source model",
    "the model has no state",
    "it needs a --target with an NPU",
    "it needs a --target with an NPU that we compile for, not a CPU or a vendor profile",
    "it is for a board that runs TFLite Micro, as with an Ethos-U",
    "it is for described NPUs, such as hybrid",
    "the target's SRAM has no banks",
    "the target has one core",
    ("the activations are floats, and so are the weights, except with --activations float32 and "
     "--weight-bits on a CPU"),
    "nothing is compiled without an NPU as --target, or --calib",
    "nothing is calibrated, as the model is already quantised and keeps its scales",
    "the model is computed as it came, so there is no loss to judge",
    "the model has branches, for which there is no curve",
    "the activations are floats"};
static_assert(std::size(kLackSentences) == std::bit_width(uint32_t{fact::kIntegerActivations}));

template <class... Verbs>
constexpr uint32_t verbs(Verbs... all) {
  return ((1U << static_cast<int>(all)) | ...);
}

struct OptionRule {
  const char* flag;
  bool is_given;
  uint32_t verbs;  ///< Those that it is for.
  uint32_t needs;
};

/// An option that has several rules is taken by the verbs of them all. One that has none, such as
/// --threads, always has an effect, or is refused by the code that reads it.
std::vector<OptionRule> option_rules(const Options& o) {
  using enum Verb;
  using namespace fact;
  constexpr uint32_t kAll = ~0U;
  constexpr uint32_t kPreparing = ~verbs(Assemble);
  constexpr uint32_t kJudging = kPreparing & ~verbs(Diagnose);
  constexpr uint32_t kCompiled = kUncompiled | kOwnNpu;
  // These also take samples for a self-test, for the errors of layers, or to judge plans on.
  const uint32_t sampling = verbs(Compile, Qualify, Session, Diagnose, Compare) |
                            (o.report_path.empty() ? 0 : verbs(Profile));
  // The page of `diagnose` shows the model as it would be compiled.
  const uint32_t compiling =
      (o.report_path.empty() ? kJudging : kPreparing) & ~verbs(Optimize, Quantize);
  const tensorglass::Quantising& q = o.quantising;
  const auto dumps = [&](const char* stage) { return std::ranges::count(o.dump_after, stage) > 0; };
  std::vector<OptionRule> rules = {
      {"--signature", !o.signature.empty(), kAll, kUnpackaged},
      {"a second --shape", !o.more_shapes.empty(), verbs(Session), kUnpackaged},
      {"a second --shape", !o.more_shapes.empty(), kAll, 0},
      {"--inputs", !o.cut_inputs.empty(), kPreparing, kSource},
      {"--outputs", !o.cut_outputs.empty(), kPreparing, kSource},
      {"--camera", o.camera, kPreparing, kSource},
      {"a preprocessing flag", o.preprocessing != tensorglass::Preprocessing(), kPreparing,
       kPixels},
      {"--approximate", o.approximate, kPreparing, kSource | kAnyNpu},

      {"--calib", !o.calibration_path.empty(), sampling, kSource},
      {"--calib", !o.calibration_path.empty(), kPreparing & ~sampling, kSource | kChanged},
      {"--validate", !o.validation_path.empty(), sampling, kSource},
      {"--validate", !o.validation_path.empty(), kPreparing & ~sampling, kSource | kChanged},
      {"--recipe", !q.recipe_path.empty(), kPreparing, kSource},
      {"--activations", !q.activations.empty(), kPreparing, kSource},
      {"--weights", !q.weights.empty(), kPreparing, kSource | kIntegers},
      {"--weight-bits", q.weight_bits.has_value(), kPreparing, kSource | kIntegers},
      {"--group-size", q.group_size.has_value(), kPreparing, kSource | kIntegers},
      {"--scales", !q.scales.empty(), kPreparing, kSource | kIntegerActivations},
      {"--ranges", !q.ranges.empty(), kPreparing,
       kCalibration | kSource | kIntegerActivations | kCalibrated},
      {"--plain", q.plain, kPreparing, kCalibration | kSource | kIntegers | kCalibrated},
      {"--min-sqnr", q.min_sqnr_db.has_value(), kJudging, kSource | kChanged},
      {"--max-drop", q.max_drop.has_value(), kJudging, kSource | kChanged},

      {"--own-kernel", !o.own_kernels.empty(), compiling & ~verbs(Qualify), kUncompiled | kBoard},
      {"--own-kernel", !o.own_kernels.empty(), verbs(Qualify), kBoard},
      {"--optimize", o.goal != Options::Goal::Latency, compiling, kCompiled},
      {"--on-cpu", !o.on_cpu.empty(), compiling, kCompiled},
      {"--on-npu", !o.on_npu.empty() || o.all_on_npu, compiling, kCompiled},
      {"--no-fusion", !o.fusion, compiling, kCompiled},
      {"--no-tiling", !o.tiling, compiling, kCompiled},
      {"--no-prefetch", !o.prefetch, compiling, kCompiled},
      {"--no-in-place", !o.in_place, compiling, kCompiled},
      {"--no-banks", !o.banks, compiling, kCompiled | kBanks},
      {"--force-barriers", o.force_barriers, compiling, kCompiled},
      {"--fuse", o.fuse == "none" || o.fuse == "norm", kPreparing, kSource},
      {"--fuse", o.fuse == "activation" || o.fuse == "add", compiling, kCompiled},
      {"--split", !o.layer_splits.empty() || (!o.split.empty() && o.split != "auto"), compiling,
       kUncompiled | kDescribed | kCores},
      {"--engine", !o.layer_engines.empty(), compiling, kUncompiled | kDescribed},
      {"--contract", !o.contract_path.empty(), compiling, kCompiled},
      {"--pareto", o.pareto, verbs(Compile, Inspect), kCompiled | kUnbranched},
      {"--pareto", o.pareto, verbs(Profile, Diagnose, Compare), kReport | kCompiled | kUnbranched},
      {"--prefix", o.symbol_prefix != "model", verbs(Compile), kBoard},

      {"--plan", !o.plans.empty(), verbs(Compile, Qualify, Session), kUncompiled},
      {"--plan", !o.plans.empty(), verbs(Bench), kScenario | kUncompiled},
      {"--no-fallback", !o.fallback, verbs(Compile, Qualify), kCompiled},
      {"--no-fallback", !o.fallback, verbs(Bench), kScenario | kCompiled},
      {"--no-fallback", !o.fallback, verbs(Session), kOwnNpu},
      {"--no-checks", !o.strict, verbs(Run, Bench, Profile, Assemble, Compare, Session), kOwnNpu},
      {"--shuffle", o.shuffle_seed.has_value(), o.scenario_path.empty() ? verbs(Run, Bench) : 0,
       kOwnNpu},
      {"--keep-state", o.keep_state.value_or(false), verbs(Run), kState},
      {"--keep-state", o.keep_state.value_or(false), verbs(Session), 0},
      {"--bucket", o.pad_to_bucket, verbs(Run, Bench, Qualify, Session), 0},
      {"--cache", !o.cache_folder.empty(), verbs(Run), kUncompiled | kUnpackaged | kWork},
      {"--cache", !o.cache_folder.empty(), verbs(Session), kUncompiled | kUnpackaged},
      {"--cache-size", o.cache_bytes != Options().cache_bytes, verbs(Run, Session), kCache},
      {"--expect", !o.expected_path.empty(), verbs(Run), 0},
      {"--min-sqnr for --expect", o.min_sqnr_db.has_value(), verbs(Run), kExpected},
      {"--scenario", !o.scenario_path.empty(), verbs(Bench, Qualify), 0},
      {"--dump-after a later stage than load", dumps("simplify") || dumps("legalise"), kPreparing,
       kUncompiled},
      {"--dump-after quantise", dumps("quantise"), kJudging, kUncompiled},
      {"--dump-after a stage of the compiler",
       dumps("lower") || dumps("schedule") || dumps("encode"), compiling, kCompiled},
      {"--report", !o.report_path.empty(), verbs(Profile, Diagnose, Compare), 0}};
  // For `qualify` of a compiled file, the caps are limits to judge it by.
  for (const auto& [flag, bytes] : {std::pair("--sram", o.sram_bytes),
                                    {"--arena", o.arena_bytes},
                                    {"--flash", o.flash_bytes}}) {
    rules.push_back({flag, bytes.has_value(), compiling & ~verbs(Qualify), kCompiled});
    rules.push_back({flag, bytes.has_value(), verbs(Qualify), 0});
  }
  // `run` and `qualify` score their input, and the others a changed model.
  for (const auto& [flag, is_given] : {std::pair("--labels", !o.labels_path.empty()),
                                       {"--classes", !o.classes_path.empty()},
                                       {"--anchors", !o.anchors_path.empty()},
                                       {"--metric", !o.metric.empty() || o.custom_metric}}) {
    rules.push_back({flag, is_given, verbs(Run, Qualify), 0});
    rules.push_back(
        {flag, is_given, kJudging & ~verbs(Run, Qualify), kSamples | kSource | kChanged});
  }
  return rules;
}

}  // namespace

Lacks lacks_of(const Options& options, bool has_input) {
  using namespace fact;
  const bool has_samples = !options.calibration_path.empty() || !options.validation_path.empty();
  return Lacks()
      .unless(!options.calibration_path.empty(), kCalibration)
      .unless(has_samples, kSamples)
      .unless(has_samples || has_input || options.camera, kPixels)
      .unless(!options.expected_path.empty(), kExpected)
      .unless(!options.cache_folder.empty(), kCache)
      .unless(!options.scenario_path.empty(), kScenario)
      .unless(!options.report_path.empty(), kReport);
}

Lacks lacks_of(const Target& target, const Options& options) {
  using namespace fact;
  const bool is_own = target.npu && !target.vendor;
  const tensorglass::Quantising& given = options.quantising;
  const Precision precision = given.activations.empty()
                                  ? target.numbers.activations.front()
                                  : from_word<Precision>("--activations", given.activations);
  const bool has_integers = is_integer(precision) || !given.recipe_path.empty();
  const bool is_weight_only =
      precision == Precision::Float32 && given.weight_bits && !target.npu && !target.vendor;
  return Lacks()
      .unless(is_own || target.vendor, kAnyNpu)
      .unless(is_own, kOwnNpu)
      .unless(target.deployment && target.deployment->has_interpreter(), kBoard)
      .unless(target.npu && !target.npu->engines.empty(), kDescribed)
      .unless(is_own && target.sram().banks > 1, kBanks)
      .unless(is_own && target.npu->cores > 1, kCores)
      .unless(has_integers || is_weight_only, kIntegers)
      .unless(has_integers, kIntegerActivations)
      .unless(is_own || target.vendor || !options.calibration_path.empty(), kWork);
}

void refuse_idle_options(Verb verb, const Options& options, Lacks lacks) {
  const std::vector<OptionRule> rules = option_rules(options);
  for (const OptionRule& rule : rules) {
    if (!rule.is_given) continue;
    const auto applies = [&](const OptionRule& one) {
      return one.is_given && std::string_view(one.flag) == rule.flag && (one.verbs & verbs(verb));
    };
    if (std::ranges::none_of(rules, applies))
      bad_input("{} has no effect on {}", rule.flag, kVerbNames[static_cast<int>(verb)]);
    if (const uint32_t missing = rule.needs & lacks.bits; missing != 0 && applies(rule))
      bad_input("{} has no effect here: {}", rule.flag, kLackSentences[std::countr_zero(missing)]);
  }
}

}  // namespace tg::api
