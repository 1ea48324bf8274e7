#pragma once

#include "quant/compress/coarsening.hpp"
#include "quant/float_form.hpp"
#include "quant/methods/safeguards.hpp"
#include "quant/precedent.hpp"

namespace tg::quant {

/// Quantises one float graph on one set of samples, as often as it is asked. All that does not
/// depend on the recipe's layers is done once, so a search over those gives what its recipe
/// repeats.
class Engine {
 public:
  /// `machine` must outlive it.
  Engine(Graph graph, Samples calibration, const Recipe& recipe, const Numbers& numbers,
         Dialect dialect, const Machine& machine);

  /// The engine of a recipe that differs only in its ranges and its tuning. It saves observing and
  /// equalising again.
  Engine with_methods(const Recipe& recipe) const;

  /// The engine that also compresses weights as `compression` says, which has given `layers`.
  Engine compressing(const Compression& compression, Coarsenings layers) const;

  /// The float graph that is rounded: it gives the model's results, but its channels are equalised.
  const Graph& exact() const { return exact_; }
  const Recipe& recipe() const { return recipe_; }
  const Numbers& numbers() const { return numbers_; }
  const Machine& machine() const { return machine_; }
  const Samples& samples() const { return samples_; }
  const Calibration& calibration() const { return calibration_; }
  /// For the user.
  std::vector<std::string> notes() const;

  /// A name that is no layer's is bad input.
  Choices choices(const Overrides& layers) const;
  /// With weights rounded to the nearest.
  Draft sketch(const Choices& choices) const { return draft(exact_, calibration_, choices); }
  Graph build(const Overrides& layers) const;
  /// For `result`, which build() gave for `layers`.
  Precedent precedent(const Overrides& layers, Graph result) const;

 private:
  void choose_calibration();

  Compounds compounds_;
  Graph form_;
  Graph exact_;
  Samples samples_;
  Recipe recipe_;
  Numbers numbers_;
  const Machine& machine_;
  Safeguards safeguards_;
  std::optional<std::string> doubt_;
  Statistics statistics_;
  Calibration calibration_;
  Coarsenings coarsenings_;
};

/// Makes an engine for one float model.
using MakeEngine = std::function<Engine(const Recipe&)>;

/// How recipes name the layer of a node.
std::string recipe_name(const Node& node);

}  // namespace tg::quant
