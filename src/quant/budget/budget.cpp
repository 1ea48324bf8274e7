#include "quant/budget/budget.hpp"

#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "base/text.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/taps.hpp"
#include "quant/calibrate/walk.hpp"

namespace tg::quant {
namespace {

/// By layer, its rung of the ladder.
using Rungs = std::vector<size_t>;
using NodeCost = CostModel::NodeCost;

constexpr size_t kCandidatesPerStep = 32;
constexpr int kMostRetreats = 6;
/// Among more steps than this, one more or less changes little.
constexpr size_t kMostStepsToRetreat = 256;
constexpr int kMostCappedSearches = 12;

/// The noise that is left, beside that of 8 bits.
double noise_of(Precision precision) {
  constexpr double kByPrecision[] = {1, 1, 0x1p-14, 0x1p-3, 0x1p-9, 0};
  return kByPrecision[static_cast<size_t>(precision)];
}

double noise_of_weights(const Format& format) {
  return format.rounds_weights() ? std::exp2(2 * (8 - format.weight_bits))
                                 : noise_of(format.activations);
}

/// The estimated cycles of a model, for any rungs.
class Prices {
 public:
  Prices(const Engine& engine, const std::vector<Format>& ladder,
         const std::map<std::string, size_t>& layers, const CostModel& model)
      : graph_(engine.exact()), uses_(graph_), call_overhead_(model.call_overhead) {
    for (const Node& node : graph_.nodes) layer_of_.push_back(layers.at(recipe_name(node)));
    for (const Format& format : ladder) {
      Overrides all = engine.recipe().layers;
      for (const auto& layer : layers) all.emplace(layer.first, format);
      add_rung(engine, engine.choices(all), model);
    }
    price_conversions(model);
  }

  double total(const Rungs& rungs) const {
    const auto entry = [&](int node) -> const Entry& {
      return by_rung_[rungs[layer_of_[node]]][node];
    };
    double cycles = 0;
    for (int node = 0; node < std::ssize(graph_.nodes); ++node) {
      const Entry& own = entry(node);
      cycles += own.cost.cycles;
      for (const ValueId id : graph_.nodes[node].outputs) {
        if (!is_quantisable(graph_.type(id))) continue;
        unsigned converted = 1U << static_cast<unsigned>(own.precision);
        bool changes_device = false;
        for (const int reader : uses_.readers[id]) {
          const Entry& other = entry(reader);
          changes_device |= other.cost.is_on_cpu != own.cost.is_on_cpu;
          const unsigned bit = 1U << static_cast<unsigned>(other.precision);
          if (std::exchange(converted, converted | bit) & bit) continue;
          const bool is_float = !is_integer(own.precision) || !is_integer(other.precision);
          cycles += static_cast<double>(graph_.type(id).elements()) *
                    (is_float ? per_float_ : per_integer_);
        }
        cycles += changes_device ? call_overhead_ / 2 : 0;
      }
    }
    return cycles;
  }

 private:
  struct Entry {
    NodeCost cost;
    Precision precision;
  };

  void add_rung(const Engine& engine, const Choices& choices, const CostModel& model) {
    const Draft draft = engine.sketch(choices);
    const std::vector<NodeCost> costs = model.of_nodes(draft.graph);
    std::vector<Entry>& entries = by_rung_.emplace_back();
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      const Node& node = graph_.nodes[index];
      const Format format = choices.format(index);
      const Treatment treatment = treatment_of(graph_, node);
      Entry& entry = entries.emplace_back(
          Entry{{}, treatment == Treatment::Keep ? Precision::Float32 : format.activations});
      if (draft.forms[index]) entry.cost = costs[*draft.forms[index]];
      if (treatment != Treatment::Weighted) continue;
      const int bits = format.rounds_weights()                    ? format.weight_bits
                       : format.activations == Precision::Float32 ? 32
                                                                  : 16;
      entry.cost.cycles += model.per_weight_byte *
                           static_cast<double>(graph_.type(node.inputs[1]).elements()) * bits / 8;
    }
  }

  void price_conversions(const CostModel& model) {
    const Shape shape{1, 32, 32, 32};
    Graph graph;
    const ValueId x = graph.add_input("x", {DType::I8, shape, Quantisation::per_tensor(1, 0)});
    for (const TensorType& type : {TensorType{DType::I16, shape, Quantisation::per_tensor(0.5F, 0)},
                                   TensorType{DType::F32, shape}}) {
      graph.outputs.push_back(graph.add_node(ops::Convert{}, {x}, "y"));
      graph.values.back().type = type;
    }
    const std::vector<NodeCost> costs = model.of_nodes(graph);
    per_integer_ = costs[0].cycles / static_cast<double>(element_count(shape));
    per_float_ = costs[1].cycles / static_cast<double>(element_count(shape));
  }

