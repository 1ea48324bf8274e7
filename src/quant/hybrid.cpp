#include "quant/hybrid.hpp"

#include <set>
#include <utility>

#include "graph/ops/cast.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/hybrid.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/taps.hpp"
#include "passes/arithmetic.hpp"
#include "passes/driver.hpp"
#include "passes/gathered_window.hpp"
#include "passes/hybrid.hpp"
#include "passes/rewrites.hpp"
#include "quant/plan.hpp"

namespace tg::quant {
namespace {

using passes::made_by;
using passes::Patch;
using passes::View;
using BinaryKind = ops::Binary::Kind;

constexpr int kNibbleLevels = 16;

/// The floats and the scale of DynamicQuantizeLinear, if `id` is its result less its zero point.
std::optional<std::pair<ValueId, ValueId>> before_dynamic_quantisation(const View& view,
                                                                       ValueId id) {
  const Node* node = made_by(view, id, BinaryKind::Sub);
  if (!node) return std::nullopt;
  do {
    node = view.producer(node->inputs[0]);
  } while (node && node->as<ops::Cast>());
  if (!node || !node->as<ops::Binary>() || node->as<ops::Binary>()->kind != BinaryKind::Add)
    return std::nullopt;
  const Node* rounding = made_by(view, node->inputs[0], ops::Unary::Kind::Round);
  const Node* division = rounding ? made_by(view, rounding->inputs[0], BinaryKind::Div) : nullptr;
  if (!division) return std::nullopt;
  return std::pair(division->inputs[0], division->inputs[1]);
}

/// The moves and the one product with a constant that lead to the int32 value `id`, first to last.
/// `id` becomes the value that they start from.
std::vector<const Node*> integer_product_chain(const View& view, ValueId& id) {
  std::vector<const Node*> chain;
  int products = 0;
  while (const Node* node = view.producer(id)) {
    const bool is_product = node->as<ops::MatMul>() &&
                            view.is_constant(node->inputs[0]) != view.is_constant(node->inputs[1]);
    if (!is_product && !node->traits().rearranges && !node->as<ops::Pad>() &&
        !node->as<ops::Gather>())
      break;
    products += is_product ? 1 : 0;
    chain.insert(chain.begin(), node);
    id = node->inputs[is_product && view.is_constant(node->inputs[0]) ? 1 : 0];
  }
  return products == 1 ? chain : std::vector<const Node*>();
}

/// The node of such a chain on the floats `x`.
ValueId add_on_floats(Patch& patch, const View& view, const Node& node, ValueId x) {
  std::vector<ValueId> operands = node.inputs;
  const size_t own = view.is_constant(operands[0]) ? 1 : 0;
  operands[own] = x;
  if (!node.as<ops::MatMul>()) return patch.add_node(*node.op, operands);
  const Tensor integers = view.value(operands[1 - own]).constant();
  const ValueId weights = operands[1 - own] =
      patch.add_constant(Tensor::from_floats(integers.type.shape, integers.reals()));
  if (own == 1 || integers.type.rank() != 2) return patch.add_node(*node.op, operands);
  return patch.add_node(ops::FullyConnected{}, {x, patch.add_transpose(weights, {1, 0})});
}

/// ConvInteger is read as a Gather of its windows and a MatMul. If `chain` starts so, this adds the
/// Conv of the channels-first floats `x` instead, and takes those nodes off the chain.
ValueId add_as_convolution(Patch& patch, const View& view, std::vector<const Node*>& chain,
                           ValueId x) {
  const auto is_reshape = [](const Node* node) { return node->as<ops::Reshape>() != nullptr; };
  std::vector<const Node*> steps = chain;
  std::erase_if(steps, is_reshape);
  const Shape in = patch.type(x).shape;
  if (steps.size() < 3 || !steps[0]->as<ops::Pad>() || !steps[1]->as<ops::Gather>() ||
      !steps[2]->as<ops::MatMul>() || in.size() < 3 || in.size() > 4)
    return x;
  const Node& product = *steps[2];
  const auto next = std::ranges::find(chain, &product) + 1;
  if (next == chain.end() || !is_reshape(*next) || !view.is_constant(product.inputs[0]) ||
      !view.is_constant(steps[1]->inputs[1]))
    return x;
  const Shape out = view.type((*next)->outputs[0]).shape;
  const auto plane = [](const Shape& shape) {
    return Shape{shape.size() == 4 ? shape[2] : 1, shape.back()};
  };
  const auto* pad = steps[0]->as<ops::Pad>();
  if (out.size() != in.size() || pad->mode != ops::Pad::Mode::Constant ||
      pad->after != Shape{0, 0, 1} || steps[0]->inputs.size() > 1 ||
      view.type(steps[0]->outputs[0]).shape != Shape{in[0], in[1], element_count(plane(in)) + 1} ||
      steps[1]->as<ops::Gather>()->axis != 2)
    return x;
  const auto found = passes::find_gathered_window(view.value(steps[1]->inputs[1]).constant(),
                                                  plane(in), plane(out));
  const Tensor weights = view.value(product.inputs[0]).constant();
  if (!found || weights.type.rank() != 3) return x;
  ops::Conv conv;
  conv.window = found->window;
  conv.groups = weights.type.shape[0];
  const Shape kernel{out[1], in[1] / conv.groups, found->kernel_height, found->kernel_width};
  if (element_count(kernel) != weights.type.elements() || out[0] != in[0] ||
      view.type(product.outputs[0]).shape !=
          Shape{in[0], conv.groups, out[1] / conv.groups, element_count(plane(out))})
    return x;
  patch.sources = product.sources;
  const auto channels_last = [&](ValueId id) { return patch.add_transpose(id, {0, 2, 3, 1}); };
  const ValueId image = patch.add_reshape(x, {in[0], in[1], plane(in)[0], plane(in)[1]});
  const ValueId result = patch.add_node(
      conv, {channels_last(image),
             channels_last(patch.add_constant(Tensor::from_floats(kernel, weights.reals())))});
  chain.erase(chain.begin(), next + 1);
  return patch.add_reshape(patch.add_transpose(result, {0, 3, 1, 2}), out);
}

/// For Cast(integer sums) * (scale of the input * scale of the weights).
std::optional<Patch> integer_product_as_float(const View& view, const Node& node) {
  if (!node.as<ops::Binary>() || node.as<ops::Binary>()->kind != BinaryKind::Mul)
    return std::nullopt;
  const Node* cast = view.producer_of_kind<ops::Cast>(node.inputs[0]);
  const Node* scales = made_by(view, node.inputs[1], BinaryKind::Mul);
  if (!cast || !scales || view.type(cast->inputs[0]).dtype != DType::I32) return std::nullopt;
  ValueId start = cast->inputs[0];
  std::vector<const Node*> chain = integer_product_chain(view, start);
  const auto source = chain.empty() ? std::nullopt : before_dynamic_quantisation(view, start);
  if (!source || std::ranges::count(scales->inputs, source->second) != 1 ||
      view.type(source->first).shape != view.type(start).shape)
    return std::nullopt;
  Patch patch(view, node);
  ValueId x = add_as_convolution(patch, view, chain, source->first);
  for (const Node* link : chain) {
    patch.sources = link->sources;
    x = add_on_floats(patch, view, *link, x);
  }
  return patch.yield(*node.op, {x, scales->inputs[scales->inputs[0] == source->second ? 1 : 0]});
}

/// The longest block, of 32 or more, in none of which the weights have more levels than a nibble.
std::optional<int64_t> nibble_block_size(const Tensor& weights) {
  const Reals numbers(weights);
  const int64_t depth = weights.type.shape.back();
  const auto has_few_levels = [&](int64_t size) {
    for (int64_t row = 0; row < std::ssize(numbers); row += depth) {
      for (int64_t first = 0; first < depth; first += size) {
        const auto block = numbers.subspan(row + first, std::min(size, depth - first));
        if (std::set(block.begin(), block.end()).size() > kNibbleLevels) return false;
      }
    }
    return true;
  };
  std::optional<int64_t> longest;
  for (int64_t size = 2 * kNibbleLevels;
       size < depth && size <= kLargestGroup && has_few_levels(size); size *= 2)
    longest = size;
  // Few levels in a whole row come from pruning, from clustering, or from an average.
  return longest && has_few_levels(depth) ? std::nullopt : longest;
}

}  // namespace

bool restore_float_layers(Graph& graph) {
  const auto count_integer_products = [&] {
    return std::ranges::count_if(graph.nodes, [&](const Node& node) {
      return node.as<ops::Hybrid>() ||
             (node.as<ops::MatMul>() && graph.type(node.outputs[0]).dtype == DType::I32);
    });
  };
  const bool has_recurrence = passes::dequantise_recurrent_weights(graph);
  const auto before = count_integer_products();
  if (before == 0) return has_recurrence;
  using passes::hybrid_as_float;
  using passes::remove_dead_node;
  const passes::Pass pass{"restore float layers",
                          {TG_REWRITE(remove_dead_node), TG_REWRITE(hybrid_as_float),
                           TG_REWRITE(integer_product_as_float)}};
  passes::run_passes(graph, {&pass, 1});
  return has_recurrence || count_integer_products() < before;
}

void dequantise_weights_in_graph(Graph& graph) {
  for (Node& node : std::exchange(graph.nodes, {})) {
    // A model file's writer spreads a dilated kernel out, for which it must be a constant.
    const auto* transposed = node.as<ops::ConvTranspose>();
    const bool is_spread =
        transposed && transposed->window.y.dilation * transposed->window.x.dilation > 1;
    if (has_weights(node) && graph.values[node.inputs[1]].origin && !is_spread) {
      const Value weights = graph.values[node.inputs[1]];
      const ValueId stored = graph.add_constant(weights.name, *weights.origin);
      graph.values[node.inputs[1]] = {weights.name + "/float32", weights.type};
      graph.nodes.push_back(
          {std::make_shared<ops::Convert>(), {stored}, {node.inputs[1]}, node.sources});
    }
    graph.nodes.push_back(std::move(node));
  }
}

bool has_nibble_weights(const Graph& graph) {
  return std::ranges::any_of(graph.values, [](const Value& value) {
    // A few small numbers, or the ones and zeros of a selection, may be meant as bytes.
    constexpr int64_t kLeastWeights = 64;
    if (!value.is_constant() || value.type.rank() < 2) return false;
    const Tensor stored = value.origin.value_or(value.constant());
    if (!stored.type.quant || stored.type.elements() < kLeastWeights) return false;
    if (stored.type.dtype == DType::U8) {
      const int most = std::ranges::max(stored.as<uint8_t>());
      return most >= kNibbleLevels / 2 && most < kNibbleLevels;
    }
    if (stored.type.dtype != DType::I8) return false;
    const auto [least, most] = std::ranges::minmax(stored.as<int8_t>());
    return least >= -kNibbleLevels / 2 && least < 0 && most < kNibbleLevels / 2;
  });
}

std::optional<BlockWeights> find_block_weights(const Graph& graph) {
  BlockWeights found{kLargestGroup};
  int64_t majority = 0;
  for (const Node& node : graph.nodes) {
    if (treatment_of(graph, node) != Treatment::Weighted) continue;
    const Value& weights = graph.values[node.inputs[1]];
    const std::optional<int64_t> size =
        weights.origin ? std::nullopt : nibble_block_size(weights.constant());
    majority += size ? weights.type.elements() : -weights.type.elements();
    found.block_size = std::min(found.block_size, size.value_or(kLargestGroup));
    if (!size) found.others.push_back(&node);
  }
  return majority > 0 ? std::optional(found) : std::nullopt;
}

}  // namespace tg::quant
