#include "quant/diagnose/diagnose.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "quant/budget/budget.hpp"
#include "quant/diagnose/causes.hpp"
#include "quant/diagnose/twin.hpp"

namespace tg::quant {
namespace {

constexpr size_t kMostCulprits = 5;
constexpr size_t kCulpritsWithRemedies = 3;
constexpr int64_t kMostSamples = 64;
/// Below this an output is poor, and a remedy that gains less than the next is none.
constexpr double kPoorDb = 20;
constexpr double kWorthwhileDb = 3;

std::vector<Finding> worst_of(std::vector<Finding> findings) {
  std::ranges::stable_sort(findings, std::greater<>(),
                           [](const Finding& one) { return one.layer.share; });
  std::erase_if(findings, [](const Finding& one) { return one.layer.share == 0; });
  findings.resize(std::min(findings.size(), kMostCulprits));
  return findings;
}

/// What both kinds of diagnosis start with.
class Examination {
 public:
  Examination(const Graph& quantised, const Graph& model, const Engine& engine,
              const Samples& samples)
      : model_(model), engine_(engine), samples_(spread(samples, kMostSamples)) {
    const std::vector<Noise> outputs = compare(model, quantised, samples_, engine.machine());
    now_ = worst_decibels(outputs);
    result.samples = samples_.count();
    for (size_t i = 0; i < outputs.size(); ++i)
      result.outputs_db.emplace_back(model.values[model.outputs[i]].name,
                                     decibels(outputs[i].ratio()));
  }

  double sqnr_of(const Graph& graph) const {
    return worst_decibels(compare(model_, graph, samples_, engine_.machine()));
  }
  double gain_of(const Graph& graph) const { return sqnr_of(graph) - now_; }
  const Samples& samples() const { return samples_; }

  /// `remedies` are asked for the worst few.
  void rank(const Comparison& comparison,
            const std::function<std::vector<Remedy>(const Finding&)>& remedies) {
    result.layer_samples = comparison.samples();
    const std::vector<Finding> findings = findings_of(comparison);
    for (const Finding& finding : findings) result.layers.push_back(finding.layer);
    for (const Finding& finding : worst_of(findings)) {
      const bool is_tried =
          result.culprits.size() < kCulpritsWithRemedies && finding.layer.share >= 0.05;
      result.culprits.push_back(
          {finding.layer, is_tried ? remedies(finding) : std::vector<Remedy>()});
    }
  }

  Diagnosis finish() && {
    put_broken_layers_first();
    const auto helps = [](const Remedy& remedy) {
      return !remedy.needs_floats && remedy.gain_db >= kWorthwhileDb;
    };
    const auto is_helped = [&](const Culprit& culprit) {
      return std::ranges::any_of(culprit.remedies, helps);
    };
    result.needs_retraining = now_ < kPoorDb && std::ranges::none_of(result.remedies, helps) &&
                              std::ranges::none_of(result.culprits, is_helped);
    return std::move(result);
  }

  Diagnosis result;

 private:
  void put_broken_layers_first() {
    std::vector<Culprit>& culprits = result.culprits;
    if (culprits.empty() ||
        (culprits[0].layer.share >= 0.5 && culprits[0].layer.effect_db < kPoorDb))
      return;
    const auto promote = [&](const std::string& name, Cause cause, std::string evidence) {
      const auto layer = std::ranges::find(result.layers, name, &LayerDiagnosis::name);
      if (layer == result.layers.end()) return;
      const auto place =
          std::ranges::find(culprits, name, [](const Culprit& one) { return one.layer.name; });
      Culprit culprit = place == culprits.end() ? Culprit{*layer} : *place;
      if (place != culprits.end()) culprits.erase(place);
      culprit.layer.cause = cause;
      culprit.layer.evidence = std::move(evidence);
      culprits.insert(culprits.begin(), std::move(culprit));
    };
    if (!result.repairs.empty() && result.repairs[0].plain.share >= 0.5) {
      const auto& [plain, effect_db] = result.repairs[0];
      promote(plain.name, plain.cause,
              fmt::format("{}. Our methods have repaired that, from {:.1f} to {:.1f} dB",
                          plain.evidence, plain.effect_db, effect_db));
    }
    const std::map<std::string, double> spikes = weight_spikes(model_);
    if (spikes.empty()) return;
    const auto& [name, times] =
        *std::ranges::max_element(spikes, {}, [](const auto& spike) { return spike.second; });
    promote(name, Cause::WeightOutliers,
            fmt::format("in the float model a few of its weights are up to {:.0f} times all others",
                        times));
  }

