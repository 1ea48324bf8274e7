#pragma once

#include <cstdint>
#include <optional>
#include <string>

#pragma GCC visibility push(default)

namespace tensorglass {

/// How a model is quantised. docs/reference/quantisation.md has the words that the texts take. What
/// is left empty is as in the recipe, or else the target's default.
struct Quantising {
  std::string recipe_path;
  std::string activations;
  std::string weights;
  std::optional<int> weight_bits;
  std::optional<int64_t> group_size;
  std::string scales;
  std::string ranges;
  /// Only minima, maxima and rounding to the nearest.
  bool plain = false;
  /// Budgets, which are met by raising the precision of layers: the least SQNR of any output, and
  /// the most percentage points of the metric to lose.
  std::optional<double> min_sqnr_db;
  std::optional<double> max_drop;

  bool operator==(const Quantising&) const = default;
};

}  // namespace tensorglass

#pragma GCC visibility pop
