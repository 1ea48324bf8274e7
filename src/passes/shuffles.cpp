// Rewrites for chains of Reshape and Transpose, and for channel shuffles.

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "graph/ops/conv.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/transpose.hpp"
#include "passes/rewrites.hpp"

namespace tg::passes {
namespace {

using namespace ops;

constexpr size_t kLongestChain = 8;
/// Tracing a chain costs as much as running it.
constexpr int64_t kMostTracedElements = 1 << 22;

/// Whether the node only moves the elements of its first input, in a way that is known now.
bool moves_elements(const View& view, const Node& node) {
  const bool moves = node.traits().rearranges || node.as<Slice>() ||
                     (node.as<Gather>() && view.is_constant(node.inputs[1]));
  if (!moves) return false;
  const TensorType& type = view.type(node.outputs[0]);
  return type.same_encoding(view.type(node.inputs[0])) &&
         !(type.quant && type.quant->is_per_axis()) && type.elements() > 0;
}

template <class T>
const Node* mover_of_kind(const View& view, ValueId id) {
  const Node* node = view.producer_of_kind<T>(id);
  return node && moves_elements(view, *node) ? node : nullptr;
}

/// A Transpose on the fewest axes: those of extent 1 are dropped, and those that stay neighbours
/// joined.
struct Compact {
  Shape shape;
  Shape order;
};

Compact compact(const Shape& shape, Shape order) {
  std::erase_if(order, [&](int64_t axis) { return shape[axis] == 1; });
  const Shape strides = strides_of(shape);
  std::vector<std::pair<int64_t, int64_t>> groups;  // The first axis and the extent of each.
  for (size_t i = 0; i < order.size(); ++i) {
    const bool follows = i > 0 && strides[order[i - 1]] == strides[order[i]] * shape[order[i]];
    if (!follows) groups.emplace_back(order[i], 1);
    groups.back().second *= shape[order[i]];
  }
  auto sorted = groups;
  std::sort(sorted.begin(), sorted.end());
  Compact result;
  for (const auto& group : sorted) result.shape.push_back(group.second);
  for (const auto& group : groups)
    result.order.push_back(std::find(sorted.begin(), sorted.end(), group) - sorted.begin());
  return result;
}

Patch transposing(const View& view, const Node& node, ValueId x, const Compact& how) {
  Patch patch(view, node);
  if (how.order.size() > 1) x = patch.add_transpose(patch.add_reshape(x, how.shape), how.order);
  return patch.yield(patch.add_reshape(x, view.type(node.outputs[0]).shape));
}

/// Of axes that split those of `coarse` further, the ones that make up each of `order`'s in turn.
Shape refined_order(const Shape& fine, const Shape& coarse, const Shape& order) {
  std::vector<Shape> parts(coarse.size());
  for (size_t axis = 0, next = 0; axis < coarse.size(); ++axis) {
    for (int64_t product = 1; product < coarse[axis]; product *= fine[next++])
      parts[axis].push_back(static_cast<int64_t>(next));
  }
  Shape result;
  for (const int64_t axis : order)
    result.insert(result.end(), parts[axis].begin(), parts[axis].end());
  return result;
}

/// Axes that both shapes are groupings of, if there are such.
std::optional<Shape> common_axes(const Shape& one, const Shape& other) {
  std::set<int64_t> edges{1};
  for (const Shape* shape : {&one, &other}) {
    int64_t product = 1;
    for (const int64_t extent : *shape) edges.insert(product *= extent);
  }
  Shape axes;
  for (auto edge = edges.begin(); std::next(edge) != edges.end(); ++edge) {
    if (*std::next(edge) % *edge != 0) return std::nullopt;
    axes.push_back(*std::next(edge) / *edge);
  }
  return axes;
}

/// For each element that `chain`, last node first, gives: its index in the chain's input.
std::vector<int64_t> trace(const View& view, const std::vector<const Node*>& chain) {
  Tensor positions = Tensor::zeros({DType::I32, view.type(chain.back()->inputs[0]).shape});
  std::iota(positions.as<int32_t>().begin(), positions.as<int32_t>().end(), 0);
  for (auto node = chain.rbegin(); node != chain.rend(); ++node) {
    std::vector<Tensor> operands{positions};
    if ((*node)->as<Gather>()) operands.push_back(view.value((*node)->inputs[1]).constant());
    positions = Tensor::zeros({DType::I32, view.type((*node)->outputs[0]).shape});
    (*node)->op->evaluate(operands, {&positions, 1});
  }
  return positions.ints();
}

/// The source of each channel, if that is the same for all pixels and no pixel moves.
std::optional<Shape> channel_sources(const std::vector<int64_t>& positions, const Shape& from,
                                     bool gives_channels_first) {
  const int64_t pixels = from[1] * from[2];
  const int64_t channels = std::ssize(positions) / from[0] / pixels;
  Shape sources(channels);
  for (int64_t i = 0; i < std::ssize(positions); ++i) {
    const int64_t channel = gives_channels_first ? i / pixels % channels : i % channels;
    const int64_t pixel =
        gives_channels_first ? i / pixels / channels * pixels + i % pixels : i / channels;
    if (pixel == 0) sources[channel] = positions[i];
    if (sources[channel] >= from[3] || positions[i] != pixel * from[3] + sources[channel])
      return std::nullopt;
  }
  return sources;
}

ValueId add_gather(Patch& patch, ValueId x, int64_t axis, const Shape& indices) {
  Gather op;
  op.axis = axis;
  return patch.add_node(
      op, {x, patch.add_constant(Tensor::from_ints({DType::I32, {std::ssize(indices)}}, indices))});
}

/// The channels that `node` picks from an image, if that is all it does.
std::optional<Shape> picked_channels(const View& view, const Node* node) {
  if (!node || !node->as<Gather>() || node->as<Gather>()->axis != 3 ||
      !moves_elements(view, *node) || view.type(node->inputs[0]).rank() != 4 ||
      view.type(node->inputs[1]).rank() != 1) {
    return std::nullopt;
  }
  const int64_t count = view.type(node->inputs[0]).shape[3];
  Shape channels = view.value(node->inputs[1]).constant().ints();
  for (int64_t& channel : channels) {
    if (channel < -count || channel >= count) return std::nullopt;
    channel = (channel + count) % count;
  }
  return channels;
}

bool has_constant_weights(const View& view, const Node& node) {
  return std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                     [&](ValueId id) { return view.is_constant(id); });
}

/// A constant's entries `indices` along `axis`, with their scales. Index -1 gives real zeros.
Tensor picked(const Tensor& tensor, int axis, const Shape& indices) {
  TensorType type = tensor.type;
  type.shape[axis] = std::ssize(indices);
  if (type.quant && type.quant->is_per_axis() && type.quant->axis == axis)
    type.quant = type.quant->picked(indices);
  const int64_t run = strides_of(type.shape)[axis];
  const int64_t per_output = strides_of(type.shape)[0];
  const std::vector<double> all = tensor.doubles();
  std::vector<double> numbers(type.elements());
  for (int64_t i = 0; i < std::ssize(numbers); ++i) {
    const int64_t index = indices[i / run % std::ssize(indices)];
    const int64_t zero = type.quant ? type.quant->zero_point(i / per_output) : 0;
    numbers[i] = index < 0
                     ? static_cast<double>(zero)
                     : all[(i / run / std::ssize(indices) * tensor.type.shape[axis] + index) * run +
                           i % run];
  }
  const Tensor result = Tensor::zeros(type);
  result.set_doubles(numbers);
  return result;
}

ValueId add_picked(Patch& patch, const Value& constant, int axis, const Shape& indices) {
  const ValueId id = patch.add_constant(picked(constant.constant(), axis, indices));
  if (constant.origin && constant.origin->type.quant->axis == 0)
    patch.values.back().origin = picked(*constant.origin, axis, indices);
  return id;
}

}  // namespace