  const Graph& graph_;
  Uses uses_;
  double call_overhead_;
  std::vector<size_t> layer_of_;             ///< By node.
  std::vector<std::vector<Entry>> by_rung_;  ///< Then by node.
  double per_integer_ = 0;
  double per_float_ = 0;
};

/// One measured error, which lasts until all of its layers are raised.
struct Source {
  std::vector<size_t> layers;
  double effect;
  bool is_in_weights;
};

/// Raises a source's layers to a rung.
struct Step {
  const Source* source;
  size_t rung;
};

class Search {
 public:
  Search(const Engine& engine, const Graph& first, std::vector<Format> ladder,
         const CostModel& costs, const Goal& goal)
      : engine_(engine),
        first_(first),
        goal_(goal),
        ladder_(std::move(ladder)),
        layers_(number_layers(engine.exact())),
        prices_(engine, ladder_, layers_, costs),
        ceilings_(layers_.size(), ladder_.size() - 1) {
    if (!can_walk(first)) {
      // The errors of the layers cannot be told apart, so they rise together.
      std::vector<std::string> all;
      for (const auto& layer : layers_) all.push_back(layer.first);
      add_source(all, 1, false);
      return;
    }
    const Comparison comparison(first, engine.exact(), engine.samples(), engine.machine());
    const Uses uses(first);
    for (const NodeError& error : comparison.errors()) {
      add_source({printable(error.layer)}, error.effect_of_constants, true);
      // Only 8-bit activations have the target's narrow sums.
      add_source({printable(error.layer)}, error.effect_of_arithmetic, false);
      add_source(layers_around(first, uses, error), error.effect_of_rounding, false);
    }
  }

  Raised run() {
    std::vector<Step> steps = search();
    // If the model does not fit as it is, the compiler says why.
    const bool is_capped = goal_.fits && !goal_.fits(best_.graph) && goal_.fits(first_);
    for (int round = 1; is_capped; ++round) {
      const size_t fitting = count_fitting(steps);
      if (fitting == steps.size() || round == kMostCappedSearches) {
        attempt(rungs_after(std::span(steps).first(fitting)), true);
        break;
      }
      strike_out(rungs_after(std::span(steps).first(fitting)), steps[fitting]);
      steps = search();
      if (goal_.fits(best_.graph)) break;
    }
    best_.is_capped = is_capped;
    best_.cycles_before = prices_.total(Rungs(layers_.size()));
    return std::move(best_);
  }

 private:
  /// Leaves its result in best_, and gives the steps that lead there.
  std::vector<Step> search() {
    std::vector<Step> steps = order_steps();
    // None of the steps fails, and beyond all of them lies the ceiling of every layer.
    size_t failing = 0;
    size_t passing = steps.size() + 1;
    while (passing - failing > 1) {
      // Few steps are usually enough, and are the least to build.
      const size_t middle = std::min(std::midpoint(failing, passing), 4 * failing + 4);
      (attempt(rungs_after(std::span(steps).first(middle))) ? passing : failing) = middle;
    }
    if (passing > steps.size()) {
      attempt(ceilings_, true);
    } else {
      steps.resize(passing);
      retreat(steps);
    }
    return steps;
  }

  /// How many of the first steps fit, by bisection.
  size_t count_fitting(std::span<const Step> steps) const {
    size_t fitting = 0;
    for (size_t too_many = steps.size() + 1; too_many - fitting > 1;) {
      const size_t middle = std::midpoint(fitting, too_many);
      const Overrides layers = overrides_of(rungs_after(steps.first(middle)));
      (goal_.fits(engine_.sketch(engine_.choices(layers)).finish()) ? fitting : too_many) = middle;
    }
    return fitting;
  }

  /// The layers that the step would lift from `rungs` stay below its rung from now on.
  void strike_out(const Rungs& rungs, const Step& step) {
    const auto lifted = std::ranges::count_if(
        step.source->layers, [&](size_t layer) { return rungs[layer] < step.rung; });
    step_ceilings_[step.source] = step.rung - 1;
    // Of several layers, any one may be to blame, so the others stay free for other steps.
    for (const size_t layer : step.source->layers) {
      if (lifted == 1 && rungs[layer] < step.rung) ceilings_[layer] = step.rung - 1;
    }
  }