  const Graph& model_;
  const Engine& engine_;
  Samples samples_;
  double now_ = 0;
};

/// Raises the layer by the first rung that reaches its error, and to float if that gains little.
std::vector<Remedy> raising_remedies(const Engine& engine, const Graph& quantised,
                                     const Finding& finding, const Examination& examination) {
  std::vector<std::string> names = finding.is_in_results()
                                       ? layers_around(quantised, Uses(quantised), *finding.worst)
                                       : std::vector{printable(finding.layer.name)};
  std::erase_if(names, [&](const std::string& name) {
    return std::ranges::count(engine.exact().nodes, name, recipe_name) == 0;
  });
  const Format own = engine.recipe().format;
  std::vector<Remedy> remedies;
  for (const Format& format : ladder_of(engine)) {
    const bool is_float = !is_integer(format.activations);
    const bool is_wider = format.activations > own.activations;
    const bool widens_sums =
        finding.layer.cause == Cause::Bias || finding.layer.cause == Cause::AccumulatorClipping;
    const bool reaches = finding.is_in_results() || widens_sums ? is_wider
                         : is_float                             ? is_wider
                                    : format.weight_bits > own.weight_bits && !is_wider;
    if (!reaches || names.empty()) continue;
    Overrides raised;
    for (const std::string& name : names) raised[name] = format;
    const std::string lines = overrides_text(raised, own);
    raised.insert(engine.recipe().layers.begin(), engine.recipe().layers.end());
    const char* others = names.size() > 1 ? ", with the layers that share its result" : "";
    const std::string action = is_wider ? "run it in " + word_for(format.activations) + others
                                        : fmt::format("give it {}-bit weights", format.weight_bits);
    remedies.push_back({action, lines, examination.gain_of(engine.build(raised)), is_float});
    // The layer's share says what removing all of its error would gain.
    if (remedies.back().gain_db >= decibels(1 - finding.layer.share) / 2) break;
  }
  std::erase_if(remedies, [](const Remedy& remedy) { return remedy.gain_db <= 0; });
  return remedies;
}

std::vector<Remedy> scheme_remedies(const Engine& engine, const MakeEngine& make_engine,
                                    const Examination& examination) {
  const Numbers& numbers = engine.numbers();
  const Recipe& own = engine.recipe();
  std::vector<Remedy> remedies;
  const auto attempt = [&](std::string action, std::string flag,
                           const std::function<void(Recipe&)>& change) {
    Recipe recipe = own;
    change(recipe);
    if (recipe == own) return;
    remedies.push_back({std::move(action), std::move(flag),
                        examination.gain_of(make_engine(recipe).build(recipe.layers))});
  };
  if (!is_integer(own.format.activations)) return remedies;
  attempt("use all methods", "no --plain, --ranges or switch in the recipe", [](Recipe& recipe) {
    recipe = {.scheme = recipe.scheme,
              .format = recipe.format,
              .holds_out = recipe.holds_out,
              .layers = recipe.layers};
  });
  if (own.scheme.weights == Granularity::PerTensor &&
      std::ranges::count(numbers.weights, Granularity::PerChannel)) {
    attempt("give each channel a weight scale", "--weights per-channel",
            [](Recipe& recipe) { recipe.scheme.weights = Granularity::PerChannel; });
  }
  attempt(fmt::format("use {}-bit weights", numbers.weight_bits),
          fmt::format("--weight-bits {}", numbers.weight_bits),
          [&](Recipe& recipe) { recipe.format.weight_bits = numbers.weight_bits; });
  if (numbers.offers(Precision::Int16))
    attempt("use 16-bit activations", "--activations int16",
            [](Recipe& recipe) { recipe.format.activations = Precision::Int16; });
  return remedies;
}

void add_repairs(Examination& examination, const Engine& plain) {
  constexpr double kRepairedDb = 6;
  const Graph graph = plain.build(plain.recipe().layers);
  Diagnosis& result = examination.result;
  result.plain_db = examination.sqnr_of(graph);
  if (examination.gain_of(graph) > -kWorthwhileDb) return;
  const Comparison comparison(graph, plain.exact(), examination.samples(), plain.machine());
  for (const Finding& finding : worst_of(findings_of(comparison))) {
    const auto now = std::ranges::find(result.layers, finding.layer.name, &LayerDiagnosis::name);
    const double effect_db = now == result.layers.end() ? decibels(0) : now->effect_db;
    if (finding.layer.share >= 0.05 && effect_db >= finding.layer.effect_db + kRepairedDb)
      result.repairs.push_back({finding.layer, effect_db});
  }
}

}  // namespace

Diagnosis diagnose(const Graph& model, const Recipe& recipe, const MakeEngine& make_engine,
                   const Samples& samples) {
  const Engine engine = make_engine(recipe);
  const Graph quantised = engine.build(recipe.layers);
  Examination examination(quantised, model, engine, samples);
  examination.result.notes = engine.notes();
  examination.rank(Comparison(quantised, engine.exact(), examination.samples(), engine.machine()),
                   [&](const Finding& finding) {
                     return raising_remedies(engine, quantised, finding, examination);
                   });
  examination.result.remedies = scheme_remedies(engine, make_engine, examination);
  if (recipe != recipe.plain() && is_integer(recipe.format.activations)) {
    add_repairs(examination, make_engine(recipe.plain()));
  }
  return std::move(examination).finish();
}

Diagnosis diagnose_other(Graph quantised, const Graph& model, const Graph& unfolded,
                         const Recipe& recipe, const MakeEngine& make_engine,
                         const Samples& samples) {
  const Engine engine = make_engine(recipe);
  quantised = with_signature_of(std::move(quantised), model);
  Graph integer = states_encodings(quantised) ? quantise_as_stated(quantised) : quantised;
  // QDQ spells out floats, which only a target's own arithmetic overrules.
  Examination examination(engine.machine().arithmetic == Arithmetic{} ? quantised : integer, model,
                          engine, samples);
  const Comparison comparison(std::move(integer), model, examination.samples(), engine.machine(),
                              unfolded);
  const double simulated = examination.sqnr_of(comparison.simulation({}, false, false));
  examination.rank(comparison, [&](const Finding& finding) {
    const bool spares_results = finding.is_in_results();
    const double sqnr = examination.sqnr_of(
        comparison.simulation(finding.layer.name, !spares_results, spares_results));
    return std::vector<Remedy>{
        {spares_results ? "keep its result in 16 bits or in float" : "keep its weights in float",
         "in the tool that made the file", sqnr - simulated, !spares_results}};
  });
  Diagnosis& result = examination.result;
  result.remedies.push_back({"quantise the float model anew", "tensorglass quantize",
                             examination.gain_of(engine.build(recipe.layers))});
  const Restored& restored = comparison.restored();
  if (restored.missing > 0) {
    result.notes.push_back(
        fmt::format("{} of its layers have weights that the float model does not; "
                    "the error of those weights is in no layer's figures",
                    restored.missing));
  }
  if (const double unrounded = examination.sqnr_of(restored.graph); unrounded < simulated + 3) {
    result.notes.push_back(fmt::format(
        "even without any rounding it is only within {:.1f} dB of the float model, so it was "
        "changed in other ways too, by training or by a correction of its biases; the layers' "
        "figures leave that out",
        unrounded));
  }
  return std::move(examination).finish();
}

}  // namespace tg::quant
