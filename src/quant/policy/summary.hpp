#pragma once

#include "quant/recipe.hpp"

namespace tg::quant {

/// What a graph takes once it is compiled.
struct Footprint {
  int64_t flash_bytes = 0;
  double cycles = 0;
  bool fits = true;  ///< It keeps the cap on flash.
};

/// What quantising or any other change did to a model's results.
struct QuantisationSummary {
  struct Score {
    std::string metric;
    double before = 0;
    double after = 0;
  };
  /// The layers that were raised to meet a budget, or to restore an output.
  struct Raising {
    Overrides layers;
    double cycles_before = 0;
    double cycles_after = 0;
    /// The SQNR that called for the raising, if no budget did.
    std::optional<double> collapsed_db;
  };

  /// One of the builds that compressing has tried.
  struct CurvePoint {
    std::optional<double> weight_sqnr_db;  ///< Nothing for the one without compression.
    double worst_db = 0;
    std::optional<double> score;
    Footprint footprint;
  };

  /// Quantising by this recipe repeats the result.
  Recipe recipe;
  /// Why an integer model could not keep its scales.
  std::optional<std::string> converted_because;
  /// The samples, as in "12 validation samples".
  std::string judged_on;
  /// The SQNR of each output against the model as it came.
  std::vector<std::pair<std::string, double>> outputs_db;
  /// If the samples have several timesteps: each, with the SQNR of the worst output there. The
  /// figures above are then those of the worst timestep.
  std::vector<std::pair<double, double>> timesteps_db;
  std::optional<Score> score;
  std::optional<Raising> raising;
  /// From the least compressed to the most.
  std::vector<CurvePoint> curve;
  /// The chip's own arithmetic is not known, so ours stands in for it.
  bool is_estimate = false;
  /// What else changes the results, such as "approximating float GELU". The figures include it.
  std::vector<std::string> changed_by;
  /// The model has the types and scales that it came with, and `recipe` means nothing.
  bool keeps_numbers = false;
};

/// How close a target's results are to the model's own.
struct Fidelity {
  bool is_known = true;
  /// The SQNR of the worst output; nothing if the model is computed as it came.
  std::optional<double> sqnr_db;
  std::string judged_on;
};

}  // namespace tg::quant