  size_t ceiling_of(const Source& source) const {
    const auto own = step_ceilings_.find(&source);
    size_t ceiling = own == step_ceilings_.end() ? ladder_.size() - 1 : own->second;
    for (const size_t layer : source.layers) ceiling = std::min(ceiling, ceilings_[layer]);
    return ceiling;
  }

  static std::map<std::string, size_t> number_layers(const Graph& graph) {
    std::map<std::string, size_t> layers;
    for (const Node& node : graph.nodes) layers.emplace(recipe_name(node), layers.size());
    return layers;
  }

  void add_source(const std::vector<std::string>& names, double effect, bool is_in_weights) {
    Source source{{}, effect, is_in_weights};
    for (const std::string& name : names) {
      // What the user's recipe says of a layer stands.
      if (layers_.contains(name) && !engine_.recipe().layers.contains(name))
        source.layers.push_back(layers_.at(name));
    }
    if (effect > 0 && !source.layers.empty()) sources_.push_back(std::move(source));
  }

  double noise(const Source& source, const Rungs& rungs) const {
    const auto left = [&](size_t rung) {
      return source.is_in_weights ? noise_of_weights(ladder_[rung])
                                  : noise_of(ladder_[rung].activations);
    };
    double most = 0;
    for (const size_t layer : source.layers) most = std::max(most, left(rungs[layer]));
    return left(0) > 0 ? source.effect * most / left(0) : 0;
  }

  double noise(const Rungs& rungs) const {
    double sum = 0;
    for (const Source& source : sources_) sum += noise(source, rungs);
    return sum;
  }

  static bool lifts(const Rungs& rungs, const Step& step) {
    return std::ranges::any_of(step.source->layers,
                               [&](size_t layer) { return rungs[layer] < step.rung; });
  }

  static Rungs after(Rungs rungs, const Step& step) {
    for (const size_t layer : step.source->layers) rungs[layer] = std::max(rungs[layer], step.rung);
    return rungs;
  }

  Rungs rungs_after(std::span<const Step> steps) const {
    return std::accumulate(steps.begin(), steps.end(), Rungs(layers_.size()), after);
  }

  std::vector<Step> order_steps() const {
    std::vector<Step> steps;
    Rungs rungs(layers_.size());
    std::vector<const Source*> loudest;
    for (const Source& source : sources_) loudest.push_back(&source);
    for (;;) {
      std::ranges::stable_sort(loudest, std::greater<>(),
                               [&](const Source* source) { return noise(*source, rungs); });
      const double now = noise(rungs);
      const double price = prices_.total(rungs);
      std::vector<std::pair<double, Step>> worths;
      size_t candidates = 0;
      for (const Source* source : loudest) {
        const size_t known = worths.size();
        for (size_t rung = 1, ceiling = ceiling_of(*source); rung <= ceiling; ++rung) {
          if (!lifts(rungs, {source, rung})) continue;
          const Rungs next = after(rungs, {source, rung});
          // Even a step that is free is one more layer that differs.
          const double worth =
              (now - noise(next)) / (std::max(prices_.total(next) - price, 0.0) + 1e-3 * price + 1);
          if (worth > 0) worths.emplace_back(worth, Step{source, rung});
        }
        if (worths.size() > known && ++candidates == kCandidatesPerStep) break;
      }
      if (worths.empty()) return steps;
      std::ranges::stable_sort(worths, std::greater<>(), &std::pair<double, Step>::first);
      // Late steps matter little, and are taken several at a time to keep large graphs quick.
      worths.resize(std::min(worths.size(), 1 + steps.size() / kCandidatesPerStep));
      for (const auto& [worth, step] : worths) {
        if (lifts(rungs, step)) rungs = after(rungs, steps.emplace_back(step));
      }
    }
  }

  /// Undoes promotions, the costliest first, where the effects say that the rest may be enough.
  void retreat(std::vector<Step>& steps) {
    for (int tries = 0; tries < kMostRetreats && steps.size() <= kMostStepsToRetreat; ++tries) {
      std::optional<size_t> dearest;
      double least_price = best_.cycles_after;
      for (size_t i = 0; i < steps.size(); ++i) {
        std::vector<Step> others = steps;
        others.erase(others.begin() + static_cast<ptrdiff_t>(i));
        const Rungs rungs = rungs_after(others);
        const double price = prices_.total(rungs);
        if (!others.empty() && price < least_price && noise(rungs) < least_failing_noise_)
          dearest = i, least_price = price;
      }
      if (!dearest) return;
      std::vector<Step> others = steps;
      others.erase(others.begin() + static_cast<ptrdiff_t>(*dearest));
      if (attempt(rungs_after(others))) steps = std::move(others);
    }
  }

