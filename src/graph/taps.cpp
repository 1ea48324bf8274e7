#include "graph/taps.hpp"

#include "graph/ops/binary.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/pool.hpp"

namespace tg {
namespace {

using namespace ops;

template <class... Ops>
const Bounds* bounds_among(const Op& op) {
  const Bounds* bounds = nullptr;
  ((op.name() == Ops::kName && (bounds = &static_cast<const Ops&>(op).bounds)) || ...);
  return bounds;
}

}  // namespace

bool has_weights(const Node& node) { return node.traits().has_weights; }

const Bounds* bounds_of(const Op& op) {
  return bounds_among<Conv, ConvTranspose, FullyConnected, Binary, Pool, Clamp>(op);
}

std::shared_ptr<const Op> with_bounds(const Op& op, const Bounds& bounds) {
  std::unique_ptr<Op> copy = op.clone();
  *const_cast<Bounds*>(bounds_of(*copy)) = bounds;
  return copy;
}

std::vector<float> bias_of(const Graph& graph, const Node& node) {
  return node.inputs.size() > 2 ? graph.values[node.inputs[2]].constant().reals()
                                : std::vector<float>(graph.type(node.inputs[1]).shape[0]);
}

Taps::Taps(const Graph& graph, const Node& node)
    : input_(graph.type(node.inputs[0]).shape),
      output_(graph.type(node.outputs[0]).shape),
      is_transposed_(node.as<ConvTranspose>() != nullptr) {
  const Shape& weights = graph.type(node.inputs[1]).shape;
  channels = weights[0];
  depth = weights.back();
  taps = element_count(weights) / channels / depth;
  rows = element_count(output_) / channels;
  if (node.as<FullyConnected>()) {
    input_ = {1, rows, 1, depth};
    output_ = {1, rows, 1, channels};
    return;
  }
  kernel_width_ = weights[2];
  window_ = is_transposed_ ? node.as<ConvTranspose>()->window : node.as<Conv>()->window;
  groups = input_[3] / depth;
}

int64_t Taps::offset(int64_t row, int64_t tap) const {
  const auto source = [&](const WindowAxis& axis, int64_t position, int64_t index) {
    if (!is_transposed_) return axis.source(position, index);
    const int64_t spread = position + axis.pad_before - index * axis.dilation;
    return spread % axis.stride == 0 ? spread / axis.stride : kPadding;
  };
  const int64_t line = row / output_[2];
  const int64_t y = source(window_.y, line % output_[1], tap / kernel_width_);
  const int64_t x = source(window_.x, row % output_[2], tap % kernel_width_);
  if (y < 0 || y >= input_[1] || x < 0 || x >= input_[2]) return kPadding;
  return ((line / output_[1] * input_[1] + y) * input_[2] + x) * input_[3];
}

}  // namespace tg
