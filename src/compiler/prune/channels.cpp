#include "compiler/prune/channels.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/math.hpp"
#include "compiler/prune/ranges.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/requantisation.hpp"
#include "graph/ops/reshape.hpp"
#include "passes/channel_groups.hpp"

namespace tg::compiler {
namespace {

using passes::ChannelGroups;

/// What is found out about one of the ChannelGroups.
struct Group {
  int64_t count = 0;
  bool is_fixed = true;
  bool has_sparse_reader = false;
  std::vector<bool> is_read;
  std::vector<double> weight_size;  ///< A sum of logarithms of its weights' mean sizes.
  Shape kept;
};

/// Whether at most two of every four neighbouring input channels have a weight, as in 2:4 sparsity.
bool has_two_in_four(std::span<const int16_t> weights, int64_t depth) {
  for (size_t first = 0; depth % 4 == 0 && first < weights.size(); first += 4) {
    if (std::ranges::count(weights.subspan(first, 4), 0) < 2) return false;
  }
  return depth % 4 == 0;
}

/// The indices `picks` of one axis of a tensor.
Tensor picked(const Tensor& tensor, int axis, const Shape& picks) {
  TensorType type = tensor.type;
  const int64_t run = stride_of(type.shape, axis) * byte_width(type.dtype);
  const int64_t whole = run * std::exchange(type.shape[axis], std::ssize(picks));
  if (type.quant && type.quant->is_per_axis() && type.quant->axis == axis)
    type.quant = type.quant->picked(picks);
  Tensor result = Tensor::zeros(type);
  uint8_t* to = result.storage->data();
  for (int64_t start = 0; start < tensor.type.bytes(); start += whole) {
    for (const int64_t pick : picks) to = std::copy_n(&tensor.bytes()[start + pick * run], run, to);
  }
  return result;
}

class Pruner {
 public:
  explicit Pruner(Graph& graph)
      : graph_(graph), sets_(graph, has_channel_ranges), groups_(graph.values.size()) {}

  void run() {
    for (ValueId id = 0; id < std::ssize(groups_); ++id) {
      if (const int64_t count = sets_.count(id); count > 0 && sets_.leader(id) == id)
        groups_[id] = {count, false, false, std::vector<bool>(count), std::vector<double>(count)};
    }
    find_read_channels();
    for (Group& group : groups_) choose_channels(group);
    for (size_t index = 0; index < graph_.nodes.size(); ++index)
      narrow_constants(graph_.nodes[index], sets_.role(index));
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      if (sets_.role(index) != Role::Opaque) narrow_result(graph_.nodes[index]);
    }
  }

 private:
  using Role = ChannelGroups::Role;

  Group& group_of(ValueId id) { return groups_[sets_.leader(id)]; }
  int64_t channels(ValueId id) const { return graph_.type(id).shape.back(); }

  /// A channel is read if a weight of a channel that is read itself meets it. A sweep from the end
  /// finds all but those that a residual connection carries back.
  void find_read_channels() {
    std::vector<std::vector<bool>> is_done(graph_.nodes.size());
    for (bool has_grown = true; std::exchange(has_grown, false);) {
      for (size_t index = graph_.nodes.size(); index-- > 0;) {
        if (sets_.role(index) == Role::Mixing)
          has_grown |= follow_filters(graph_.nodes[index], is_done[index]);
      }
    }
  }

