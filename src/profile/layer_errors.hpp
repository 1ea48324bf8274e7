#pragma once

#include "quant/calibrate/runner.hpp"

namespace tg::profile {

/// How many numbers fall into each of some equal parts of a range.
struct Histogram {
  static constexpr size_t kBins = 32;

  quant::Range range;
  std::vector<int64_t> counts = std::vector<int64_t>(kBins);
};

/// A layer's result in a quantised graph, with all error up to it, against that in floats. Numbers
/// count only as far as the layer's readers need them.
struct LayerError {
  std::string layer;
  double sqnr_db = 0;
  quant::Range held;  ///< The type's range. It is empty for floats and for fitted gains.
  Histogram exact;
  Histogram quantised;  ///< This histogram has the range of `exact`.
  Histogram error;
};

struct LayerErrors {
  int64_t samples = 0;
  /// If false, floats have the rounded weights too, so that the weights' error is left out.
  bool has_float_model = false;
  std::vector<LayerError> layers;
};

/// The float graph that a quantised one is compared with. Layers are matched by name.
struct FloatModel {
  Graph graph;
  /// Equalisation may have given the quantised graph's inner channels other sizes, so each
  /// channel's best factor is taken out.
  bool may_differ_in_gain = false;
};

/// Takes a few samples through both graphs. Without `model`, the floats are the graph's own twin.
LayerErrors measure_layers(const Graph& quantised, const FloatModel* model, const Samples& samples,
                           const quant::Machine& machine);

}  // namespace tg::profile
