#pragma once

#include "graph/tensor.hpp"

namespace tg::metrics {

/// Scores one model after another on the same samples, without holding their outputs.
class Metric {
 public:
  virtual ~Metric() = default;

  /// The name for reports, such as "top-1".
  virtual std::string name() const = 0;

  /// Takes the outputs for one sample, float or quantised. Samples come in any order, each at most
  /// once, and from one thread at a time.
  virtual void add(int64_t sample, std::span<const Tensor> outputs) = 0;

  /// The score of the samples added so far, in percentage points; higher is better. The next add()
  /// starts another model.
  virtual double finish() = 0;
};

}  // namespace tg::metrics
