#pragma once

#include <cstdint>
#include <optional>
#include <string>

#pragma GCC visibility push(default)

namespace tensorglass {

/// How a model is quantised. docs/reference/quantisation.md lists the words that each string takes.
/// An empty field takes the recipe's value, or else the target's default.
struct Quantising {
  std::string recipe_path;
  std::string activations;
  std::string weights;
  std::optional<int> weight_bits;
  std::optional<int64_t> group_size;
  std::string scales;
  std::string ranges;
  /// Use only min-max calibration and round-to-nearest.
  bool plain = false;
  /// Budgets, which are met by raising the precision of layers: the least SQNR of any output, and
  /// the most percentage points of the metric to lose.
  std::optional<double> min_sqnr_db;
  std::optional<double> max_drop;
  /// Spend what a budget leaves on smaller and faster weights. Without a budget, compress them only
  /// as far as the cap on flash needs.
  bool compress = false;

  bool operator==(const Quantising&) const = default;
};

}  // namespace tensorglass

#pragma GCC visibility pop
