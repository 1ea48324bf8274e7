#pragma once

#include <functional>
#include <optional>
#include <span>

#include "graph/ops/products.hpp"
#include "graph/taps.hpp"
#include "quant/methods/matrix.hpp"

// With patches X of a layer's inputs in rows, and the error R that is left in its results, a change
// D of the weights should minimise |R - X D|^2 + ridge |D|^2. With L L' = X'X + ridge, that is
// |L' D - Z|^2 for Z = L^-1 X'R. Back substitution solves it one weight at a time; rounding each as
// it is found (Babai's nearest plane, as in GPTQ) lets the remaining ones make up for its error.
namespace tg::quant {

/// That problem for one block of weights. Its unknowns are in the reverse order of their rounding.
struct System {
  /// `x` has a column for each weight of `block`. The weights of input channels that are `dropped`
  /// are rounded first, and then those with the strongest inputs. If `errors` are given, they are
  /// R, and `pulls` becomes X'R. The result is nothing if the inputs never change.
  static std::optional<System> of(const Matrix& x, std::span<const int64_t> block, const Taps& taps,
                                  bool centres, const std::vector<bool>& dropped,
                                  const Matrix* errors, ThreadPool& pool);

  int64_t size() const { return lower.rows; }
  /// The variance that a result gains for each unit of squared error in an unknown, once the later
  /// ones have made up for it.
  float innovation(int64_t i) const { return lower[i][i] * lower[i][i] * variance_per_moment; }

  /// Turns Z, which has a column for each filter, into D. `settle` gets an unknown, a column and
  /// the best change, and gives the change that is made.
  template <class Settle>
  void back_substitute(const Matrix& upper, Matrix& own, const Settle& settle) const {
    std::vector<float> sums(own.columns);
    for (int64_t i = size() - 1; i >= 0; --i) {
      std::ranges::fill(sums, 0);
      ops::add_products(upper[i] + i + 1, own[i + 1], size() - i - 1, own.columns, own.columns,
                        sums.data());
      for (int64_t j = 0; j < own.columns; ++j)
        own[i][j] = settle(i, j, (own[i][j] - sums[j]) / lower[i][i]);
    }
  }

  std::vector<int64_t> indices;  ///< Into a filter.
  std::vector<float> means;      ///< Of the inputs, if they are centred.
  Matrix lower;
  Matrix pulls;
  /// Takes X'X + ridge to an estimate of the inputs' covariance, which has the samples' trace.
  float variance_per_moment;
};

}  // namespace tg::quant
