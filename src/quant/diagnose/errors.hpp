#pragma once

#include "quant/calibrate/runner.hpp"
#include "quant/diagnose/restore.hpp"

namespace tg::quant {

/// What one node of a quantised graph loses. An effect is the sum over the graph's outputs of the
/// Noise::ratio() that they would have if this were the only error; effects roughly add up.
struct NodeError {
  size_t node = 0;
  /// The layer to blame. For a Convert it is the one that made the numbers, or an input.
  std::string layer;
  std::string op;
  int64_t samples = 0;
  /// The noise in its output: from this node alone, and from all up to it. These and the next two
  /// count only the part of the range that the readers need.
  Noise own;
  Noise accumulated;
  /// The share of its exact results that its type cannot hold, and the range of those results.
  double clipped = 0;
  Range seen;
  double effect_of_constants = 0;
  double effect_of_rounding = 0;
  double effect_of_arithmetic = 0;
  /// The part of `own.ratio()` that comes from the constants.
  double own_of_constants = 0;
  /// The share of the constants' error that is a constant shift of each channel.
  double shift_share = 0;

  double effect() const { return effect_of_constants + effect_of_rounding + effect_of_arithmetic; }
};

/// A quantised graph beside the float model that it came from. Both have the same inputs and
/// outputs.
class Comparison {
 public:
  /// Takes as many of the samples as a fixed amount of work allows. A graph that a Walk
  /// cannot take is unsupported. `unfolded` is for restore_constants().
  Comparison(Graph quantised, const Graph& model, const Samples& samples, const Machine& machine,
             const Graph& unfolded = {});

  const Graph& quantised() const { return quantised_; }
  const Restored& restored() const { return exact_; }
  int64_t samples() const { return samples_.count(); }
  /// For each node that loses anything, in their order.
  const std::vector<NodeError>& errors() const { return errors_; }

  /// A float graph that rounds as the quantised one does, except for the constants or the results
  /// of the given layer.
  Graph simulation(const std::string& layer, bool spares_constants, bool spares_results) const;

 private:
  void measure(const Machine& machine);

  Graph quantised_;
  Graph stored_;  ///< The quantised graph's float twin.
  Samples samples_;
  Restored exact_;
  std::vector<NodeError> errors_;
};

}  // namespace tg::quant
