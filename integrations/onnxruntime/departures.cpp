#include "onnxruntime/departures.hpp"

#include <algorithm>
#include <cmath>

namespace tensorglass::ort {
namespace {

template <class Map>
typename Map::mapped_type or_empty(const Map& attributes, const std::string& name) {
  const auto found = attributes.find(name);
  return found == attributes.end() ? typename Map::mapped_type() : found->second;
}

bool exceeds(const NodeFacts& node, const std::string& name, int64_t most) {
  return std::ranges::any_of(or_empty(node.integers, name),
                             [&](int64_t number) { return number > most; });
}

bool has_input(const NodeFacts& node, size_t index) {
  return index < node.inputs.size() && node.inputs[index].is_given;
}

bool pads_to_same(const NodeFacts& node) {
  return or_empty(node.words, "auto_pad").starts_with("SAME");
}

const char* pool_departure(const NodeFacts& node) {
  if (pads_to_same(node) && exceeds(node, "dilations", 1)) return "auto_pad ignores the dilation";
  if (!exceeds(node, "count_include_pad", 0)) return nullptr;
  if (node.opset < 19)
    return exceeds(node, "ceil_mode", 0) ? "an average counts what ceil_mode adds" : nullptr;
  const std::vector<int64_t> pads = or_empty(node.integers, "pads");
  const bool is_even =
      !pads_to_same(node) && std::ranges::adjacent_find(pads, std::not_equal_to()) == pads.end();
  return is_even ? nullptr : "some releases miscount an average's uneven padding";
}

const char* transposed_departure(const NodeFacts& node) {
  if (!pads_to_same(node) || !has_input(node, 1)) return nullptr;
  const std::vector<int64_t> strides = or_empty(node.integers, "strides");
  const std::vector<int64_t>& weights = node.inputs[1].shape;
  for (size_t i = 0; i < strides.size(); ++i) {
    if (i + 2 >= weights.size() || strides[i] > weights[i + 2])
      return "auto_pad gives a smaller output where a stride is longer than the kernel";
  }
  return nullptr;
}

const char* resize_departure(const NodeFacts& node) {
  const std::string mode = or_empty(node.words, "mode");
  const bool is_nearest = mode.empty() || mode == "nearest";
  if (!is_nearest && !node.inputs[0].is_float) return "interpolated integers are rounded down";
  if (is_nearest &&
      or_empty(node.words, "coordinate_transformation_mode") == "half_pixel_symmetric")
    return "ties between the nearest elements fall otherwise";
  const size_t place = node.opset < 11 ? 1 : 2;
  if (!has_input(node, place)) return nullptr;
  const std::vector<float>& scales = node.inputs[place].numbers;
  const std::vector<int64_t>& shape = node.inputs[0].shape;
  for (size_t i = 0; i < scales.size(); ++i) {
    // An unknown extent is treated as the worst case.
    const auto extent =
        static_cast<float>(scales.size() == shape.size() ? std::max<int64_t>(shape[i], 1) : 1);
    if (scales[i] != 1 && std::floor(extent * scales[i]) == extent)
      return "a scale is ignored if the size stays the same";
  }
  return nullptr;
}

const char* departure_of(const NodeFacts& node) {
  if (!has_input(node, 0)) return nullptr;
  if (node.op == "MaxPool" || node.op == "AveragePool" || node.op == "LpPool")
    return pool_departure(node);
  if (node.op == "ConvTranspose") return transposed_departure(node);
  if (node.op == "Resize" || node.op == "Upsample") return resize_departure(node);
  if (node.op == "MaxUnpool" && has_input(node, 2)) return "indices count in the output's shape";
  if (node.op == "LpNormalization") return "a vector of zeros stays zeros";
  if (node.op == "Attention" && exceeds(node, "is_causal", 0) && has_input(node, 4))
    return "a causal mask lies otherwise over past keys";
  return nullptr;
}

}  // namespace

std::string departure(const NodeFacts& node) {
  if (node.op.ends_with("GroupQueryAttention"))
    return "its cache has a new shape for each token, and ONNX Runtime may change it in place";
  const char* how = departure_of(node);
  return how ? std::string("ONNX Runtime departs from ONNX's specification here: ") + how : "";
}

}  // namespace tensorglass::ort