std::optional<Patch> recognise_channel_shuffle(const View& view, const Node& node) {
  if (!moves_elements(view, node) || view.type(node.outputs[0]).rank() != 4) return std::nullopt;
  const Shape& to = view.type(node.outputs[0]).shape;
  bool reshapes = false;
  std::vector<const Node*> chain;
  for (const Node* link = &node;
       link && moves_elements(view, *link) && chain.size() < kLongestChain;
       link = view.producer(link->inputs[0])) {
    chain.push_back(link);
    const TensorType& source = view.type(link->inputs[0]);
    const Shape& from = source.shape;
    reshapes |= link->as<Reshape>() != nullptr;
    if (!reshapes || chain.size() < 3 || source.rank() != 4 || from[0] != to[0] ||
        source.elements() > kMostTracedElements)
      continue;
    for (const bool channels_first : {false, true}) {
      if (to[channels_first ? 2 : 1] != from[1] || to[channels_first ? 3 : 2] != from[2]) continue;
      const std::optional<Shape> sources =
          channel_sources(trace(view, chain), from, channels_first);
      if (!sources) continue;
      Patch patch(view, node);
      const ValueId result = add_gather(patch, link->inputs[0], 3, *sources);
      return patch.yield(channels_first ? patch.add_transpose(result, {0, 3, 1, 2}) : result);
    }
  }
  return std::nullopt;
}

