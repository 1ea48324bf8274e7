#pragma once

#include "cpu/executor.hpp"
#include "data/metrics/metric.hpp"
#include "quant/budget/budget.hpp"
#include "quant/policy/summary.hpp"

namespace tg::quant {

/// The samples that come with a model. Any set may be absent.
struct SampleSets {
  std::optional<Samples> calibration;
  std::optional<Samples> validation;
  /// What the model will run on. Without the other sets, a loss is measured on its first sample.
  std::optional<Samples> input;
};

/// How results are judged, and how much they may lose.
struct Budget {
  /// The least SQNR of any output, and the most percentage points of the metric to lose.
  std::optional<double> min_sqnr_db;
  std::optional<double> max_drop;
  /// Makes the metric for a model on some samples. It is empty if only the SQNR counts.
  std::function<std::unique_ptr<metrics::Metric>(const Graph&, const Samples&, cpu::Executor&)>
      make_metric;
  /// The metric has labels, so it is scored on every sample.
  bool has_labels = false;

  bool is_set() const { return min_sqnr_db || max_drop; }
};

/// What the user asks of the quantiser.
struct Policy {
  /// The parts of the recipe that the user chose. The others are the target's defaults.
  struct Chosen {
    bool activations = false;
    bool granularity = false;
    bool scales = false;
    bool weight_bits = false;  ///< The bits or the size of groups.
    bool methods = false;      ///< The quantiser tries no methods beside the recipe's.
  };

  Recipe recipe;
  Chosen chosen;
  Budget budget;
  /// The weights are compressed as far as the budget allows or, without one, as the flash needs.
  bool compresses = false;
};

/// What the quantiser must know of whatever will run its result.
struct Consumer {
  std::string name;
  Numbers numbers;
  Dialect dialect{};
  /// It has only the stock kernels of its dialect, which lack some integer forms that NPUs have.
  bool has_stock_kernels = false;
  /// It has no operator for normalisations, as a standard model file has none.
  bool spells_out_normalisations = false;
  /// The branches of an If are quantised for it too.
  bool takes_branches = false;
  std::function<CostModel(const Graph&)> costs;
  /// Layers are raised only as far as this test allows, unless it is empty.
  Test fits;
  /// Compiles a graph, whatever flash it takes. Only a policy that compresses needs this.
  std::function<Footprint(const Graph&)> measure;
  /// Gives a graph as it is read back from its file. Unless it is empty, that form is judged.
  std::function<Graph(const Graph&)> as_written;
};

}  // namespace tg::quant
