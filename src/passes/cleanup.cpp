// Rewrites that remove work which is not needed at run time.
#include <algorithm>

#include "base/error.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/transpose.hpp"
#include "graph/origin.hpp"
#include "graph/text.hpp"
#include "passes/rewrites.hpp"

namespace tg::passes {
namespace {

using namespace ops;

/// A folded constant may take this many bytes, or this many times those of its operands.
constexpr int64_t kSmallConstantBytes = 64 << 10;
constexpr int64_t kMaxGrowth = 8;
constexpr int64_t kMostNeutralElements = 1 << 16;

/// Whether a float Binary adds 0 or multiplies by 1.
bool has_neutral_operand(const View& view, const Node& node, const Binary& op) {
  const bool adds = op.kind == Binary::Kind::Add || op.kind == Binary::Kind::Sub;
  const bool scales = op.kind == Binary::Kind::Mul || op.kind == Binary::Kind::Div;
  const Value& operand = view.value(node.inputs[1]);
  if (!(adds || scales) || !op.bounds.is_open() || !operand.is_constant() ||
      !is_float(operand.type.dtype) || operand.type.elements() > kMostNeutralElements) {
    return false;
  }
  const std::vector<double> numbers = operand.constant().doubles();
  return std::count(numbers.begin(), numbers.end(), adds ? 0 : 1) == std::ssize(numbers);
}

/// For a node whose output has the type of its first input.
bool changes_nothing(const View& view, const Node& node) {
  if (const auto* op = node.as<Transpose>()) {
    return std::is_sorted(op->order.begin(), op->order.end());
  }
  if (const auto* op = node.as<Slice>()) {
    return std::all_of(op->start.begin(), op->start.end(), [](int64_t at) { return at == 0; });
  }
  if (const auto* op = node.as<Clamp>()) return op->bounds.is_open();
  if (const auto* op = node.as<Binary>()) return has_neutral_operand(view, node, *op);
  return node.as<Reshape>() || node.as<Pad>() || node.as<Cast>() || node.as<Convert>() ||
         node.as<Concat>();
}

bool only_selects(const Node& node) {
  const auto* pool = node.as<Pool>();
  return node.traits().rearranges || node.as<Slice>() || node.as<Gather>() ||
         (pool && pool->kind == Pool::Kind::Max && pool->bounds.is_open());
}

/// Whether a Cast between these types only widens quantised numbers.
bool keeps_real_numbers(const TensorType& from, const TensorType& to) {
  return from.quant && from.quant == to.quant && lowest(to.dtype) <= lowest(from.dtype) &&
         highest(to.dtype) >= highest(from.dtype);
}

}  // namespace

std::optional<Patch> remove_dead_node(const View& view, const Node& node) {
  const auto is_used = [&](ValueId id) { return view.use_count(id) > 0; };
  if (std::any_of(node.outputs.begin(), node.outputs.end(), is_used)) return std::nullopt;
  return Patch(view, node);
}

std::optional<Patch> fold_constants(const View& view, const Node& node) {
  const auto is_constant = [&](ValueId id) { return view.is_constant(id); };
  if (node.outputs.size() != 1 ||
      !std::all_of(node.inputs.begin(), node.inputs.end(), is_constant)) {
    return std::nullopt;
  }
  std::vector<Tensor> inputs;
  std::vector<TensorType> types;
  int64_t input_bytes = 0;
  for (const ValueId id : node.inputs) {
    inputs.push_back(view.value(id).constant());
    input_bytes += types.emplace_back(view.type(id)).bytes();
  }
  const TensorType& type = view.type(node.outputs[0]);
  if (type.bytes() > std::max(kSmallConstantBytes, kMaxGrowth * input_bytes) ||
      node.op->obstacle(types, {&type, 1})) {
    return std::nullopt;
  }
  Patch patch(view, node);
  patch.yield(patch.add_constant(
      in_context([&] { return describe(node); }, [&] { return fold(*node.op, inputs, type); })));
  if (node.inputs.size() == 1)
    patch.values.back().origin = folded_origin(*node.op, view.value(node.inputs[0]), type);
  return patch;
}

std::optional<Patch> share_equal_node(const View& view, const Node& node) {
  // Past this many readers, comparing each with each would take too long.
  constexpr int64_t kMostReaders = 256;
  const auto varying = std::find_if(node.inputs.begin(), node.inputs.end(),
                                    [&](ValueId id) { return !view.is_constant(id); });
  if (varying == node.inputs.end() || view.use_count(*varying) > kMostReaders) return std::nullopt;
  const auto same_value = [&](ValueId a, ValueId b) {
    if (a == b) return true;
    if (!view.is_constant(a) || !view.is_constant(b) || view.type(a) != view.type(b)) return false;
    const TensorBytes& one = *view.value(a).data;
    const TensorBytes& other = *view.value(b).data;
    // Comparing deferred weights would read them.
    return one.is_deferred() ? &one == &other : one == other;
  };
  const auto same_type = [&](ValueId a, ValueId b) { return view.type(a) == view.type(b); };
  for (const Node* twin : view.earlier_readers(*varying)) {
    if (twin->op->name() == node.op->name() &&
        std::equal(node.outputs.begin(), node.outputs.end(), twin->outputs.begin(),
                   twin->outputs.end(), same_type) &&
        std::equal(node.inputs.begin(), node.inputs.end(), twin->inputs.begin(), twin->inputs.end(),
                   same_value) &&
        same_operator(*node.op, *twin->op)) {
      Patch patch(view, node);
      patch.results = twin->outputs;
      return patch;
    }
  }
  return std::nullopt;
}

std::optional<Patch> remove_identity(const View& view, const Node& node) {
  if (node.inputs.empty() || view.type(node.inputs[0]) != view.type(node.outputs[0]) ||
      !changes_nothing(view, node)) {
    return std::nullopt;
  }
  return Patch(view, node).yield(node.inputs[0]);
}

std::optional<Patch> merge_reshapes(const View& view, const Node& node) {
  const Node* first = node.as<Reshape>() ? view.producer_of_kind<Reshape>(node.inputs[0]) : nullptr;
  if (!first) return std::nullopt;
  return Patch(view, node).yield(*node.op, first->inputs);
}

std::optional<Patch> merge_casts(const View& view, const Node& node) {
  const bool converts = node.as<Convert>();
  const Node* first =
      converts || node.as<Cast>() ? view.producer_of_kind<Cast>(node.inputs[0]) : nullptr;
  if (!first) return std::nullopt;
  const TensorType& from = view.type(first->inputs[0]);
  const TensorType& to = view.type(node.inputs[0]);
  if (converts ? !keeps_real_numbers(from, to) : from.dtype != to.dtype) return std::nullopt;
  return Patch(view, node).yield(*node.op, first->inputs);
}

std::optional<Patch> hoist_cast(const View& view, const Node& node) {
  if (!node.as<Cast>()) return std::nullopt;
  const TensorType& output = view.type(node.outputs[0]);
  const Node* selector = view.producer(node.inputs[0]);
  if (!output.quant || output.quant->is_per_axis() || !selector || !only_selects(*selector))
    return std::nullopt;
  const Node* first = selector;
  while (first && only_selects(*first)) first = view.producer(first->inputs[0]);
  if (!first || !first->as<Cast>() || !view.type(first->inputs[0]).same_encoding(output) ||
      view.type(first->outputs[0]).dtype != output.dtype) {
    return std::nullopt;
  }
  Patch patch(view, node);
  patch.merge_sources(*selector);
  std::vector<ValueId> operands = selector->inputs;
  operands[0] =
      patch.add_node(Cast(), {operands[0]}, output.with_shape(view.type(operands[0]).shape));
  return patch.yield(*selector->op, operands);
}

}  // namespace tg::passes
