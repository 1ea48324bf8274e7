#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

namespace tg::quant {

/// How one layer's weights are compressed. An empty one changes nothing.
struct Coarsening {
  /// By output channel, the step between its weights.
  std::vector<double> steps;
  /// By output channel, the bits that a unit of variance in its sums is worth.
  std::vector<double> worths;
  /// A weight's code is taken to grow by so many bits for each step from zero, and by so many more
  /// for the first.
  float bits_per_step = 0;
  float bits_per_sign = 0;
  /// By input channel, or empty: all its weights are zero.
  std::vector<bool> is_dropped;
  /// By weight, or empty: it is zero, so that the layer is 2:4 sparse.
  std::vector<bool> is_pruned;

  bool is_zero(int64_t weight) const {
    return (!is_pruned.empty() && is_pruned[weight]) ||
           (!is_dropped.empty() && is_dropped[weight % is_dropped.size()]);
  }
  void clear_zeros(std::span<int8_t> stored) const;
  /// Raises the least scales of the output channels, of which there may be none yet, to `steps`.
  void widen(std::vector<double>& least) const;
  /// Moves a weight towards zero, so that the nearest multiple of `scale` has the least sum of bits
  /// and error. `innovation` is that of its System.
  float shrunk(float weight, int64_t channel, float scale, float innovation) const;
};

/// By index into the nodes of the float graph.
using Coarsenings = std::map<size_t, Coarsening>;

}  // namespace tg::quant
