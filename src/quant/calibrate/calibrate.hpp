#pragma once

#include "quant/calibrate/runner.hpp"

namespace tg::quant {

/// What one index of a value's last axis held, apart from huge numbers.
struct Channel {
  Range range;
  double mean = 0;
  double mean_square = 0;

  double variance() const { return std::max(mean_square - mean * mean, 0.0); }
};

/// What one float value held over all samples.
struct Observed {
  /// A single one if the last axis is too long to be channels.
  std::vector<Channel> channels;
  /// How many numbers each channel had.
  int64_t rows = 0;
  /// The range of the huge numbers and the infinities alone.
  Range huge;
  /// For the input of a Softmax: the least that the greatest number of a row was.
  float least_peak = Range::kInfinity;

  /// The range of all channels.
  Range range() const;
  /// With the huge numbers.
  Range extent() const;
};

/// By ValueId.
using Statistics = std::vector<Observed>;

/// Refuses, as bad input, a sample that holds NaN or an infinity.
void require_finite(const Graph& graph, const Samples& samples);

/// Runs the graph on every sample. The result does not depend on the number of threads, and memory
/// not on the number of samples.
Statistics observe(const Graph& graph, const Samples& samples, const Machine& machine);

/// The least and greatest numbers that observe() finds, after require_finite().
Ranges calibrate(const Graph& graph, const Samples& samples, ThreadPool& pool);

}  // namespace tg::quant
