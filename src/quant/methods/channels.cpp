#include "quant/methods/channels.hpp"

#include "graph/ops/binary.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/layer_norm.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/resize.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/transpose.hpp"
#include "graph/ops/unary.hpp"
#include "graph/taps.hpp"

namespace tg::quant {
namespace {

using namespace ops;

constexpr Range kWidest{1e-4F, 1e4F};
constexpr Range kFixed{1, 1};

/// A constant that the model stores quantised keeps its scales.
bool is_changeable(const Graph& graph, ValueId id) {
  const Value& value = graph.values[id];
  return value.is_constant() && value.type.dtype == DType::F32 && !value.origin;
}

/// Whether f(s x) = s f(x) along the last axis, for positive s.
bool is_homogeneous(const Graph& graph, const Node& node) {
  const int64_t last = graph.type(node.inputs[0]).rank() - 1;
  if (const auto* op = node.as<Unary>())
    return op->kind == Unary::Kind::LeakyRelu || op->kind == Unary::Kind::Abs ||
           op->kind == Unary::Kind::Neg;
  if (const auto* op = node.as<Reduce>())
    return op->kind != Reduce::Kind::Product && std::ranges::count(op->axes, last) == 0;
  if (const auto* op = node.as<Transpose>()) return op->order.back() == last;
  if (const auto* op = node.as<Gather>()) return op->axis != last;
  if (const auto* op = node.as<Pad>())
    return node.inputs.size() == 1 && op->before.back() == 0 && op->after.back() == 0;
  return node.as<Pool>() || node.as<Resize>() || node.as<Clamp>() || node.as<Reshape>();
}

}  // namespace

ChannelClasses::ChannelClasses(const Graph& graph, const Statistics& statistics,
                               const Choices& choices)
    : links(graph.nodes.size()), first_slots_{0} {
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    const TensorType& type = graph.type(id);
    const auto count = std::ssize(statistics[id].channels);
    const bool has_slots = type.dtype == DType::F32 && type.rank() > 0 &&
                           count == type.shape.back() && !graph.values[id].is_constant();
    first_slots_.push_back(slots() + static_cast<int32_t>(has_slots ? count : 0));
  }
  limits.assign(slots(), kWidest);
  for (const ValueId id : graph.inputs) fix(id);
  for (const ValueId id : graph.outputs) fix(id);
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (!statistics[id].huge.is_empty()) fix(id);
  }
  Sets sets(slots());
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    const Role role = roles.emplace_back(role_of(graph, index, choices));
    if (role == Role::Normalises) fix(node.inputs[0]);
    if (role == Role::Blocks) {
      links[index].clear();
      for (const ValueId id : node.inputs) fix(id);
      for (const ValueId id : node.outputs) fix(id);
    } else {
      respect_bounds(node, statistics);
    }
    for (const Link& one : links[index]) sets.join(one.from, one.to);
  }
  for (int32_t slot = 0; slot < slots(); ++slot) {
    Range& shared = limits[class_by_slot.emplace_back(sets.leader(slot))];
    shared = shared.within(limits[slot]);
  }
}

void ChannelClasses::fix(ValueId id) {
  std::fill_n(limits.begin() + first_slot(id), channels(id), kFixed);
}

void ChannelClasses::respect_bounds(const Node& node, const Statistics& statistics) {
  const Bounds* bounds = bounds_of(*node.op);
  if (!bounds) return;
  const ValueId id = node.outputs[0];
  if ((bounds->min != 0 && bounds->min != Bounds{}.min) || bounds->max < 0) return fix(id);
  if (bounds->max == 0 || bounds->max == Bounds{}.max) return;
  for (int32_t i = 0; i < channels(id); ++i) {
    const float room = bounds->max / std::max(statistics[id].channels[i].range.max, 1e-30F);
    Range& limit = limits[first_slot(id) + i];
    limit = limit.within(room > 1.2F ? Range{0, room} : kFixed);
  }
}