  Overrides overrides_of(const Rungs& rungs) const {
    Overrides overrides = engine_.recipe().layers;
    for (const auto& [name, layer] : layers_) {
      if (rungs[layer] > 0) overrides.emplace(name, ladder_[rungs[layer]]);
    }
    return overrides;
  }

  bool attempt(const Rungs& rungs, bool is_last = false) {
    Raised raised{overrides_of(rungs)};
    raised.graph = engine_.build(raised.layers);
    raised.cycles_after = prices_.total(rungs);
    const bool passes = raised.passes = goal_.passes(raised.graph);
    if (!passes) least_failing_noise_ = std::min(least_failing_noise_, noise(rungs));
    if (passes || is_last) best_ = std::move(raised);
    return passes;
  }

  const Engine& engine_;
  const Graph& first_;
  const Goal& goal_;
  std::vector<Format> ladder_;
  std::map<std::string, size_t> layers_;
  Prices prices_;
  /// The highest rungs that are not known to break a cap: by layer, and for the steps of a source.
  Rungs ceilings_;
  std::map<const Source*, size_t> step_ceilings_;
  std::vector<Source> sources_;
  double least_failing_noise_ = INFINITY;
  Raised best_;
};

bool hands_on(const Graph& graph, const Node& node) {
  return node.outputs.size() == 1 &&
         !is_float(graph.type(node.inputs[0]).dtype) ==
             !is_float(graph.type(node.outputs[0]).dtype) &&
         (node.as<ops::Convert>() || shares_encoding(node));
}

}  // namespace

std::vector<std::string> layers_around(const Graph& graph, const Uses& uses,
                                       const NodeError& error) {
  std::set<std::string> names;
  const Node& first = graph.nodes[error.node];
  // A Convert from floats leaves the layer before it as it is.
  if (!first.as<ops::Convert>()) names.insert(printable(error.layer));
  std::vector<ValueId> reached = first.outputs;
  for (size_t i = 0; i < reached.size(); ++i) {
    for (const int reader : uses.readers[reached[i]]) {
      const Node& node = graph.nodes[reader];
      if (!node.as<ops::Convert>()) names.insert(recipe_name(node));
      if (node.as<ops::WriteState>() && std::ranges::count(reached, node.inputs[0]) == 0)
        reached.push_back(node.inputs[0]);
      if ((hands_on(graph, node) || node.as<ops::ReadState>()) &&
          std::ranges::count(reached, node.outputs[0]) == 0)
        reached.push_back(node.outputs[0]);
    }
  }
  return {names.begin(), names.end()};
}

std::vector<Format> ladder_of(const Engine& engine) {
  const Format own = engine.recipe().format;
  const int bits = engine.numbers().weight_bits;
  std::vector<Format> ladder{own};
  if (own.rounds_weights() && own.weight_bits < bits)
    ladder.push_back({own.activations, bits, own.weight_only});
  // No cost model tells float16 from int16, so it serves only where there is no int16 above.
  for (const Precision precision : {Precision::Int16, Precision::Float16}) {
    if (precision <= own.activations || !engine.numbers().offers(precision)) continue;
    ladder.push_back({precision, bits});
    break;
  }
  if (own.activations != Precision::Float32 || own.weight_only)
    ladder.push_back({Precision::Float32, bits});
  return ladder;
}

std::vector<Format> ladder_with_own_weights(const Engine& engine) {
  const Format own = engine.recipe().format;
  if (!own.weight_only &&
      (!own.rounds_weights() || own.weight_bits >= engine.numbers().weight_bits))
    return ladder_of(engine);
  std::vector<Format> ladder{own};
  if (own.activations < Precision::Int16 && engine.numbers().offers(Precision::Int16))
    ladder.push_back({Precision::Int16, own.weight_bits});
  if (!own.weight_only) ladder.push_back({Precision::Float32, own.weight_bits, true});
  return ladder;
}

Raised raise_until(const Engine& engine, const Graph& first, std::vector<Format> ladder,
                   const CostModel& costs, const Goal& goal) {
  return Search(engine, first, std::move(ladder), costs, goal).run();
}

}  // namespace tg::quant