  /// Looks at the filters that are read and not yet `is_done`, and says whether there were any.
  bool follow_filters(const Node& node, std::vector<bool>& is_done) {
    Group& in = group_of(node.inputs[0]);
    Group& out = group_of(node.outputs[0]);
    const int64_t depth = channels(node.inputs[0]);
    is_done.resize(channels(node.outputs[0]));
    Shape filters;
    for (int64_t filter = 0; filter < std::ssize(is_done); ++filter) {
      if (!is_done[filter] && (out.is_fixed || out.is_read[filter % out.count]))
        filters.push_back(filter);
    }
    if (filters.empty() || (in.is_fixed && out.is_fixed)) return false;
    const std::vector<int16_t> weights =
        ops::centred_weights(graph_.values[node.inputs[1]].constant());
    const int64_t length = std::ssize(weights) / std::ssize(is_done);
    const auto size_of = [](int64_t sum, int64_t count) {
      return std::log(1 + static_cast<double>(sum) / static_cast<double>(count));
    };
    in.has_sparse_reader |= has_two_in_four(weights, depth);
    std::vector<int64_t> by_input(depth);
    for (const int64_t filter : filters) {
      is_done[filter] = true;
      int64_t sum = 0;
      for (int64_t tap = filter * length; tap < (filter + 1) * length; tap += depth) {
        for (int64_t i = 0; i < depth; ++i) {
          by_input[i] += std::abs(weights[tap + i]);
          sum += std::abs(weights[tap + i]);
        }
      }
      if (!out.is_fixed)
        out.weight_size[filter % out.count] += size_of(sum, length) * static_cast<double>(length);
    }
    const int64_t column = std::ssize(filters) * length / depth;
    for (int64_t i = 0; i < depth && !in.is_fixed; ++i) {
      in.is_read[i % in.count] = in.is_read[i % in.count] || by_input[i] > 0;
      in.weight_size[i % in.count] += size_of(by_input[i], column) * static_cast<double>(column);
    }
    return true;
  }

  static void choose_channels(Group& group) {
    if (group.count == 0) return;
    const int64_t read = std::max<int64_t>(std::ranges::count(group.is_read, true), 1);
    group.kept.resize(group.count);
    std::iota(group.kept.begin(), group.kept.end(), 0);
    // Another order would undo the sparsity, which saves half of the work.
    if (group.has_sparse_reader && 2 * read > group.count) return;
    std::ranges::stable_sort(group.kept, {}, [&](int64_t channel) {
      return std::pair(!group.is_read[channel], -group.weight_size[channel]);
    });
    group.kept.resize(std::min(round_up(read, passes::kChannelGranule), group.count));
  }

  /// The indices that stay of a value's last axis; nothing if it is left as it is.
  std::optional<Shape> picks_of(ValueId id) {
    const Group& group = group_of(id);
    if (group.is_fixed) return std::nullopt;
    Shape picks;
    for (int64_t first = 0; first < channels(id); first += group.count) {
      for (const int64_t channel : group.kept) picks.push_back(first + channel);
    }
    return picks;
  }

  void narrow_constants(Node& node, Role role) {
    if (role == Role::Opaque) return;
    const auto narrow = [&](size_t operand, int axis, const Shape& picks) {
      const Value old = graph_.values[node.inputs[operand]];
      node.inputs[operand] = graph_.add_constant(old.name, picked(old.constant(), axis, picks));
    };
    const auto last_axis = [&](size_t operand) {
      return graph_.type(node.inputs[operand]).rank() - 1;
    };
    if (role == Role::Mixing) {
      if (const auto picks = picks_of(node.inputs[0])) narrow(1, last_axis(1), *picks);
    }
    const std::optional<Shape> picks = picks_of(node.outputs[0]);
    for (size_t operand = 0; picks && operand < node.inputs.size(); ++operand) {
      if (node.traits().has_weights && operand > 0) {
        narrow(operand, 0, *picks);
      } else if (node.as<ops::Binary>() && graph_.values[node.inputs[operand]].is_constant() &&
                 ChannelGroups::follows_result(graph_, node, operand)) {
        narrow(operand, last_axis(operand), *picks);
      }
    }
  }

  void narrow_result(Node& node) {
    const std::optional<Shape> picks = picks_of(node.outputs[0]);
    if (!picks) return;
    Shape& shape = graph_.values[node.outputs[0]].type.shape;
    shape.back() = std::ssize(*picks);
    if (node.as<ops::Reshape>()) {
      auto reshape = std::make_shared<ops::Reshape>();
      reshape->shape = shape;
      node.op = reshape;
    } else if (const auto* conv = node.as<ops::Conv>(); conv && conv->groups > 1) {
      auto depthwise = std::make_shared<ops::Conv>(*conv);
      depthwise->groups = shape.back();
      node.op = depthwise;
    }
  }

  Graph& graph_;
  ChannelGroups sets_;
  std::vector<Group> groups_;  ///< By the value that leads each.
};

}  // namespace

void drop_unread_channels(Graph& graph) { Pruner(graph).run(); }

}  // namespace tg::compiler
