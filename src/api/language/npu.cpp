#include "api/language/npu.hpp"

#include <filesystem>
#include <random>

#include "api/language/source.hpp"
#include "api/options/stage_options.hpp"
#include "backends/vendor/file_form.hpp"
#include "base/math.hpp"
#include "compiler/memory/constant_pool.hpp"
#include "language/files/package.hpp"
#include "language/fixed_runner.hpp"
#include "passes/decompose.hpp"
#include "pipeline/standard_file.hpp"
#include "profile/standing.hpp"
#include "quant/language/fixed_graphs.hpp"
#include "quant/language/quality.hpp"
#include "report/language.hpp"
#include "target/fields.hpp"

namespace tg::api {
namespace {

using quant::FixedGraphs;
using quant::FixedSpan;
using tensorglass::LanguageSpeed;
using tensorglass::Options;
using tensorglass::Standing;

/// The tokens that the prompt graph takes at once.
constexpr int64_t kPromptTokens = 64;

Target language_target(const std::string& name, const std::vector<std::string>& settings) {
  Target target = with_settings(load_target(name), settings);
  if (!target.has_accelerator())
    bad_input("{} has no NPU; for the CPU, give a language model to `quantize` and `generate`",
              printable(target.name));
  if (target.vendor ? target.vendor->format != ModelFormat::Onnx
                    : !target.numbers.offers(Precision::Int16))
    unsupported(
        "a language model needs an NPU with int16, or a toolchain that takes ONNX, and {} has "
        "neither",
        printable(target.name));
  return target;
}

FixedGraphs::Form form_for(const Target& target) {
  using enum FixedGraphs::Form;
  return !target.vendor                            ? Int16
         : target.numbers.offers(Precision::Int16) ? Int16BetweenFloats
                                                   : Floats;
}

quant::WeightScheme scheme_for_npu(const Target& target, const Options& options) {
  const bool has_int4 = target.vendor || target.npu->peak_macs[NumberType::Int4] >
                                             target.npu->peak_macs[NumberType::Int8];
  const quant::WeightScheme scheme{.bits =
                                       options.quantising.weight_bits.value_or(has_int4 ? 4 : 8)};
  quant::check_scheme(scheme);
  return scheme;
}

/// Takes a decoder's graphs to one target. Their programs share their constants.
class FixedBuilds {
 public:
  FixedBuilds(const Target& target, const Options& options, pipeline::Context& context)
      : target_(target), context_(context) {
    stages_.quantise.policy.recipe = stages_.legalise.recipe =
        quant::Recipe::for_target(target.numbers);
    if (!target.npu) return;
    stages_.compile = {.planning = compiler_options(options, target)};
    stages_.compile->planning.pool = context.pool;
  }

  Package build(Graph graph) {
    if (target_.vendor) passes::decompose(graph);
    return pipeline::build({std::move(graph), target_}, {}, stages_, family_, context_).package();
  }

  /// It must be called for each program once the last has been built.
  void bind(Package& package) const { family_.constants->bind(package.graph); }

