#include "data/metrics/scores.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "data/samples/pixel_input.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/resize.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/softmax.hpp"
#include "graph/ops/unary.hpp"

namespace tg::metrics {
namespace {

/// Whether the value can only be from 0 to 1, by its type or by what makes it.
bool is_probability(const Graph& graph, ValueId id) {
  const Uses uses(graph);
  while (true) {
    const TensorType& type = graph.type(id);
    if (type.quant &&
        type.quant->scale() * double(highest(type.dtype) - type.quant->zero_point()) <= 1.01 &&
        (type.quant->zero_point() == lowest(type.dtype) || byte_width(type.dtype) > 1)) {
      return true;
    }
    if (uses.producer[id] == Uses::kNoProducer) return false;
    const Node& node = graph.nodes[uses.producer[id]];
    if (const auto* unary = node.as<ops::Unary>())
      return unary->kind == ops::Unary::Kind::Sigmoid ||
             unary->kind == ops::Unary::Kind::HardSigmoid;
    if (const auto* clamp = node.as<ops::Clamp>()) return clamp->bounds == ops::Bounds{0, 1};
    const bool keeps_range = node.traits().converts || node.traits().rearranges ||
                             node.as<ops::Resize>() || node.as<ops::Slice>();
    if (!keeps_range) return node.as<ops::Softmax>();
    id = node.inputs[0];
  }
}

ClassOutput with_meaning(ClassOutput output, const Graph& graph) {
  const ValueId id = graph.outputs[output.index];
  const TensorType& type = graph.type(id);
  if (output.channels > 1) return output;
  output.holds_numbers = !is_float(type.dtype) && !type.quant && type.dtype != DType::Bool;
  output.threshold = is_probability(graph, id) ? 0.5F : 0;
  return output;
}

/// For three axes. The grid has the input's proportions or, where that does not decide, its layout.
bool has_channels_first(const Shape& axes, const Graph& graph) {
  const std::optional<ImageLayout> input =
      graph.inputs.empty() ? std::nullopt : image_layout(graph.type(graph.inputs[0]).shape);
  if (!input) return axes[0] < axes[2];
  const auto fits = [&](int64_t height, int64_t width) {
    return std::abs(height * input->size.width - width * input->size.height) < input->size.width;
  };
  const bool first = fits(axes[1], axes[2]);
  return first != fits(axes[0], axes[1]) ? first : input->is_channels_first;
}

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

}  // namespace

std::vector<int32_t> ClassOutput::decide(std::span<const Tensor> outputs) const {
  const std::vector<float> scores = outputs[index].reals();
  const int64_t pixels = grid.pixels();
  if (std::ssize(scores) != pixels * channels)
    bad_input("the output's size differs between samples, so it holds no classes");
  std::vector<int32_t> best(pixels);
  const int64_t step = is_channels_first ? pixels : 1;
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    const float* own = &scores[is_channels_first ? pixel : pixel * channels];
    if (holds_numbers) {
      best[pixel] = static_cast<int32_t>(std::clamp<float>(*own, 0, kAnyClasses - 1));
    } else if (channels == 1) {
      best[pixel] = *own > threshold;
    }
    for (int32_t channel = 1; channel < channels; ++channel) {
      if (own[channel * step] > own[best[pixel] * step]) best[pixel] = channel;
    }
  }
  return best;
}

std::vector<ClassOutput> classifier_outputs(const Graph& graph) {
  std::vector<ClassOutput> found;
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const TensorType& type = graph.type(graph.outputs[i]);
    if (without_ones(type.shape).size() <= 1 && type.elements() > 0)
      found.push_back(with_meaning({.index = i, .channels = type.elements()}, graph));
  }
  // Scores say more than the number of the best class.
  std::stable_partition(found.begin(), found.end(),
                        [](const ClassOutput& output) { return !output.holds_numbers; });
  return found;
}

std::vector<ClassOutput> segmenter_outputs(const Graph& graph) {
  std::vector<ClassOutput> found;
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const TensorType& type = graph.type(graph.outputs[i]);
    const Shape axes = without_ones(type.shape);
    if (type.elements() == 0 || (axes.size() != 2 && axes.size() != 3)) continue;
    ClassOutput output{.index = i, .grid = {axes[0], axes[1]}};
    if (axes.size() == 3) {
      output.is_channels_first = has_channels_first(axes, graph);
      output.channels = axes[output.is_channels_first ? 0 : 2];
      if (output.is_channels_first) output.grid = {axes[1], axes[2]};
    }
    found.push_back(with_meaning(output, graph));
  }
  return found;
}

}  // namespace tg::metrics
