#include "passes/channel_groups.hpp"

#include <algorithm>
#include <numeric>

#include "graph/ops/binary.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/resize.hpp"
#include "graph/ops/unary.hpp"

namespace tg::passes {
namespace {

ChannelGroups::Role role_of(const Graph& graph, const Uses& uses, const Node& node) {
  using enum ChannelGroups::Role;
  const TensorType& input = graph.type(node.inputs[0]);
  if (has_own_filters(graph, uses, node)) {
    const int64_t groups = node.as<ops::Conv>() ? node.as<ops::Conv>()->groups : 1;
    if (groups == 1) return Mixing;
    const bool is_depthwise =
        groups == input.shape.back() && groups == graph.type(node.outputs[0]).shape.back();
    return is_depthwise ? Channelwise : Opaque;
  }
  const auto* pad = node.as<ops::Pad>();
  const auto* reduce = node.as<ops::Reduce>();
  const bool keeps_channels = node.as<ops::Reshape>() || node.as<ops::Pool>() ||
                              node.as<ops::Resize>() || node.as<ops::Unary>() ||
                              node.as<ops::Clamp>() || node.as<ops::Convert>() ||
                              node.as<ops::Cast>() || node.as<ops::Binary>() ||
                              (pad && pad->before.back() == 0 && pad->after.back() == 0) ||
                              (reduce && std::ranges::count(reduce->axes, input.rank() - 1) == 0);
  return keeps_channels ? Channelwise : Opaque;
}

}  // namespace

bool has_channels(const TensorType& type) {
  constexpr int64_t kMostChannels = 1 << 16;
  return !(type.quant && type.quant->is_per_axis()) && type.rank() > 0 && type.elements() > 0 &&
         type.shape.back() <= kMostChannels;
}

bool has_own_filters(const Graph& graph, const Uses& uses, const Node& node) {
  if (!node.as<ops::Conv>() && !node.as<ops::FullyConnected>()) return false;
  const auto is_constant = [&](ValueId id) { return graph.values[id].is_constant(); };
  return std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_constant) &&
         uses.readers[node.inputs[1]].size() == 1 &&
         !node.op->obstacle(graph.types(node.inputs), graph.types(node.outputs));
}

bool ChannelGroups::follows_result(const Graph& graph, const Node& node, size_t operand) {
  if (!node.as<ops::Binary>()) return operand == 0;
  const TensorType& type = graph.type(node.inputs[operand]);
  return type.rank() > 0 && type.shape.back() == graph.type(node.outputs[0]).shape.back();
}

ChannelGroups::ChannelGroups(const Graph& graph, bool (*may_change)(const TensorType&))
    : counts_(graph.values.size()) {
  const Uses uses(graph);
  Sets sets(graph.values.size());
  std::vector<ValueId> fixed = graph.inputs;
  fixed.insert(fixed.end(), graph.outputs.begin(), graph.outputs.end());
  for (const Node& node : graph.nodes) {
    const bool is_open = node.outputs.size() == 1 && !node.inputs.empty() &&
                         may_change(graph.type(node.inputs[0])) &&
                         may_change(graph.type(node.outputs[0]));
    const Role role = roles_.emplace_back(is_open ? role_of(graph, uses, node) : Role::Opaque);
    if (role == Role::Opaque) fixed.insert(fixed.end(), node.outputs.begin(), node.outputs.end());
    for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
      const ValueId id = node.inputs[operand];
      const bool is_constant = graph.values[id].is_constant();
      const bool follows = role == Role::Channelwise && follows_result(graph, node, operand);
      if (follows && !(is_constant && node.as<ops::Binary>())) sets.join(node.outputs[0], id);
      if (is_constant || (!follows && role != Role::Mixing)) fixed.push_back(id);
    }
  }
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    int64_t& count = counts_[leaders_.emplace_back(sets.leader(id))];
    if (may_change(graph.type(id))) count = std::gcd(count, graph.type(id).shape.back());
  }
  for (const ValueId id : fixed) counts_[leader(id)] = 0;
}

}  // namespace tg::passes