 private:
  const Target& target_;
  pipeline::Context& context_;
  pipeline::BuildOptions stages_;
  pipeline::Family family_;
};

Standing timing_of(const Package& package) {
  if (package.target.vendor)
    return profile::standing_of(vendors::forecast(package.graph, package.target));
  const profile::Profile made("", package, Checks::Strict);
  return {.is_simulated = true,
          .cpu_layers = made.count_on(profile::Processor::Cpu),
          .milliseconds = made.milliseconds(made.cycles),
          .bound = std::string(made.bound())};
}

LanguageSpeed speed_of(const Standing& prompt, const Standing& decode, int64_t context) {
  LanguageSpeed speed{.context = context,
                      .failure = decode.failure.empty() ? prompt.failure : decode.failure};
  if (speed.failure.empty() && !(prompt.milliseconds && decode.milliseconds))
    speed.failure = "its maker publishes no rates";
  if (!speed.failure.empty()) return speed;
  speed.is_simulated = decode.is_simulated;
  // The prompt's last token goes through the decode graph, which alone has the head.
  const auto calls = static_cast<double>(ceil_div(context - 1, kPromptTokens));
  speed.first_token_ms = calls * *prompt.milliseconds + *decode.milliseconds;
  speed.tokens_per_second = 1e3 / *decode.milliseconds;
  speed.prompt_bound = prompt.bound;
  speed.decode_bound = decode.bound;
  return speed;
}

/// The first two layers of a decoder, in the form that compile_language() gives them. Their
/// numbers are good only for timing.
FixedGraphs sample_layers(language::Decoder decoder, const Target& target,
                          quant::WeightScheme scheme, const quant::LanguageWork& work) {
  std::erase_if(decoder.tensors, [](const auto& entry) {
    const std::string& name = entry.first;
    return name.starts_with("layers.") && !name.starts_with("layers.0.") &&
           !name.starts_with("layers.1.");
  });
  decoder.layers = std::min<int64_t>(decoder.layers, 2);
  const Tensor window =
      Tensor::zeros({DType::I32, {1, std::min(kPromptTokens, decoder.most_positions)}});
  for (std::mt19937 random; language::Token & token : window.as<language::Token>())
    token = static_cast<language::Token>(random() % decoder.vocabulary());
  return {quant::quantise_weights(decoder, {window}, scheme, work),
          form_for(target),
          {&window, 1},
          work};
}

/// Compiling every layer for every context would take many minutes. All layers are alike, so each
/// is taken to add what the second adds to the first.
std::vector<LanguageSpeed> speeds_on(const language::Decoder& decoder, int64_t longest,
                                     const Target& target, const Options& options,
                                     pipeline::Context& context) {
  constexpr int64_t kShortest = 128;
  const FixedGraphs graphs = sample_layers(decoder, target, scheme_for_npu(target, options),
                                           {*context.pool, [](auto&&...) {}});
  const auto timed = [&](const FixedSpan& span) {
    return timing_of(FixedBuilds(target, options, context).build(graphs.graph(span)));
  };
  // The head is timed behind a layer, as its own call would have an overhead of its own.
  const int64_t shortest = std::min(kShortest, longest);
  Standing head = timed({1, shortest, true, 1});
  if (const Standing bare = timed({1, shortest, false, 1, true}); head.milliseconds)
    *head.milliseconds -= bare.milliseconds.value_or(0);
  const auto whole = [&](int64_t tokens, int64_t positions, bool has_head) {
    Standing one = timed({tokens, positions, false, 1, has_head});
    Standing two = decoder.layers > 1 ? timed({tokens, positions, false, 2, has_head}) : one;
    if (!one.milliseconds || !two.milliseconds || !head.milliseconds)
      return one.milliseconds ? Standing{.failure = two.failure + head.failure} : one;
    const double layers = *one.milliseconds + static_cast<double>(decoder.layers - 1) *
                                                  (*two.milliseconds - *one.milliseconds);
    two.milliseconds = layers + (has_head ? *head.milliseconds : 0);
    if (has_head && *head.milliseconds > layers) two.bound = head.bound;
    return two;
  };
  std::vector<LanguageSpeed> speeds;
  for (int64_t length = shortest;; length = std::min(4 * length, longest)) {
    speeds.push_back(speed_of(whole(kPromptTokens, length, false), whole(1, length, true), length));
    context.progress("Timing " + target.name, length, longest);
    if (length == longest) return speeds;
  }
}

}  // namespace

std::pair<tensorglass::Report, std::vector<OutputFile>> compile_language(const std::string& path,
                                                                         const std::string& folder,
                                                                         const Options& options) {
  constexpr int64_t kUsualContext = 512;
  refuse_all_but(
      {"target", "set", "calib", "validate", "weight-bits", "context", "effort", "threads"},
      options);
  const Target target = language_target(options.target, options.settings);
  const quant::WeightScheme scheme = scheme_for_npu(target, options);
  LanguageSource source(path, options, true);
  const int64_t context = context_of(source.model, options, kUsualContext);
  const std::vector<Tensor> windows = source.windows();
  const language::Decoder decoder =
      quant::quantise_weights(*source.model.decoder, windows, scheme, source.work());
  const FixedGraphs graphs(decoder, form_for(target), windows, source.work());
  language::Decoder host = language::host_part(decoder);
  host.most_positions = context;

  report::CompiledLanguage made{.judged_on = source.judged_on};
  const auto runner = [&](int64_t positions, ThreadPool& pool) {
    return std::make_unique<language::FixedRunner>(
        host, positions, cpu::Executor(graphs.graph({kPromptTokens, context}), pool));
  };
  const std::span judged =
      std::span(source.judged).first(std::min<size_t>(source.judged.size(), 2 * kUsualContext));
  made.quality = quant::judge_language(source.model, {.most_positions = context, .runner = runner},
                                       judged, source.work());

  FixedBuilds builds(target, options, source.context);
  std::vector<Package> packages;
  // The prompt graph is built first and decides how the weights are sliced, since decoding only
  // waits for them in any case. In the package it comes second.
  for (const FixedSpan& span : {FixedSpan{kPromptTokens, context, false}, FixedSpan{1, context}}) {
    source.context.progress("Compiling the two graphs", std::ssize(packages), 2);
    packages.insert(packages.begin(), builds.build(graphs.graph(span)));
  }
  std::vector<OutputFile> files;
  std::vector<Variant> variants;
  std::vector<Standing> timings;
  onnx::ExternalData weights{"weights.data"};
  for (Package& package : packages) {
    builds.bind(package);
    made.cpu_layers += timings.emplace_back(timing_of(package)).cpu_layers;
    variants.push_back(sole_plan(package.graph));
    if (!target.vendor) continue;
    const std::string name = files.empty() ? "decode.onnx" : "prompt.onnx";
    files.push_back(
        {name, pipeline::vendor_file(package.graph, *target.vendor,
                                     {.nibbles = scheme.bits <= 4, .external = &weights})});
    made.next_commands.push_back(
        vendors::next_command(*target.vendor, std::filesystem::path(folder) / name));
  }
  if (target.vendor) files.push_back({weights.name, std::move(weights.contents)});
  files.push_back({"model.tgx", language::write_compiled({target, std::move(variants)}, host,
                                                         source.model.text)});
  made.speed = speed_of(timings[1], timings[0], context);
  made.speed.target = target.name;
  made.speed.settings = options.settings;
  for (const OutputFile& file : files)
    made.files.emplace_back(file.path, std::ssize(file.contents));
  return {report::compiled_report(made), std::move(files)};
}

tensorglass::Report time_language(const std::string& path,
                                  const std::vector<tensorglass::ComparisonRow>& targets,
                                  const Options& options) {
  constexpr int64_t kUsualContext = 2048;
  refuse_all_but({"target", "set", "weight-bits", "context", "effort", "threads"}, options);
  pipeline::Context context = context_for(options);
  const language::Model model = open_language_model(path, *context.pool);
  if (!model.decoder || model.decoder->is_quantised())
    bad_input("{}: it is quantised or exported; give the float model's folder or GGUF file",
              printable(path));
  const int64_t longest = context_of(model, options, kUsualContext);
  std::vector<LanguageSpeed> rows;
  for (const tensorglass::ComparisonRow& row : targets) {
    std::vector<LanguageSpeed> speeds;
    try {
      speeds = speeds_on(*model.decoder, longest, language_target(row.target, row.settings),
                         options, context);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Internal || targets.size() == 1) throw;
      speeds = {{.context = longest, .failure = error.what()}};
    }
    for (LanguageSpeed& speed : speeds) {
      speed.target = load_target(row.target).name;
      speed.settings = row.settings;
      rows.push_back(speed);
    }
  }
  return report::speeds_report(rows);
}

}  // namespace tg::api
