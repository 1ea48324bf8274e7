// TensorFlow spells a dilated convolution as a plain one between SPACE_TO_BATCH_ND and
// BATCH_TO_SPACE_ND. These arrive as Pad, Reshape, Transpose, Reshape, and as Reshape, Transpose,
// Reshape, Slice.

#include <algorithm>

#include "graph/ops/binary.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/transpose.hpp"
#include "graph/ops/unary.hpp"
#include "passes/rewrites.hpp"

namespace tg::passes {
namespace {

/// Past these, the batch form is the one that NPUs can take.
constexpr int64_t kMostFoldedDilation = 18;
constexpr int64_t kMostFoldedReach = 64;

/// The nodes of the pattern. Images have one spatial axis or two.
struct BatchedConv {
  const Node* pad = nullptr;
  const Node* conv = nullptr;
  /// The elementwise nodes after the convolution, from the last.
  std::vector<const Node*> followers;
  /// For each spatial axis of the image, its block size and the convolution's axis that it is.
  Shape block;
  Shape axes;
};

/// The Reshape that makes a value, unless it changes the scale.
const Node* plain_reshape(const View& view, ValueId id) {
  const Node* node = view.producer_of_kind<ops::Reshape>(id);
  return node && view.type(node->inputs[0]).same_encoding(view.type(id)) ? node : nullptr;
}

/// The Transpose by `order` whose result, reshaped once or twice, is that value.
const Node* reshaped_transpose(const View& view, ValueId id, const Shape& order) {
  for (int step = 0; step < 2 && plain_reshape(view, id); ++step) id = view.producer(id)->inputs[0];
  const Node* node = view.producer_of_kind<ops::Transpose>(id);
  return node && node->as<ops::Transpose>()->order == order ? node : nullptr;
}

/// The one operand that varies, if the node treats all pixels of `channels` alike.
std::optional<ValueId> pixelwise_operand(const View& view, const Node& node, int64_t channels) {
  if (plain_reshape(view, node.outputs[0])) return node.inputs[0];
  const Shape& shape = view.type(node.outputs[0]).shape;
  if (!(node.as<ops::Binary>() || node.as<ops::Unary>() || node.as<ops::Clamp>()) ||
      shape.empty() || shape.back() != channels)
    return std::nullopt;
  std::optional<ValueId> varying;
  for (const ValueId id : node.inputs) {
    const TensorType& type = view.type(id);
    if (!view.is_constant(id)) {
      if (varying || type.elements() != element_count(shape)) return std::nullopt;
      varying = id;
    } else if (type.rank() > 0 && type.elements() != type.shape.back()) {
      return std::nullopt;
    }
  }
  return varying;
}

/// Follows a value back to its convolution. Nothing else may read what lies between.
bool find_conv(const View& view, ValueId id, BatchedConv& found) {
  constexpr int kMostSteps = 8;
  const int64_t channels = view.type(id).shape.back();
  for (int step = 0; step < kMostSteps; ++step) {
    const Node* node = view.private_producer(id);
    if (!node) break;
    if (node->as<ops::Conv>()) return (found.conv = node) != nullptr;
    const std::optional<ValueId> operand = pixelwise_operand(view, *node, channels);
    if (!operand) break;
    if (!node->as<ops::Reshape>()) found.followers.push_back(node);
    id = *operand;
  }
  return false;
}

/// Whether the two transposes move the blocks out of the convolution's axes and back. Their batched
/// sides are [block..., batch, spatial..., channels].
bool has_batched_shapes(const View& view, const Shape& before, const Shape& after,
                        BatchedConv& found) {
  const int64_t count = std::ssize(before) / 2 - 1;
  if (!std::equal(before.begin(), before.begin() + count + 1, after.begin())) return false;
  found.block.assign(before.begin(), before.begin() + count);
  const Shape& in = view.type(found.conv->inputs[0]).shape;
  found.axes = count == 2 ? Shape{1, 2} : Shape{in[1] == 1 ? 2 : 1};
  const auto as_image = [&](const Shape& parts) {
    Shape image{element_count(found.block) * parts[count], 1, 1, parts.back()};
    for (int64_t i = 0; i < count; ++i) image[found.axes[i]] = parts[count + 1 + i];
    return image;
  };
  return in == as_image(before) && view.type(found.conv->outputs[0]).shape == as_image(after);
}

/// Makes [batch, extent, ..., channels] of [batch, extent / block, block, ..., channels].
Shape with_joined_blocks(const Shape& parts) {
  Shape joined{parts[0]};
  for (size_t i = 1; i + 1 < parts.size(); i += 2) joined.push_back(parts[i] * parts[i + 1]);
  joined.push_back(parts.back());
  return joined;
}

/// Whether the Pad puts zeros around the spatial axes of the image that is split into `parts`.
bool pads_image(const View& view, const Node& node, const Shape& parts) {
  const auto& pad = *node.as<ops::Pad>();
  return view.type(node.outputs[0]).shape == with_joined_blocks(parts) && node.inputs.size() == 1 &&
         pad.mode == ops::Pad::Mode::Constant &&
         view.type(node.inputs[0]).same_encoding(view.type(node.outputs[0])) &&
         pad.before[0] + pad.after[0] + pad.before.back() + pad.after.back() == 0;
}

std::optional<BatchedConv> find_batched_conv(const View& view, const Node& crop) {
  const Shape& whole = view.type(crop.inputs[0]).shape;
  const bool is_line = whole.size() == 3;
  const Node* to_space = reshaped_transpose(view, crop.inputs[0],
                                            is_line ? Shape{1, 2, 0, 3} : Shape{2, 3, 0, 4, 1, 5});
  BatchedConv found;
  if (!to_space || view.use_count(crop.inputs[0]) != 1 ||
      !find_conv(view, to_space->inputs[0], found))
    return std::nullopt;
  const Node* to_batch = reshaped_transpose(view, found.conv->inputs[0],
                                            is_line ? Shape{2, 0, 1, 3} : Shape{2, 4, 0, 1, 3, 5});
  const Node* split = to_batch ? plain_reshape(view, to_batch->inputs[0]) : nullptr;
  found.pad = split ? view.producer_of_kind<ops::Pad>(split->inputs[0]) : nullptr;
  if (!found.pad || !pads_image(view, *found.pad, view.type(split->outputs[0]).shape) ||
      !has_batched_shapes(view, view.type(to_batch->outputs[0]).shape,
                          view.type(to_space->inputs[0]).shape, found))
    return std::nullopt;
  const Shape& parts = view.type(to_space->outputs[0]).shape;
  return whole == with_joined_blocks(parts) ? std::optional(found) : std::nullopt;
}

/// The dilated convolution. Its padding takes in as much of `crop` as it can, which keeps the rest.
std::optional<ops::Conv> dilated(const View& view, const BatchedConv& found, const Shape& whole,
                                 ops::Slice& crop) {
  ops::Conv conv = *found.conv->as<ops::Conv>();
  const auto& pad = *found.pad->as<ops::Pad>();
  for (size_t i = 0; i < found.axes.size(); ++i) {
    ops::WindowAxis& along = found.axes[i] == 1 ? conv.window.y : conv.window.x;
    const size_t axis = i + 1;
    along.dilation *= found.block[i];
    if (along.stride != 1 || crop.step[axis] != 1 || along.dilation > kMostFoldedDilation ||
        along.reach(view.type(found.conv->inputs[1]).shape[found.axes[i]]) > kMostFoldedReach)
      return std::nullopt;
    const int64_t before = along.pad_before * found.block[i] + pad.before[axis];
    const int64_t after = along.pad_after * found.block[i] + pad.after[axis];
    along.pad_before = std::max<int64_t>(before - crop.start[axis], 0);
    along.pad_after =
        std::max<int64_t>(after - (whole[axis] - crop.start[axis] - crop.size[axis]), 0);
    crop.start[axis] -= before - along.pad_before;
  }
  return conv;
}

}  // namespace

std::optional<Patch> recognise_dilation(const View& view, const Node& node) {
  if (!node.as<ops::Slice>() || view.type(node.outputs[0]).elements() == 0) return std::nullopt;
  const std::optional<BatchedConv> found = find_batched_conv(view, node);
  if (!found) return std::nullopt;
  ops::Slice crop = *node.as<ops::Slice>();
  const std::optional<ops::Conv> conv =
      dilated(view, *found, view.type(node.inputs[0]).shape, crop);
  if (!conv) return std::nullopt;

  Patch patch(view, node);
  patch.merge_sources(*found->conv);
  patch.sources.insert(patch.sources.end(), found->pad->sources.begin(), found->pad->sources.end());
  std::vector<ValueId> operands = found->conv->inputs;
  Shape shape = view.type(found->pad->inputs[0]).shape;
  const bool is_line = found->axes.size() == 1;
  const int64_t unit_axis = 3 - found->axes[0];
  if (is_line) shape.insert(shape.begin() + unit_axis, 1);
  operands[0] = patch.add_reshape(found->pad->inputs[0], shape);
  std::vector<TensorType> types;
  types.reserve(operands.size());
  for (const ValueId id : operands) types.push_back(patch.type(id));
  shape = conv->infer(types)[0].shape;
  ValueId result =
      patch.add_node(*conv, operands, view.type(found->conv->outputs[0]).with_shape(shape));
  for (auto step = found->followers.rbegin(); step != found->followers.rend(); ++step) {
    const Node& follower = **step;
    patch.sources = follower.sources;
    operands = follower.inputs;
    for (ValueId& id : operands)
      id = view.is_constant(id) ? patch.add_reshape(id, {view.type(id).elements()}) : result;
    result =
        patch.add_node(*follower.op, operands, view.type(follower.outputs[0]).with_shape(shape));
  }
  if (is_line) shape.erase(shape.begin() + unit_axis);
  patch.sources = node.sources;
  return patch.yield(crop, {patch.add_reshape(result, shape)});
}

}  // namespace tg::passes
