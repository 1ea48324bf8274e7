#pragma once

#include "graph/graph.hpp"
#include "graph/ops/bounds.hpp"
#include "graph/ops/window.hpp"

namespace tg {

/// A Conv, ConvTranspose or FullyConnected.
bool has_weights(const Node& node);

/// The clamp that a node applies to its result, or null if its operator has none.
const ops::Bounds* bounds_of(const Op& op);

/// A copy of an operator for which bounds_of() is not null.
std::shared_ptr<const Op> with_bounds(const Op& op, const ops::Bounds& bounds);

/// The float bias of a node with weights; zeros if it has none.
std::vector<float> bias_of(const Graph& graph, const Node& node);

/// A node with weights as matrix products: each row of the result is a filter for each output
/// channel times a patch of the input. A filter has `depth` weights for each of its taps.
class Taps {
 public:
  static constexpr int64_t kPadding = -1;

  Taps(const Graph& graph, const Node& node);

  int64_t rows;
  int64_t taps;
  int64_t depth;
  int64_t channels;  ///< The channels of the output.
  int64_t groups = 1;

  int64_t filter_size() const { return taps * depth; }
  int64_t channels_per_group() const { return channels / groups; }
  /// The element of the input at which the pixel under a tap starts, or kPadding.
  int64_t offset(int64_t row, int64_t tap) const;

 private:
  // As images; a FullyConnected is a column of pixels.
  Shape input_;
  Shape output_;
  int64_t kernel_width_ = 1;
  ops::Window window_;
  bool is_transposed_;
};

}  // namespace tg
