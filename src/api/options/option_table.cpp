// The one table of options. The command line with its help and completion, Python, C, the plugins,
// the cache's key, the refusal of idle options and docs/reference/options.md all come from it.
#include "api/options/option_table.hpp"

#include <algorithm>
#include <array>

#include "api/options/option_values.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace tg::api {
namespace {

using tensorglass::Option;
using tensorglass::Options;
using Rows = std::vector<OptionRow>;
using Uses = std::vector<Use>;
using Kind = Option::Kind;
using enum Verb;
using namespace fact;

struct Member {
  const char* name;
  Option::Field (*in)(Options&);
};

#define FIELD(member)                                                \
  Member {                                                           \
    #member, [](Options& of) -> Option::Field { return &of.member; } \
  }

struct ValueForm {
  Option::Kind kind;
  const char* placeholder = "";
  /// The reader is null where the kind and the field's type say how the text is read.
  void (*read)(Options&, const std::string&) = nullptr;
};

OptionRow row(const char* flag, const char* keyword, Member member, ValueForm value,
              const char* help, Uses uses, Keyed keyed = Keyed::Yes) {
  Option option{flag, keyword, member.in, value.kind, value.placeholder, help};
  option.set = [option, read = value.read](Options& options, const std::string& text) {
    in_context([&] { return "option " + quote(option.flag); },
               [&] { read ? read(options, text) : read_value(option, options, text); });
  };
  return {option, member.name, std::move(uses), keyed};
}

Uses on(uint32_t verbs, uint32_t needs = 0, const Condition* condition = nullptr) {
  return {{verbs, needs, condition}};
}

Uses operator|(Uses all, const Uses& more) {
  all.insert(all.end(), more.begin(), more.end());
  return all;
}

/// `fit` and `generate` compile no model, so they take only the options that name them.
constexpr uint32_t kAll = (verbs(Plugin) << 1) - 1;
/// A host runtime decides the inputs, the outputs and the shapes of a plugin's models.
constexpr uint32_t kNoPlugin = ~verbs(Plugin);
constexpr uint32_t kSessions = verbs(Session, Plugin);
constexpr uint32_t kPreparing = kAll & ~verbs(Assemble);
constexpr uint32_t kJudging = kPreparing & ~verbs(Diagnose);
constexpr uint32_t kCompiling = kPreparing & ~verbs(Optimize, Quantize);
constexpr uint32_t kCompiled = kPlanned | kUncompiled | kOwnNpu;

bool dumps(const Options& options, std::initializer_list<const char*> stages) {
  return std::ranges::find_first_of(options.dump_after, stages) != options.dump_after.end();
}

Rows model_rows() {
  static constexpr Condition kTwice = {"for a second shape",
                                       [](const Options& o) { return !o.more_shapes.empty(); }};
  const Uses cuts = on(kPreparing & kNoPlugin, kSource);
  return {
      row("target", "target", FIELD(target), {Kind::Path, "NAME|FILE"},
          "Names the chip or board: a name from `tensorglass targets`, or a target file.",
          on(kAll | verbs(Fit)), Keyed::AsLoaded),
      row("set", "settings", FIELD(settings), {Kind::Setting, "FIELD=VALUE"},
          "Changes one field of the target.", on(kAll | verbs(Fit)), Keyed::AsLoaded),
      row("runtime", "runtime", FIELD(runtime), {Kind::Text, "tflite-micro|c|executorch"},
          "Says what runs the model on the board: TFLite Micro, plain C with no interpreter, or "
          "ExecuTorch.",
          on(verbs(Compile, Inspect, Profile, Qualify, Run)), Keyed::AsLoaded),
      row("cores", "", FIELD(settings), {Kind::Number, "N", read_cores},
          "Sets the NPU's number of cores, as `--set cores=N` does.", on(kAll | verbs(Fit)),
          Keyed::AsLoaded),
      row("shape", "shapes", FIELD(shapes), {Kind::Entry, "NAME=1x3x48x192", read_shape},
          "Fixes the shape of an input whose size the model leaves open.", on(kAll & kNoPlugin),
          Keyed::AsLoaded),
      row("shape", "more_shapes", FIELD(more_shapes), {Kind::Entry, "NAME=1x3x48x192", read_shape},
          "Given again for the same input, it adds a further shape to the package.",
          on(verbs(Session), kUnpackaged, &kTwice) | on(kAll & ~kSessions, 0, &kTwice)),
      row("signature", "signature", FIELD(signature), {Kind::Text, "NAME"},
          "Chooses one of a TFLite model's entry points, by default the first, or a .pte file's "
          "method.",
          on(kAll & kNoPlugin, kUnpackaged), Keyed::AsLoaded),
      row("inputs", "cut_inputs", FIELD(cut_inputs), {Kind::List, "NAME"},
          "Cuts the model so that it starts at this tensor.", cuts, Keyed::AsChange),
      row("outputs", "cut_outputs", FIELD(cut_outputs), {Kind::List, "NAME"},
          "Cuts the model so that it ends at this tensor.", cuts, Keyed::AsChange),
      row("state", "state", FIELD(state), {Kind::Entry, "INPUT=OUTPUT", read_state},
          "Makes state of an input, which this output then feeds in the next inference.", cuts,
          Keyed::AsChange),
      row("stream", "stream", FIELD(stream), {Kind::Entry, "NAME=1x1x40", read_stream},
          "Makes a model over a sliding window take only the new frames, which have this shape.",
          cuts, Keyed::AsChange),
      row("camera", "camera", FIELD(camera), {Kind::Switch},
          "Makes the model take uint8 pixels, channels last, and apply `--mean` and `--std` "
          "itself.",
          cuts, Keyed::AsChange),
      row("approximate", "approximate", FIELD(approximate), {Kind::Switch},
          "Allows rewrites that put more layers on the NPU but change the results a little.",
          on(kPreparing, kSource | kAnyNpu), Keyed::AsChange)};
}

Rows sample_rows() {
  static constexpr Condition kMetric = {
      "", [](const Options& o) { return !o.metric.empty() || o.custom_metric.has_value(); }};
  const Uses samples = on(kPreparing, kSource | kSamplesUsed);
  const Uses images = on(kPreparing, kPixels);
  // `run` and `qualify` score their input, and the others score a changed model.
  const auto scores = [](const Condition* condition) {
    return on(verbs(Run, Qualify), 0, condition) |
           on(kJudging & ~verbs(Run, Qualify), kSamples | kSource | kChanged, condition);
  };
  return {
      row("calib", "calib", FIELD(calibration_path), {Kind::Data, "DATA"},
          "Gives typical inputs (.npy, .npz, images, WAV files or a language model's text) from "
          "which a float model is quantised.",
          samples, Keyed::AsChange),
      row("validate", "validate", FIELD(validation_path), {Kind::Data, "DATA"},
          "Gives other inputs than those of `--calib`, on which the quantised model is judged.",
          samples, Keyed::AsChange),
      row("labels", "labels", FIELD(labels_path), {Kind::Labels, "FILE|DIR"},
          "Gives the right classes, boxes or masks, against which the results are scored.",
          scores(nullptr)),
      row("classes", "classes", FIELD(classes_path), {Kind::Path, "FILE"},
          "Gives the names of the classes, in the order of the model's scores.", scores(nullptr)),
      row("anchors", "anchors", FIELD(anchors_path), {Kind::Path, "FILE"},
          "Gives the anchor boxes of a YOLOv5 or SSD detector that does not decode its boxes.",
          scores(nullptr)),
      row("metric", "metric", FIELD(metric), {Kind::Text, "NAME"},
          "Chooses the score: top1, top5 or any top-K for classes, map or map50 for boxes, miou "
          "for masks. Without `--labels`, the float model's answers count as right.",
          scores(&kMetric)),
      row("resize", "resize", FIELD(preprocessing.resize), {Kind::Choice, "stretch|crop|letterbox"},
          "Says how an image gets the size of the model's input. The default is stretch.", images),
      row("shorter-side", "shorter_side", FIELD(preprocessing.shorter_side),
          {Kind::Number, "PIXELS"},
          "Scales an image's shorter side to this length before its centre is cropped.", images),
      row("pad", "pad", FIELD(preprocessing.pad), {Kind::Number, "0..255"},
          "Sets the pixel value around a letterboxed image. The default is 114.", images),
      row("channels", "channels", FIELD(preprocessing.bgr), {Kind::Choice, "rgb|bgr"},
          "Says in which order the model takes the colours. The default is rgb.", images),
      row("mean", "mean", FIELD(preprocessing.mean), {Kind::Numbers, "X[,Y,Z]"},
          "Subtracts this from pixels of 0 to 255, as was done in training.", images),
      row("std", "std", FIELD(preprocessing.deviation), {Kind::Numbers, "X[,Y,Z]"},
          "Divides pixels by this after `--mean` is subtracted, as was done in training.", images)};
}

Rows running_rows() {
  static constexpr Condition kKeeps = {"", [](const Options& o) { return o.keep_state == true; }};
  return {
      row("expect", "expect", FIELD(expected_path), {Kind::Data, "REF.npz"},
          "Compares the outputs with those in this file, and fails if they differ.", on(verbs(Run)),
          Keyed::No),
      row("min-sqnr", "expect_sqnr", FIELD(min_sqnr_db), {Kind::Number, "DB"},
          "Sets the least signal-to-quantisation-noise ratio (SQNR) against `--expect`. By default "
          "integers must be equal, and floats must reach 60 dB.",
          on(verbs(Run), kExpected), Keyed::No),
      row("keep-state", "keep_state", FIELD(keep_state), {Kind::Switch},
          "Carries a model's state from each sample to the next, as a session does by default.",
          on(verbs(Run), kState, &kKeeps) | on(verbs(Session), 0, &kKeeps), Keyed::No),
      row("bucket", "bucket", FIELD(pad_to_bucket), {Kind::Switch},
          "Pads an input with zeros to the next larger shape that the package has.",
          on(verbs(Run, Bench, Qualify, Session)), Keyed::No),
      row("cache", "cache", FIELD(cache_folder), {Kind::Path, "DIR"},
          "Keeps what is compiled in this folder, so that the next start is quick.",
          on(verbs(Run), kUncompiled | kUnpackaged | kWork) |
              on(kSessions, kUncompiled | kUnpackaged),
          Keyed::No),
      row("cache-size", "cache_size", FIELD(cache_bytes), {Kind::Size, "SIZE"},
          "Limits the size of the cache's folder. The default is 1 GiB.",
          on(verbs(Run) | kSessions, kCache), Keyed::No),
      row("scenario", "scenario", FIELD(scenario_path), {Kind::Path, "FILE.toml"},
          "Simulates the heat, the faults and the other clients that this file describes.",
          on(verbs(Bench, Qualify)), Keyed::No),
      row("threads", "threads", FIELD(threads), {Kind::Number, "N"},
          "Sets how many threads of this computer are used. The default is one for each core.",
          on(kAll | verbs(Fit, Generate)), Keyed::No)};
}

Rows quantising_rows() {
  const Uses weights = on(kPreparing, kSource | kIntegers);
  const Uses budget = on(kJudging, kSource | kChanged);
  return {
      row("activations", "activations", FIELD(quantising.activations), {Kind::Text, "TYPE"},
          "Sets the number type between layers: int8, uint8, int16, float16, bfloat16 or float32.",
          on(kPreparing, kSource), Keyed::AsChange),
      row("weights", "weights", FIELD(quantising.weights),
          {Kind::Word, "per-channel|per-tensor|per-group"}, "Says which weights share one scale.",
          weights, Keyed::AsChange),
      row("weight-bits", "weight_bits", FIELD(quantising.weight_bits), {Kind::Number, "N"},
          "Sets the bits of each weight, from 2 to 8.", weights, Keyed::AsChange),
      row("group-size", "group_size", FIELD(quantising.group_size), {Kind::Number, "N"},
          "Sets how many weights of fewer than 8 bits share one scale. The default is 32, or 64 "
          "for a language model.",
          weights, Keyed::AsChange),
      row("scales", "scales", FIELD(quantising.scales),
          {Kind::Word, "asymmetric|symmetric|power-of-two"},
          "Says which scales and zero points the activations may have.",
          on(kPreparing, kSource | kIntegerActivations), Keyed::AsChange),
      row("ranges", "ranges", FIELD(quantising.ranges),
          {Kind::Word, "measured|min-max|percentile|kl|mse"},
          "Says how each activation's range is found from the samples. The default is measured.",
          on(kPreparing, kCalibration | kSource | kIntegerActivations | kCalibrated),
          Keyed::AsChange),
      row("plain", "plain", FIELD(quantising.plain), {Kind::Switch},
          "Quantises with minima, maxima and rounding to the nearest alone, and tunes nothing.",
          on(kPreparing, kCalibration | kSource | kIntegers | kCalibrated), Keyed::AsChange),
      row("recipe", "recipe", FIELD(quantising.recipe_path), {Kind::Path, "FILE.toml"},
          "Reads how to quantise, also for single layers, from this file.", on(kPreparing, kSource),
          Keyed::AsChange),
      row("min-sqnr", "min_sqnr", FIELD(quantising.min_sqnr_db), {Kind::Number, "DB"},
          "Gives layers more bits until every output has this signal-to-quantisation-noise ratio.",
          budget, Keyed::AsChange),
      row("max-drop", "max_drop", FIELD(quantising.max_drop), {Kind::Number, "POINTS"},
          "Gives layers more bits until the score drops by at most so many percentage points.",
          budget, Keyed::AsChange),
      row("compress", "compress", FIELD(quantising.compress), {Kind::Switch},
          "Spends the accuracy that a budget leaves on smaller and faster weights or, without a "
          "budget, as little as makes the model fit its flash.",
          on(kCompiling & kJudging, kCalibration | kSource | kOwnNpu | kIntegerActivations),
          Keyed::AsChange)};
}

Rows placement_rows() {
  const Uses compiled = on(kCompiling, kCompiled);
  const Uses pinned = on(kCompiling & kNoPlugin, kCompiled);
  // For `qualify` of a compiled file, the caps are limits to judge it by.
  const Uses caps = on(kCompiling & ~verbs(Compile, Qualify), kCompiled) |
                    on(verbs(Compile), kPlanned | kUncompiled | kCapped) | on(verbs(Qualify));
  return {
      row("sram", "sram", FIELD(sram_bytes), {Kind::Size, "SIZE"},
          "Limits all that the firmware must reserve in SRAM, in bytes or as in 256K.", caps),
      row("arena", "arena", FIELD(arena_bytes), {Kind::Size, "SIZE"},
          "Limits the memory of the tensors alone, without what the interpreter needs.", caps),
      row("flash", "flash", FIELD(flash_bytes), {Kind::Size, "SIZE"},
          "Limits the size of the model's file for the board, or of its constants in C.", caps),
      row("optimize", "optimize", FIELD(goal), {Kind::Choice, "latency|memory"},
          "Says whether to aim at the least time, which is the default, or at the least SRAM.",
          compiled),
      row("on-cpu", "on_cpu", FIELD(on_cpu), {Kind::List, "LAYER"}, "Keeps this layer on the CPU.",
          compiled),
      row("on-npu", "on_npu", FIELD(on_npu), {Kind::List, "LAYER|all", read_npu_layer},
          "Puts this layer on the NPU even where that gains nothing.", pinned),
      row("on-npu", "", FIELD(all_on_npu), {Kind::List, "all", read_npu_layer},
          "Puts every layer that the NPU supports on it.", pinned),
      row("own-kernel", "own_kernels", FIELD(own_kernels), {Kind::List, "OPERATOR"},
          "Says that your firmware has its own kernel for this TFLite operator.",
          on(kCompiling & ~verbs(Qualify), kPlanned | kUncompiled | kBoard) |
              on(verbs(Qualify), kBoard)),
      row("contract", "contract", FIELD(contract_path), {Kind::Path, "tensors.csv"},
          "Keeps the layouts, banks and spare memory that this file from `qualify` records.",
          compiled),
      row("plan", "plans", FIELD(plans), {Kind::List, "float|NAME=LAYER,..."},
          "Adds a plan that a session may switch to: in floats, or with these layers on the CPU.",
          on(verbs(Compile, Qualify, Session), kUncompiled) |
              on(verbs(Bench), kScenario | kUncompiled)),
      row("no-fallback", "fallback", FIELD(fallback), {Kind::Switch},
          "Leaves out the plan with which the CPU takes over if the NPU fails.",
          on(verbs(Compile, Qualify), kCompiled) | on(verbs(Bench), kScenario | kCompiled) |
              on(kSessions, kOwnNpu))};
}

Rows scheduling_rows() {
  static constexpr Condition kInGraph = {
      "with none or norm", [](const Options& o) { return o.fuse == "none" || o.fuse == "norm"; }};
  static constexpr Condition kInCompiler = {"with activation or add", [](const Options& o) {
                                              return o.fuse == "activation" || o.fuse == "add";
                                            }};
  static constexpr Condition kSplits = {
      "", [](const Options& o) { return !o.split.empty() && o.split != "auto"; }};
  constexpr uint32_t kForEngines = kPlanned | kUncompiled | kDescribed;
  const Uses compiled = on(kCompiling, kCompiled);
  return {
      row("effort", "effort", FIELD(effort), {Kind::Number, "0..100"},
          "Multiplies the search that refines each plan against the simulator. The default is 1.",
          compiled),
      row("no-fusion", "fusion", FIELD(fusion), {Kind::Switch},
          "Makes each layer write its whole result before the next one starts.", compiled),
      row("no-tiling", "tiling", FIELD(tiling), {Kind::Switch},
          "Cuts no layer into stripes or slices.", compiled),
      row("no-prefetch", "prefetch", FIELD(prefetch), {Kind::Switch},
          "Fetches weights only when their layer is next.", compiled),
      row("no-in-place", "in_place", FIELD(in_place), {Kind::Switch},
          "Writes no layer's output over its input.", compiled),
      row("no-banks", "banks", FIELD(banks), {Kind::Switch},
          "Places buffers without regard to the banks of the SRAM.",
          on(kCompiling, kCompiled | kBanks)),
      row("fuse", "fuse", FIELD(fuse), {Kind::Word, "none|norm|activation|add|graph"},
          "Limits what is merged into the layer before it. The default, graph, merges the most.",
          on(kPreparing, kSource, &kInGraph) | on(kCompiling, kCompiled, &kInCompiler),
          Keyed::AsChange),
      row("split", "split", FIELD(split),
          {Kind::Entry, "[LAYER=]auto|layer|channel|space|pipeline", read_split},
          "Says how the NPU's cores share the work. The default is auto.",
          on(kCompiling, kForEngines | kCores, &kSplits)),
      row("split", "layer_splits", FIELD(layer_splits), {Kind::Entry, "LAYER=HOW", read_split},
          "Says how the NPU's cores share the work of one layer.",
          on(kCompiling, kForEngines | kCores)),
      row("engine", "layer_engines", FIELD(layer_engines),
          {Kind::Entry, "LAYER=array|vector|scalar", read_engine},
          "Runs this layer on that engine of the NPU.", on(kCompiling, kForEngines))};
}

Rows output_rows() {
  return {
      row("report", "report", FIELD(report_path), {Kind::Path, "OUT.html"},
          "Also writes a web page with charts.", on(verbs(Profile, Diagnose, Compare)), Keyed::No),
      row("pareto", "pareto", FIELD(pareto), {Kind::Switch},
          "Also shows how the time of an inference depends on the SRAM that it may use.",
          on(verbs(Compile, Inspect), kCompiled | kUnbranched) |
              on(verbs(Profile, Diagnose, Compare), kReport | kCompiled | kUnbranched),
          Keyed::No),
      row("layers", "layers", FIELD(lists_layers), {Kind::Switch},
          "Also prints the list of layers, with where each one runs and why.", on(verbs(Compile)),
          Keyed::No),
      row("prefix", "prefix", FIELD(symbol_prefix), {Kind::Text, "NAME"},
          "Sets what the names in the C files start with. The default is model.",
          on(verbs(Compile), kSources), Keyed::No)};
}

Rows generating_rows() {
  const Uses generate = on(verbs(Generate));
  return {row("max-tokens", "max_tokens", FIELD(generating.max_tokens), {Kind::Number, "N"},
              "Limits the new tokens. The default is 256.", generate, Keyed::No),
          row("chat", "chat", FIELD(generating.chat), {Kind::Switch},
              "Puts the prompt into the model's chat template, as the user's message.", generate,
              Keyed::No),
          row("system", "system", FIELD(generating.system), {Kind::Text, "TEXT"},
              "Gives a system message for `--chat`.", generate, Keyed::No),
          row("temperature", "temperature", FIELD(generating.temperature), {Kind::Number, "X"},
              "Samples each token at this temperature. By default the likeliest is taken.",
              generate, Keyed::No),
          row("top-k", "top_k", FIELD(generating.top_k), {Kind::Number, "N"},
              "Samples among so many of the likeliest tokens.", generate, Keyed::No),
          row("top-p", "top_p", FIELD(generating.top_p), {Kind::Number, "X"},
              "Samples among the likeliest tokens that have this share of the probability.",
              generate, Keyed::No),
          row("seed", "seed", FIELD(generating.seed), {Kind::Number, "N"},
              "Makes sampling repeatable.", generate, Keyed::No),
          row("stop", "stop", FIELD(generating.stop), {Kind::List, "TEXT"},
              "Ends the new text before this one.", generate, Keyed::No),
          row("context", "context", FIELD(context), {Kind::Number, "N"},
              "Limits a language model's prompt and new text together, in tokens. The default is "
              "the model's limit, up to 512 in `compile` and 2048 in `profile` and `compare`.",
              generate | on(verbs(Compile, Profile, Compare)), Keyed::No)};
}

Rows board_rows() {
  return {
      row("probe", "probe", FIELD(probe), {Kind::Switch},
          "Also writes firmware that tests and times each layer on a board. It implies `--runtime "
          "c`.",
          on(verbs(Compile), kOwnNpu), Keyed::No),
      row("observed", "observed", FIELD(observed_path), {Kind::Path, "LOG"},
          "Sets the counts in a board's log beside the prediction.", on(verbs(Profile), kOwnNpu),
          Keyed::No),
      row("vary", "vary", FIELD(varied_fields), {Kind::List, "FIELD"},
          "Fits only this field of the target, and keeps the others.", on(verbs(Fit)), Keyed::No)};
}

Rows debugging_rows() {
  static constexpr Condition kRewritten = {"with simplify or legalise", [](const Options& o) {
                                             return dumps(o, {"simplify", "legalise"});
                                           }};
  static constexpr Condition kQuantised = {"with quantize",
                                           [](const Options& o) { return dumps(o, {"quantize"}); }};
  static constexpr Condition kLowered = {"with lower, schedule or encode", [](const Options& o) {
                                           return dumps(o, {"lower", "schedule", "encode"});
                                         }};
  constexpr uint32_t kCommands = kAll & kNoPlugin;
  return {
      row("force-barriers", "force_barriers", FIELD(force_barriers), {Kind::Switch},
          "Lets no two operations of the NPU overlap, to rule out a race on a board.",
          on(kCompiling, kCompiled)),
      row("no-checks", "checks", FIELD(strict), {Kind::Switch},
          "Accepts an NPU program that has a race, or that a real chip would refuse.",
          on(verbs(Run, Bench, Profile, Assemble, Compare) | kSessions, kOwnNpu), Keyed::No),
      row("shuffle", "shuffle", FIELD(shuffle_seed), {Kind::Number, "SEED"},
          "Simulates the NPU's operations in random orders that the hardware allows.",
          on(verbs(Run, Bench), kNoScenario | kOwnNpu), Keyed::No),
      row("dump-after", "dump_after", FIELD(dump_after), {Kind::List, "STAGE"},
          "Prints the compiler's own form of the model on standard error after this stage: load, "
          "simplify, legalise, quantize, lower, schedule or encode.",
          on(kCommands) | on(kPreparing & kCommands, kUncompiled, &kRewritten) |
              on(kJudging & kCommands, kUncompiled, &kQuantised) |
              on(kCompiling & kCommands, kCompiled, &kLowered),
          Keyed::No)};
}

#undef FIELD

}  // namespace

