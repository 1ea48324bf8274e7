#include "passes/ports.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "data/samples/pixel_input.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/transpose.hpp"

namespace tg::passes {
namespace {

bool is_float_image(const TensorType& type) {
  return is_float(type.dtype) && type.rank() == 4 &&
         counts_colours(type.shape[1]) != counts_colours(type.shape[3]);
}

/// Puts the nodes that make `image` at the end of the graph, and gives their input.
ValueId add_preprocessing(Graph& graph, ValueId image, const Normalisation& normalisation) {
  const std::string name = graph.values[image].name;
  const TensorType type = graph.type(image);
  const Shape& shape = type.shape;
  const bool is_channels_first = counts_colours(shape[1]);
  const Shape pixels = is_channels_first ? Shape{shape[0], shape[2], shape[3], shape[1]} : shape;
  // A whole mean for all channels costs nothing as a zero point.
  const std::vector<double>& mean = normalisation.mean;
  const bool is_zero_point =
      std::count(mean.begin(), mean.end(), std::clamp(std::round(mean[0]), 0.0, 255.0)) ==
      std::ssize(mean);
  const ValueId input = graph.add_value(
      name, {DType::U8, pixels,
             Quantisation::per_tensor(1, is_zero_point ? static_cast<int32_t>(mean[0]) : 0)});
  const std::string layer = name + "/normalise";
  ValueId x = graph.add_value(layer, type.with_shape(pixels));
  graph.nodes.push_back({std::make_shared<ops::Convert>(), {input}, {x}, {layer}});
  const auto apply = [&](ops::Binary::Kind kind, const std::vector<double>& numbers,
                         const char* flag) {
    if (numbers.size() != 1 && std::ssize(numbers) != pixels[3])
      bad_input("{} has {} numbers, but input {} has {} channels", flag, numbers.size(),
                quote(name), pixels[3]);
    const Tensor operand = Tensor::zeros(type.with_shape({std::ssize(numbers)}));
    operand.set_doubles(numbers);
    ops::Binary op;
    op.kind = kind;
    x = graph.add_node(op, {x, graph.add_constant(layer, operand)}, layer);
  };
  apply(ops::Binary::Kind::Sub, is_zero_point ? std::vector(mean.size(), 0.0) : mean, "--mean");
  apply(ops::Binary::Kind::Div, normalisation.deviation, "--std");
  auto last = std::make_shared<ops::Transpose>();
  last->order = is_channels_first ? Shape{0, 3, 1, 2} : Shape{0, 1, 2, 3};
  graph.nodes.push_back({std::move(last), {x}, {image}, {layer}});
  graph.values[image].name = layer;
  return input;
}

}  // namespace

void take_camera_pixels(Graph& graph, const Normalisation& normalisation) {
  const auto all = [](const std::vector<double>& numbers, bool (*holds)(double)) {
    return !numbers.empty() && std::all_of(numbers.begin(), numbers.end(), holds);
  };
  if (!all(normalisation.mean, [](double x) { return std::isfinite(x); }) ||
      !all(normalisation.deviation, [](double x) { return std::isnormal(x); })) {
    bad_input("--mean and --std must be finite numbers, and --std not 0");
  }
  const auto old_nodes = std::ssize(graph.nodes);
  for (ValueId& id : graph.inputs) {
    if (is_float_image(graph.type(id))) id = add_preprocessing(graph, id, normalisation);
  }
  if (std::ssize(graph.nodes) == old_nodes) {
    bad_input(
        "--camera needs a float input of four axes, with 1, 3 or 4 channels on either the second "
        "or the last");
  }
  std::rotate(graph.nodes.begin(), graph.nodes.begin() + old_nodes, graph.nodes.end());
  verify(graph);
}

}  // namespace tg::passes
