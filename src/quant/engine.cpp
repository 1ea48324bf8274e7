#include "quant/engine.hpp"

#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "graph/ops/softmax.hpp"
#include "quant/accumulator.hpp"
#include "quant/calibrate/ranges.hpp"
#include "quant/methods/equalise.hpp"
#include "quant/methods/tables.hpp"
#include "quant/methods/tune.hpp"

namespace tg::quant {

std::string recipe_name(const Node& node) { return printable(node.layer()); }

Engine::Engine(Graph graph, Samples calibration, const Recipe& recipe, const Numbers& numbers,
               Dialect dialect, const Machine& machine)
    : compounds_{numbers.has_layer_norm || dialect == Dialect::Qdq,
                 numbers.has_normalise && is_integer(recipe.format.activations),
                 lstm_form_for(recipe.format.activations)},
      exact_(std::move(graph)),
      samples_(std::move(calibration)),
      recipe_(recipe),
      numbers_(numbers),
      machine_(machine),
      safeguards_(numbers, recipe.format.activations) {
  const bool rounds_to_integers = is_integer(recipe.format.activations);
  to_float_form(exact_, compounds_);
  form_ = exact_;
  require_finite(exact_, samples_);
  Statistics statistics = observe(exact_, samples_, machine);
  doubt_ = doubt_preprocessing(exact_, statistics);
  for (const Node& node : exact_.nodes) {
    if (rounds_to_integers && dialect == Dialect::Qdq && node.as<ops::Softmax>())
      safeguards_.raise(node, Precision::Float32);
  }
  if (rounds_to_integers && machine.has_stock_kernels) safeguards_.keep_to_stock_kernels(exact_);
  if (recipe.safeguards) {
    safeguards_.guard_indices(exact_);
    safeguards_.guard_angles(exact_, statistics);
    safeguards_.guard_normalisations(exact_, statistics, dialect);
    safeguards_.guard_extremes(exact_, statistics);
  }
  if (recipe.equalise && rounds_to_integers) {
    if (recipe.safeguards) safeguards_.add_rescaling(exact_, statistics);
    equalise(exact_, statistics, choices({}), machine.pool);
  }
  if (recipe.safeguards) safeguards_.guard_joins(exact_, statistics);
  statistics_ = std::move(statistics);
  choose_calibration();
  // An ONNX runtime computes functions in floats.
  if (recipe.safeguards && rounds_to_integers && dialect == Dialect::Integer) {
    safeguards_.guard_tables(exact_, find_beyond_tables(exact_, calibration_.wide,
                                                        recipe.scheme.scales, samples_, machine));
  }
}

void Engine::choose_calibration() {
  calibration_ =
      choose_ranges(exact_, statistics_, choices({}), recipe_.ranges, samples_, machine_);
  widen_for_products(calibration_.narrow, exact_, choices({}), samples_, machine_);
}

Engine Engine::with_methods(const Recipe& recipe) const {
  TG_ASSERT(recipe.equalise == recipe_.equalise);
  Engine other = *this;
  other.recipe_ = recipe;
  if (recipe.ranges != recipe_.ranges) other.choose_calibration();
  return other;
}

Engine Engine::compressing(const Compression& compression, Coarsenings layers) const {
  Engine other = *this;
  other.recipe_.compression = compression;
  other.recipe_.compensate_rounding = other.recipe_.correct_bias = true;
  other.coarsenings_ = std::move(layers);
  return other;
}

std::vector<std::string> Engine::notes() const {
  std::vector<std::string> all = safeguards_.notes;
  if (doubt_) all.insert(all.begin(), *doubt_);
  return all;
}

Choices Engine::choices(const Overrides& layers) const {
  std::set<std::string> mains;
  for (const Node& node : exact_.nodes) mains.insert(recipe_name(node));
  std::set<std::string> used;
  Choices result{recipe_.scheme, {}, safeguards_.has_float_sums(), recipe_.compression.has_value()};
  for (const Node& node : exact_.nodes) {
    auto own = layers.find(recipe_name(node));
    // A layer that was folded into another goes with that one.
    for (size_t i = 1; own == layers.end() && i < node.sources.size(); ++i) {
      if (!mains.contains(printable(node.sources[i])))
        own = layers.find(printable(node.sources[i]));
    }
    for (const std::string& source : node.sources) used.insert(printable(source));
    Format format = own == layers.end() ? recipe_.format : own->second;
    format.activations = safeguards_.at_least(node, format.activations);
    result.formats.push_back(format);
  }
  for (const auto& [name, format] : layers) {
    if (used.contains(name)) continue;
    bad_input(
        "the recipe names the layer {}, which the model does not have (`tensorglass inspect` lists "
        "them){}",
        quote(name), suggestion(name, std::vector(mains.begin(), mains.end())));
  }
  return result;
}

Graph Engine::build(const Overrides& layers) const {
  const Choices chosen = choices(layers);
  Draft result = sketch(chosen);
  tune(result, exact_, chosen, recipe_, coarsenings_, samples_, machine_);
  return std::move(result).finish();
}

Precedent Engine::precedent(const Overrides& layers, Graph result) const {
  return {compounds_, form_, exact_, calibration_, choices(layers), std::move(result)};
}

}  // namespace tg::quant
