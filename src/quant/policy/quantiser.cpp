#include "quant/policy/quantiser.hpp"

#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "passes/simplify.hpp"
#include "quant/branches.hpp"
#include "quant/budget/budget.hpp"
#include "quant/calibrate/playback.hpp"
#include "quant/diagnose/twin.hpp"
#include "quant/hybrid.hpp"
#include "quant/policy/compression.hpp"
#include "quant/policy/random_inputs.hpp"

namespace tg::quant {
namespace {

constexpr int64_t kHeldOutEvery = 4;
/// Of calibration samples, when nothing depends on the figure.
constexpr int64_t kMostSamplesToJudgeOn = 64;
constexpr double kNotableLossDb = 3;

/// Every fourth sample or sequence, or all the others.
Samples part_of(const Samples& samples, bool held_out) {
  if (samples.count() < kHeldOutEvery) {
    bad_input(
        "a budget is judged on samples apart from calibration: give --validate, or at least {} to "
        "--calib",
        kHeldOutEvery);
  }
  std::vector<int64_t> indices;
  const std::vector<int64_t> units = units_of(samples, kHeldOutEvery);
  for (int64_t i = 0; i < samples.count(); ++i) {
    if ((units[i] % kHeldOutEvery == kHeldOutEvery - 1) == held_out) indices.push_back(i);
  }
  return samples.subset(indices);
}

Samples random_samples(const Graph& graph) {
  std::vector<NamedArray> arrays;
  const std::vector<TensorSpec> ports = input_specs(graph);
  for (const Tensor& tensor : random_inputs(graph))
    arrays.push_back({ports[arrays.size()].name, tensor});
  return {std::move(arrays), ports};
}

Numbers numbers_for(const Consumer& consumer) {
  Numbers numbers = consumer.numbers;
  numbers.has_normalise &= !consumer.spells_out_normalisations;
  return numbers;
}

Judged as_built(Graph graph, const Engine& engine, const Referee& referee) {
  QuantisationSummary summary = referee.judge(graph);
  summary.recipe = engine.recipe();
  return {std::move(graph), std::move(summary)};
}

/// Nothing if the decisions do not suit the graph, or miss the referee's budget on it.
std::optional<Judged> as_decided(const Decisions& decisions, const Graph& graph,
                                 const Samples& samples, const Referee& referee, ThreadPool& pool) {
  std::optional<Graph> carried = carry(decisions.precedent, graph, samples.at(0), pool);
  if (!carried) return std::nullopt;
  QuantisationSummary summary = referee.judge(*carried);
  if (referee.shortfall(summary)) return std::nullopt;
  summary.recipe = decisions.summary.recipe;
  summary.raising = decisions.summary.raising;
  summary.curve = decisions.summary.curve;
  return Judged{std::move(*carried), std::move(summary)};
}

Judged as_raised(Raised raised, const Engine& engine, const Referee& referee) {
  QuantisationSummary summary = referee.judge(raised.graph);
  summary.recipe = engine.recipe();
  summary.recipe.layers = raised.layers;
  for (const auto& given : engine.recipe().layers) raised.layers.erase(given.first);
  summary.raising = {std::move(raised.layers), raised.cycles_before, raised.cycles_after};
  return {std::move(raised.graph), std::move(summary)};
}

/// `first`, which is the engine's build, with layers raised if it misses the referee's budget.
Judged within_budget(const Engine& engine, Graph first, const Referee& referee,
                     const Consumer& consumer) {
  Judged judged = as_built(std::move(first), engine, referee);
  if (!referee.shortfall(judged.second)) return judged;
  const auto passes = [&](const Graph& other) { return !referee.shortfall(referee.judge(other)); };
  Raised raised = raise_until(engine, judged.first, ladder_of(engine),
                              consumer.costs(engine.exact()), {passes, consumer.fits});
  const bool is_capped = raised.is_capped;
  judged = as_raised(std::move(raised), engine, referee);
  if (const auto missed = referee.shortfall(judged.second)) {
    fault(
        "the budget cannot be met: with {}, {}",
        is_capped
            ? "the layers raised that keep it within --sram, --flash and the target's other limits"
            : "every layer raised that the recipe leaves free",
        *missed);
  }
  return judged;
}

std::string rescue_note(const QuantisationSummary::Raising& raising, const Format& before) {
  constexpr size_t kMostNames = 3;
  std::vector<std::string> names;
  for (const auto& [name, format] : raising.layers) {
    if (names.size() < kMostNames)
      names.push_back(fmt::format("{} in {}", quote(name), describe_raised(format, before)));
  }
  if (raising.layers.size() > kMostNames)
    names.push_back(fmt::format("and {} more", raising.layers.size() - kMostNames));
  return fmt::format(
      "an output collapsed to {:.1f} dB, so some layers run in finer arithmetic, for {:+.0f}% "
      "cycles (estimated): {}",
      raising.collapsed_db.value_or(0), 100 * (raising.cycles_after / raising.cycles_before - 1),
      join(names, ", "));
}

/// Quantises the branches by `recipe`, which may also name layers outside them.
std::vector<std::string> quantise_branches_by(const Recipe& recipe, Graph& graph,
                                              const Samples& samples, const Consumer& consumer,
                                              const Machine& machine) {
  return quantise_branches(graph, samples, machine, [&](Graph branch, const Samples& own) {
    Recipe its = recipe;
    its.layers = own_layers(branch, recipe.layers);
    return Engine(std::move(branch), own, its, consumer.numbers, consumer.dialect, machine)
        .build(its.layers);
  });
}

/// Adds the branches to what has been quantised around them. If that misses the budget, all their
/// layers are raised together, at last to the floats with which it was met.
std::vector<std::string> add_branches(Judged& judged, const Overrides& given,
                                      const Samples& samples, const Referee& referee,
                                      const Consumer& consumer, const Machine& machine) {
  const Recipe& around = judged.second.recipe;
  for (const Precision precision :
       {around.format.activations, Precision::Int16, Precision::Float32}) {
    if (precision < around.format.activations ||
        (precision == Precision::Int16 && !consumer.numbers.offers(precision)))
      continue;
    Recipe recipe = around;
    recipe.layers.insert(given.begin(), given.end());
    const bool is_raised = precision != around.format.activations;
    for (const std::string& layer :
         is_raised ? branch_layers(judged.first) : std::vector<std::string>())
      recipe.layers.try_emplace(layer, Format{precision});
    Graph graph = judged.first;
    std::vector<std::string> notes =
        quantise_branches_by(recipe, graph, samples, consumer, machine);
    QuantisationSummary summary = referee.judge(graph);
    if (referee.shortfall(summary)) continue;
    if (is_raised)
      notes.push_back(
          fmt::format("to meet the budget, the branches of If are {}", word_for(precision)));
    summary.recipe = std::move(recipe);
    summary.raising = judged.second.raising;
    judged = {std::move(graph), std::move(summary)};
    return notes;
  }
  fault("the budget cannot be met with the formats that the recipe gives the branches of If");
}

}  // namespace

Quantiser::Quantiser(const Graph& model, const SampleSets& samples, const Policy& policy,
                     Consumer consumer, Machine machine)
    : model_(model),
      data_(samples),
      recipe_(policy.recipe),
      chosen_(policy.chosen),
      budget_(policy.budget),
      compresses_(policy.compresses),
      consumer_(std::move(consumer)),
      machine_(std::move(machine)) {
  if (budget_.is_set() && !samples.calibration) bad_input("a budget needs samples: give --calib");
  if (recipe_.compression && !samples.calibration)
    bad_input("a recipe's [compression] needs samples: give --calib");
  if (compresses_) recipe_.compression.reset();
  recipe_.holds_out |= budget_.is_set() && !samples.validation;
}

void Quantiser::keep_in_float(const std::vector<std::string>& layers) {
  for (const std::string& layer : layers)
    recipe_.layers.try_emplace(layer, Format{Precision::Float32});
}

bool Quantiser::has_float_branches(const Graph& graph) const {
  return takes_branches() && any_branch(graph, has_float_compute);
}

Samples Quantiser::calibrating_samples() const {
  return recipe_.holds_out ? part_of(*data_.calibration, false) : *data_.calibration;
}

Engine Quantiser::make_engine(const Graph& graph, Recipe recipe, const Samples& samples) const {
  for (const std::string& layer : branch_layers(graph)) recipe.layers.erase(layer);
  Engine engine(graph, samples, recipe, numbers_for(consumer_), consumer_.dialect, machine_);
  if (!recipe.compression) return engine;
  return Compressor(engine, consumer_.costs(engine.exact())).engine_for(*recipe.compression);
}

Samples Quantiser::judging_samples() const {
  if (data_.validation) return *data_.validation;
  if (recipe_.holds_out) return part_of(*data_.calibration, true);
  if (budget_.has_labels) return *data_.calibration;
  // The steps between the chosen ones would have to be run anyway.
  return spread(*data_.calibration,
                data_.calibration->are_steps() ? Playback::kLeastLead : kMostSamplesToJudgeOn);
}

std::string Quantiser::judging_samples_name() const {
  return data_.validation    ? "validation samples"
         : recipe_.holds_out ? "samples kept out of calibration"
                             : "calibration samples, which flatter it";
}

Referee Quantiser::make_referee() const {
  Samples samples = data_.calibration || data_.validation ? judging_samples()
                    : data_.input                         ? spread(*data_.input, 1)
                                                          : random_samples(model_);
  return {model_, std::move(samples), budget_, machine_, consumer_.as_written};
}

std::string Quantiser::judged_on(const Referee& referee) const {
  if (data_.calibration || data_.validation)
    return fmt::format("{} {}", referee.samples(), judging_samples_name());
  return data_.input ? "the first sample" : "a random input";
}

std::pair<std::shared_ptr<const Engine>, Judged> Quantiser::quantise_anew(const Graph& graph,
                                                                          const Referee& referee) {
  keep_block_weights(graph);
  const auto add_notes = [&](const Engine& engine) {
    std::ranges::copy(engine.notes(), std::back_inserter(notes));
  };
  const Samples calibration = calibrating_samples();
  if (chosen_.methods) {
    Build build(make_engine(graph, recipe_, calibration));
    add_notes(*build.engine);
    return {build.engine, within_budget(*build.engine, std::move(build.graph), referee, consumer_)};
  }
  const Jury jury(
      model_, calibration,
      data_.validation || recipe_.holds_out ? std::optional(judging_samples()) : std::nullopt,
      consumer_.as_written, machine_);
  ChosenMethods chosen = choose_methods(
      recipe_,
      [&](const Recipe& recipe, const Samples& given) { return make_engine(graph, recipe, given); },
      calibration, jury);
  Build& best = chosen.best;
  const Engine& engine = *best.engine;
  add_notes(engine);
  if (chosen.note) notes.push_back(*chosen.note);
  std::optional<Raised> raised;
  if (!budget_.is_set()) raised = rescue(chosen, jury, consumer_.costs, consumer_.fits);
  if (!raised)
    return {best.engine, within_budget(engine, std::move(best.graph), referee, consumer_)};
  Judged judged = as_raised(std::move(*raised), engine, referee);
  QuantisationSummary::Raising& raising = judged.second.raising.value();
  raising.collapsed_db = chosen.typical.scores.least();
  notes.push_back(rescue_note(raising, recipe_.format));
  return {best.engine, std::move(judged)};
}

std::shared_ptr<const Engine> Quantiser::compress(Judged& judged,
                                                  std::shared_ptr<const Engine> engine,
                                                  const Referee& referee) {
  const Compressor compressor(*engine, consumer_.costs(engine->exact()));
  if (!compressor.has_work()) {
    notes.emplace_back(
        "no weights are compressed: that needs a model without state, with layers whose weights "
        "are their own");
    return engine;
  }
  CompressionSearch search(judged, compressor, referee, consumer_);
  if (budget_.is_set()) {
    search.spend({model_, judged.first, {judging_samples(), *data_.calibration}, machine_},
                 budget_.min_sqnr_db);
  } else {
    search.fit();
  }
  judged = std::move(search).finish();
  if (const auto& compression = judged.second.recipe.compression)
    return std::make_shared<const Engine>(compressor.engine_for(*compression));
  notes.emplace_back(budget_.is_set()
                         ? "no weights are compressed, as the budget leaves no accuracy to spend"
                         : "no weights are compressed, as the model fits without");
  return engine;
}

QuantisationSummary Quantiser::quantise(Graph& graph, std::optional<Decisions>& decisions) {
  // Before any long step, so that bad samples and labels are refused soon.
  require_finite(graph, *data_.calibration);
  if (data_.validation) require_finite(graph, *data_.validation);
  const Referee referee = make_referee();
  std::optional<Judged> judged;
  if (decisions) judged = as_decided(*decisions, graph, *data_.calibration, referee, machine_.pool);
  if (!judged) {
    std::shared_ptr<const Engine> engine;
    std::tie(engine, judged) = quantise_anew(graph, referee);
    if (compresses_) engine = compress(*judged, engine, referee);
    if (decisions) {
      notes.emplace_back(
          "at this shape the model has other layers than at the one that was calibrated, or misses "
          "its budget, so it is quantised apart and shares fewer weights");
    } else {
      decisions = {engine->precedent(judged->second.recipe.layers, judged->first), judged->second};
    }
  }
  if (has_float_branches(judged->first)) {
    const std::vector<std::string> more =
        add_branches(*judged, recipe_.layers, calibrating_samples(), referee, consumer_, machine_);
    notes.insert(notes.end(), more.begin(), more.end());
  }
  auto& [result, summary] = *judged;
  summary.judged_on = judged_on(referee);
  if (machine_.arithmetic.can_saturate()) {
    const Machine wide{machine_.pool, {machine_.arithmetic.rounding}, machine_.progress};
    const double loss =
        worst_decibels(compare(model_, result, judging_samples(), wide)) - worst_of(summary);
    if (loss >= kNotableLossDb) {
      notes.push_back(
          fmt::format("sums still saturate on {}, which costs {:.1f} dB; `tensorglass diagnose` "
                      "names the layers",
                      printable(consumer_.name), loss));
    }
  }
  graph = std::move(result);
  return std::move(summary);
}

QuantisationSummary Quantiser::round_weights(Graph& graph) const {
  const Engine engine(graph, random_samples(graph), recipe_.plain(), numbers_for(consumer_),
                      consumer_.dialect, machine_);
  const Referee referee = make_referee();
  auto [result, summary] = as_built(engine.build(recipe_.layers), engine, referee);
  summary.judged_on = judged_on(referee);
  graph = std::move(result);
  return std::move(summary);
}

void Quantiser::keep_block_weights(const Graph& graph) {
  if (chosen_.weight_bits || chosen_.granularity || !is_integer(recipe_.format.activations) ||
      std::ranges::count(consumer_.numbers.weights, Granularity::PerGroup) == 0)
    return;
  const std::optional<BlockWeights> blocks = find_block_weights(graph);
  if (!blocks) return;
  for (const Node* node : blocks->others)
    recipe_.layers.try_emplace(recipe_name(*node), recipe_.format);
  recipe_.format.weight_bits = std::min(recipe_.format.weight_bits, 4);
  recipe_.scheme.weights = Granularity::PerGroup;
  recipe_.scheme.group_size = blocks->block_size;
  notes.emplace_back(
      "the model's weights have 4 bits, and keep them; --weight-bits 8 is more accurate, and twice "
      "the size");
}

void Quantiser::quantise_blindly(Graph& graph) {
  Recipe recipe = recipe_.plain();
  for (const std::string& layer : branch_layers(graph)) recipe.layers.erase(layer);
  const Samples samples = random_samples(graph);
  graph = Engine(graph, samples, recipe, numbers_for(consumer_), consumer_.dialect, machine_)
              .build(recipe.layers);
  if (takes_branches()) quantise_branches_by(recipe_.plain(), graph, samples, consumer_, machine_);
}

std::optional<std::string> Quantiser::departure(const Graph& graph) const {
  Numbers wanted = consumer_.numbers;
  if (chosen_.activations) wanted.activations = {recipe_.format.activations};
  if (chosen_.granularity) wanted.weights = {recipe_.scheme.weights};
  if (chosen_.scales) wanted.scales = {recipe_.scheme.scales};
  wanted.weight_bits = recipe_.format.weight_bits;
  return departure_from(wanted, graph, consumer_.has_stock_kernels);
}

std::optional<QuantisationSummary> Quantiser::convert(Graph& graph) {
  std::optional<std::string> reason = departure(graph);
  const bool is_compressed = (compresses_ || recipe_.compression) && has_integer_layers(graph);
  const bool keeps_scheme = !reason;
  if (keeps_scheme && is_compressed) reason = "its weights are to be compressed";
  if (!reason) return std::nullopt;
  const bool has_samples = data_.calibration.has_value();
  if (!has_samples && !recipe_.layers.empty())
    bad_input("{}, so it must be converted; for a recipe's [layers] that needs --calib", *reason);
  const Graph twin = with_signature_of(float_twin(graph), graph);
  // The model's own ranges may come from training, and keep it exact where only the sign changes.
  const Ranges stated = stated_ranges(graph);
  Graph result = keeps_scheme
                     ? graph
                     : draft(twin, {stated, stated},
                             {recipe_.scheme, std::vector(twin.nodes.size(), recipe_.format)})
                           .finish();
  const Referee referee = make_referee();
  QuantisationSummary summary = referee.judge(result);
  summary.recipe = recipe_;
  if (has_samples) {
    Graph simple = twin;
    passes::simplify(simple);
    const auto engine =
        std::make_shared<const Engine>(make_engine(simple, recipe_, calibrating_samples()));
    // Even floats may be further from the model than its own ranges are.
    const bool will_do =
        !referee.shortfall(summary) && recipe_.layers.empty() && !recipe_.compression;
    Graph built = engine->build(engine->recipe().layers);
    Judged other = will_do ? as_built(std::move(built), *engine, referee)
                           : within_budget(*engine, std::move(built), referee, consumer_);
    Judged judged{std::move(result), std::move(summary)};
    if (!will_do ||
        (worst_of(other.second) > worst_of(judged.second) && !referee.shortfall(other.second)))
      judged = std::move(other);
    if (compresses_ && compress(judged, engine, referee) == engine && keeps_scheme)
      return std::nullopt;
    std::tie(result, summary) = std::move(judged);
  }
  summary.judged_on = judged_on(referee);
  summary.converted_because = reason;
  graph = std::move(result);
  return summary;
}

void Quantiser::keep() const {
  if (!recipe_.layers.empty()) {
    bad_input(
        "it is already quantised and keeps its scales, so a recipe's [layers] cannot apply; give "
        "the float model");
  }
}

QuantisationSummary Quantiser::judge(const Graph& graph, cpu::Executor* executor,
                                     const std::optional<QuantisationSummary>& done) const {
  const Referee referee = make_referee();
  QuantisationSummary found = executor ? referee.judge(*executor) : referee.judge(graph);
  if (const auto missed = referee.shortfall(found))
    fault("the budget is not met on {}: {}", printable(consumer_.name), *missed);
  QuantisationSummary summary = done.value_or(QuantisationSummary{.keeps_numbers = true});
  summary.outputs_db = std::move(found.outputs_db);
  summary.timesteps_db = std::move(found.timesteps_db);
  summary.score = std::move(found.score);
  summary.judged_on = judged_on(referee);
  return summary;
}

MakeEngine Quantiser::engines_to_diagnose(const Graph& model) const {
  require_finite(model, *data_.calibration);
  if (data_.validation) require_finite(model, *data_.validation);
  return [this, &model](const Recipe& recipe) {
    return make_engine(model, recipe, calibrating_samples());
  };
}

Diagnosis Quantiser::diagnose(const Graph& model) const {
  return quant::diagnose(model, recipe_, engines_to_diagnose(model), judging_samples());
}

Diagnosis Quantiser::diagnose_other(Graph other, const Graph& model, const Graph& unfolded) const {
  return quant::diagnose_other(std::move(other), model, unfolded, recipe_,
                               engines_to_diagnose(model), judging_samples());
}

}  // namespace tg::quant