const Rows& option_table() {
  static const Rows kTable = [] {
    Rows table;
    for (auto& [group, rows] : std::array{std::pair("The model and the target", model_rows()),
                                          std::pair("Samples and labels", sample_rows()),
                                          std::pair("Running", running_rows()),
                                          std::pair("Quantising", quantising_rows()),
                                          std::pair("Memory and placement", placement_rows()),
                                          std::pair("Scheduling", scheduling_rows()),
                                          std::pair("What is shown and written", output_rows()),
                                          std::pair("Generating text", generating_rows()),
                                          std::pair("A real board", board_rows()),
                                          std::pair("Finding faults", debugging_rows())}) {
      for (OptionRow& one : rows) table.emplace_back(std::move(one)).group = group;
    }
    return table;
  }();
  return kTable;
}

Option::Field OptionRow::field_in(const Options& options) const {
  return field(const_cast<Options&>(options));
}

bool OptionRow::is_set(const Options& options) const {
  static const Options kDefaults;
  const auto differs = [&]<class T>(T* value) {
    return *value != *std::get<T*>(field_in(kDefaults));
  };
  return std::visit(differs, field_in(options));
}

bool OptionRow::is_taken_by(Verb verb) const {
  return std::ranges::any_of(uses, [&](const Use& use) { return (use.verbs & verbs(verb)) != 0; });
}

}  // namespace tg::api

namespace tensorglass {

using namespace tg;

std::vector<const Option*> options_of(std::string_view command) {
  const auto* name = std::ranges::find(api::kVerbNames, command);
  std::vector<const Option*> taken;
  for (const api::OptionRow& row : api::option_table()) {
    if (command.empty() || row.is_taken_by(static_cast<api::Verb>(name - api::kVerbNames)))
      taken.push_back(&row);
  }
  return taken;
}

void set_option(Options& options, const std::string& name, const std::string& value,
                std::string_view command) {
  std::string flag = name;
  std::ranges::replace(flag, '_', '-');
  std::vector<std::string> known;
  for (const Option* option : options_of(command)) {
    if (option->flag == flag) return option->set(options, value);
    known.push_back(option->flag);
  }
  if (std::ranges::count(api::option_table(), flag, &Option::flag) > 0)
    bad_input("option {} does not apply to a {}", quote(name), command);
  bad_input("there is no option {}{}", quote(name), suggestion(flag, known));
}

std::string did_you_mean(const std::string& typed, const std::vector<std::string>& known) {
  return suggestion(typed, known);
}

}  // namespace tensorglass
