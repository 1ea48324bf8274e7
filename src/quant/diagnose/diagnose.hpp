#pragma once

#include "quant/engine.hpp"

// Which layers lose a quantised model's accuracy, why, and what helps.
namespace tg::quant {

enum class Cause : uint8_t {
  WeightOutliers,
  WeightPrecision,
  ActivationRange,
  SensitiveOperator,
  SharedScale,
  Bias,
  AccumulatorClipping,
};
std::vector<std::string> words_of(Cause);

/// Decibels are SQNRs against float.
struct LayerDiagnosis {
  std::string name;
  std::string op;
  std::string dtype;  ///< The type of its result.
  double own_db = 0;
  double accumulated_db = 0;
  double clipped = 0;  ///< The share of its results.
  /// What the outputs would have if this layer alone were quantised, and its share of all such
  /// noise.
  double effect_db = 0;
  double share = 0;
  Cause cause = Cause::SensitiveOperator;
  std::string evidence;
};

struct Remedy {
  std::string action;
  /// The flag, or the lines under a recipe's [layers].
  std::string how;
  /// At the worst output, when it was tried.
  double gain_db = 0;
  bool needs_floats = false;
};

struct Culprit {
  LayerDiagnosis layer;
  std::vector<Remedy> remedies;
};

/// A layer that plain rounding would have broken.
struct Repair {
  LayerDiagnosis plain;
  double effect_db = 0;
};

struct Diagnosis {
  /// For the outputs and the remedies, and for the layers.
  int64_t samples = 0;
  int64_t layer_samples = 0;
  std::vector<std::pair<std::string, double>> outputs_db;
  /// With min-max ranges and rounding to the nearest; only for our own quantisation.
  std::optional<double> plain_db;
  /// In the graph's order.
  std::vector<LayerDiagnosis> layers;
  /// By their effect. But while no layer has most of a poor result's noise, a layer that is broken
  /// in the model itself comes first, even if it does no harm now: one with a spike in its weights,
  /// or with most of the noise of plain rounding.
  std::vector<Culprit> culprits;
  std::vector<Repair> repairs;
  /// For the whole model.
  std::vector<Remedy> remedies;
  /// The result is poor, and no remedy in integers helps it much.
  bool needs_retraining = false;
  std::vector<std::string> notes;
};

/// Diagnoses what `recipe` makes of the float `model`, judged on `samples`.
Diagnosis diagnose(const Graph& model, const Recipe& recipe, const MakeEngine& make_engine,
                   const Samples& samples);

/// Diagnoses a graph that some tool made from the model, which was `unfolded` until it was
/// simplified. `recipe` is what we would do instead.
Diagnosis diagnose_other(Graph quantised, const Graph& model, const Graph& unfolded,
                         const Recipe& recipe, const MakeEngine& make_engine,
                         const Samples& samples);

}  // namespace tg::quant