std::optional<Patch> fold_shuffle_into_next_conv(const View& view, const Node& node) {
  if (!node.as<Conv>() || node.as<Conv>()->groups != 1 || !has_constant_weights(view, node))
    return std::nullopt;
  const Node* gather = view.producer(node.inputs[0]);
  const std::optional<Shape> channels = picked_channels(view, gather);
  if (!channels) return std::nullopt;
  // Channels that it did not pick get zero weights: worth it up to twice the work.
  Shape places(view.type(gather->inputs[0]).shape[3], -1);
  if (places.size() > 2 * channels->size()) return std::nullopt;
  for (int64_t place = 0; place < std::ssize(*channels); ++place) {
    if (std::exchange(places[(*channels)[place]], place) >= 0) return std::nullopt;
  }
  Patch patch(view, node);
  std::vector<ValueId> operands = node.inputs;
  operands[0] = gather->inputs[0];
  operands[1] = add_picked(patch, view.value(operands[1]), 3, places);
  return patch.yield(*node.op, operands);
}

std::optional<Patch> fold_shuffle_into_previous_conv(const View& view, const Node& node) {
  const std::optional<Shape> channels = picked_channels(view, &node);
  const Node* conv = channels ? view.private_producer(node.inputs[0]) : nullptr;
  if (!conv || !conv->as<Conv>() || conv->as<Conv>()->groups != 1 ||
      !has_constant_weights(view, *conv) ||
      std::ssize(*channels) > view.type(node.inputs[0]).shape[3]) {
    return std::nullopt;
  }
  Patch patch(view, node);
  patch.merge_sources(*conv);
  std::vector<ValueId> operands = conv->inputs;
  for (size_t i = 1; i < operands.size(); ++i)
    operands[i] = add_picked(patch, view.value(operands[i]), 0, *channels);
  return patch.yield(*conv->op, operands);
}

std::optional<Patch> merge_transposes_across_reshape(const View& view, const Node& node) {
  const Node* reshape = node.as<Transpose>() && moves_elements(view, node)
                            ? mover_of_kind<Reshape>(view, node.inputs[0])
                            : nullptr;
  const Node* first = reshape ? mover_of_kind<Transpose>(view, reshape->inputs[0]) : nullptr;
  if (!first) return std::nullopt;
  const Shape& before = view.type(reshape->inputs[0]).shape;
  const Shape& after = view.type(node.inputs[0]).shape;
  const std::optional<Shape> fine = common_axes(before, after);
  if (!fine) return std::nullopt;
  // Both orders in terms of the common axes, which stand between the two transposes.
  Shape undo(before.size());
  for (size_t i = 0; i < undo.size(); ++i)
    undo[first->as<Transpose>()->order[i]] = static_cast<int64_t>(i);
  const Shape at_start = refined_order(*fine, before, undo);
  Shape shape;
  Shape order;
  for (const int64_t axis : at_start) shape.push_back((*fine)[axis]);
  for (const int64_t axis : refined_order(*fine, after, node.as<Transpose>()->order)) {
    order.push_back(std::find(at_start.begin(), at_start.end(), axis) - at_start.begin());
  }
  const Compact both = compact(shape, order);
  if (both.order.size() > kMaxRank) return std::nullopt;
  return transposing(view, node, first->inputs[0], both);
}

std::optional<Patch> join_transposed_axes(const View& view, const Node& node) {
  constexpr size_t kUsualRank = 4;
  if (!node.as<Transpose>() || !moves_elements(view, node)) return std::nullopt;
  const Shape& order = node.as<Transpose>()->order;
  const Compact fewest = compact(view.type(node.inputs[0]).shape, order);
  if (order.size() <= kUsualRank || fewest.order.size() == order.size()) return std::nullopt;
  return transposing(view, node, node.inputs[0], fewest);
}

}  // namespace tg::passes