ChannelClasses::Role ChannelClasses::role_of(const Graph& graph, size_t index,
                                             const Choices& choices) {
  const Node& node = graph.nodes[index];
  if (node.inputs.empty() || node.outputs.size() != 1 || channels(node.outputs[0]) == 0)
    return Role::Blocks;
  const bool has_own_constants = channels(node.inputs[0]) > 0 &&
                                 std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                                             [&](ValueId id) { return is_changeable(graph, id); });
  if (has_weights(node)) return has_own_constants ? Role::Absorbs : Role::Blocks;
  if (node.as<LayerNorm>()) return has_own_constants ? Role::Normalises : Role::Blocks;
  if (node.as<Binary>() && node.as<Binary>()->kind == Binary::Kind::Mul && has_own_constants &&
      choices.format(index).activations == Precision::Float32 &&
      channels(node.inputs[0]) == channels(node.outputs[0])) {
    return Role::Absorbs;
  }
  return link(graph, node, links[index]) ? Role::Passes : Role::Blocks;
}

/// A Reshape may repeat the channels along a longer axis, or fold them into a shorter one.
bool ChannelClasses::link_all(ValueId from, ValueId to, std::vector<Link>& found) const {
  const int32_t most = std::max(channels(from), channels(to));
  if (channels(from) == 0 || most % channels(from) != 0 || most % channels(to) != 0) return false;
  for (int32_t i = 0; i < most; ++i)
    found.push_back({first_slot(from) + i % channels(from), first_slot(to) + i % channels(to)});
  return true;
}

bool ChannelClasses::link(const Graph& graph, const Node& node, std::vector<Link>& found) {
  if (node.as<Binary>()) return link_binary(graph, node, found);
  const ValueId x = node.inputs[0];
  const ValueId y = node.outputs[0];
  if (channels(x) == 0) return false;
  if (is_homogeneous(graph, node)) return link_all(x, y, found);
  const int64_t last = graph.type(x).rank() - 1;
  const auto pick = [&](ValueId from, int64_t source, int64_t place) {
    found.push_back({first_slot(from) + static_cast<int32_t>(source),
                     first_slot(y) + static_cast<int32_t>(place)});
  };
  if (const auto* concat = node.as<Concat>()) {
    int64_t place = 0;
    for (const ValueId id : node.inputs) {
      if (channels(id) == 0) return false;
      for (int32_t i = 0; i < channels(id); ++i) pick(id, i, concat->axis == last ? place++ : i);
    }
  } else if (const auto* slice = node.as<Slice>()) {
    for (int32_t i = 0; i < channels(y); ++i)
      pick(x, slice->start.back() + i * slice->step.back(), i);
  } else if (node.as<Gather>() && graph.values[node.inputs[1]].is_constant() &&
             graph.type(node.inputs[1]).rank() == 1) {
    const std::vector<int64_t> indices = graph.values[node.inputs[1]].constant().ints();
    for (int32_t i = 0; i < channels(y); ++i) pick(x, gathered_index(indices[i], channels(x)), i);
  } else if (node.as<Pad>() && node.inputs.size() == 1 &&
             node.as<Pad>()->mode == Pad::Mode::Constant) {
    for (int32_t i = 0; i < channels(x); ++i) pick(x, i, node.as<Pad>()->before.back() + i);
  }
  return !found.empty();
}

bool ChannelClasses::link_binary(const Graph& graph, const Node& node, std::vector<Link>& found) {
  using enum Binary::Kind;
  const Binary::Kind kind = node.as<Binary>()->kind;
  const ValueId y = node.outputs[0];
  ValueId a = node.inputs[0];
  ValueId b = node.inputs[1];
  const auto passes = [&](ValueId id) {
    return channels(id) == channels(y) && link_all(id, y, found);
  };
  if (kind == Add || kind == Sub || kind == Min || kind == Max) {
    // A constant of one number would have to become one for each channel, which costs it precision.
    const auto follows = [&](ValueId id) {
      return passes(id) || (is_changeable(graph, id) && graph.type(id).rank() > 0 &&
                            graph.type(id).shape.back() == channels(y));
    };
    return follows(a) && follows(b);
  }
  if ((kind != Mul && kind != Div && kind != Prelu) || a == b) return false;
  // The factor goes with the features, and not with their gate.
  if (kind == Mul && (channels(a) == 0 ||
                      (channels(b) > 0 && graph.type(a).elements() < graph.type(b).elements())))
    std::swap(a, b);
  fix(b);
  return passes(a);
}

}  // namespace tg::quant
