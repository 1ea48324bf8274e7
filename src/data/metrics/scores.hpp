#pragma once

#include "data/samples/image.hpp"
#include "graph/graph.hpp"

namespace tg::metrics {

/// The output in which a model says what class a sample, or each of its pixels, has. It holds a
/// score for each class; or one score, for the second of two classes; or the class's number.
struct ClassOutput {
  /// For numbers, whose output does not tell how many classes there are.
  static constexpr int64_t kAnyClasses = 1 << 16;

  size_t index = 0;
  ImageSize grid{1, 1};
  int64_t channels = 1;
  bool is_channels_first = false;
  bool holds_numbers = false;
  /// Above which a single score means class 1: 0.5 for a probability, and 0 for a logit.
  float threshold = 0;

  int64_t classes() const { return holds_numbers ? kAnyClasses : std::max<int64_t>(channels, 2); }

  /// The best class for each pixel, and the lowest among equals.
  std::vector<int32_t> decide(std::span<const Tensor> outputs) const;
};

/// The outputs that could be a classifier's.
std::vector<ClassOutput> classifier_outputs(const Graph& graph);

/// The outputs that could be a segmenter's.
std::vector<ClassOutput> segmenter_outputs(const Graph& graph);

}  // namespace tg::metrics
