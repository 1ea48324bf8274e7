#include "compiler/prune/channels.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/math.hpp"
#include "base/sets.hpp"
#include "compiler/prune/ranges.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/requantisation.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/resize.hpp"
#include "graph/ops/unary.hpp"

namespace tg::compiler {
namespace {

/// Arrays work on at least this many channels at once, and fewer would misalign the pixels.
constexpr int64_t kGranule = 8;

/// Values that must keep the same channels. Index i of each one's last axis belongs to channel
/// i % count, so that a flattened image is in the group of the image.
struct Group {
  int64_t count = 0;
  bool is_fixed = false;  ///< Something other than the layers here sees it.
  std::vector<bool> is_read;
  std::vector<double> weight_size;  ///< A sum of logarithms of its weights' mean sizes.
  Shape kept;
};

/// The indices `picks` of one axis of a tensor.
Tensor picked(const Tensor& tensor, int axis, const Shape& picks) {
  TensorType type = tensor.type;
  const int64_t run = stride_of(type.shape, axis) * byte_width(type.dtype);
  const int64_t whole = run * std::exchange(type.shape[axis], std::ssize(picks));
  if (type.quant && type.quant->is_per_axis() && type.quant->axis == axis) {
    type.quant = Quantisation{.axis = axis};
    for (const int64_t pick : picks) {
      type.quant->scales.push_back(tensor.type.quant->scale(pick));
      type.quant->zero_points.push_back(tensor.type.quant->zero_point(pick));
    }
  }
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
      : graph_(graph), uses_(graph), sets_(graph.values.size()), groups_(graph.values.size()) {}

  void run() {
    form_groups();
    find_read_channels();
    for (Group& group : groups_) choose_channels(group);
    for (size_t index = 0; index < graph_.nodes.size(); ++index)
      narrow_constants(graph_.nodes[index], roles_[index]);
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      if (roles_[index] != Role::Opaque) narrow_result(graph_.nodes[index]);
    }
  }

 private:
  enum class Role : uint8_t {
    Opaque,
    Mixing,       ///< Each output channel has weights for all input channels.
    Channelwise,  ///< Each output channel depends on that channel of the inputs alone.
  };

  Group& group_of(ValueId id) { return groups_[sets_.leader(id)]; }
  int64_t channels(ValueId id) const { return graph_.type(id).shape.back(); }

  Role role_of(const Node& node) const {
    if (node.outputs.size() != 1 || node.inputs.empty() ||
        !has_channel_ranges(graph_.type(node.outputs[0])) ||
        !has_channel_ranges(graph_.type(node.inputs[0])))
      return Role::Opaque;
    const int64_t count = channels(node.outputs[0]);
    if (has_own_filters(graph_, uses_, node)) {
      const int64_t groups = node.as<ops::Conv>() ? node.as<ops::Conv>()->groups : 1;
      if (groups == 1) return Role::Mixing;
      return groups == count && groups == channels(node.inputs[0]) ? Role::Channelwise
                                                                   : Role::Opaque;
    }
    const auto* pad = node.as<ops::Pad>();
    const auto* reduce = node.as<ops::Reduce>();
    const bool keeps_channels =
        node.as<ops::Reshape>() || node.as<ops::Pool>() || node.as<ops::Resize>() ||
        node.as<ops::Unary>() || node.as<ops::Clamp>() || node.as<ops::Convert>() ||
        node.as<ops::Cast>() || node.as<ops::Binary>() ||
        (pad && pad->before.back() == 0 && pad->after.back() == 0) ||
        (reduce && std::ranges::count(reduce->axes, graph_.type(node.inputs[0]).rank() - 1) == 0);
    return keeps_channels ? Role::Channelwise : Role::Opaque;
  }

  /// Whether an operand of a channelwise node has the channels of its result.
  bool follows_result(const Node& node, size_t operand) const {
    if (!node.as<ops::Binary>()) return operand == 0;
    const TensorType& type = graph_.type(node.inputs[operand]);
    return type.rank() > 0 && type.shape.back() == channels(node.outputs[0]);
  }

  void form_groups() {
    std::vector<ValueId> fixed = graph_.inputs;
    fixed.insert(fixed.end(), graph_.outputs.begin(), graph_.outputs.end());
    for (const Node& node : graph_.nodes) {
      const Role role = roles_.emplace_back(role_of(node));
      if (role == Role::Opaque) fixed.insert(fixed.end(), node.outputs.begin(), node.outputs.end());
      for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
        const ValueId id = node.inputs[operand];
        const bool is_constant = graph_.values[id].is_constant();
        if (role == Role::Channelwise && follows_result(node, operand)) {
          if (!is_constant || !node.as<ops::Binary>()) sets_.join(node.outputs[0], id);
          if (is_constant) fixed.push_back(id);
        } else if (role != Role::Mixing || is_constant) {
          fixed.push_back(id);
        }
      }
    }
    for (const ValueId id : fixed) group_of(id).is_fixed = true;
    for (ValueId id = 0; id < std::ssize(groups_); ++id) {
      Group& group = group_of(id);
      if (!group.is_fixed && has_channel_ranges(graph_.type(id)))
        group.count = std::gcd(group.count, channels(id));
    }
    for (Group& group : groups_) {
      group.is_read.resize(group.count);
      group.weight_size.resize(group.count);
    }
  }

  /// A channel is read if a weight of a channel that is read itself meets it. A sweep from the end
  /// finds all but those that a residual connection carries back.
  void find_read_channels() {
    std::vector<std::vector<bool>> is_done(graph_.nodes.size());
    for (bool has_grown = true; std::exchange(has_grown, false);) {
      for (size_t index = graph_.nodes.size(); index-- > 0;) {
        if (roles_[index] == Role::Mixing)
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
    std::ranges::stable_sort(group.kept, {}, [&](int64_t channel) {
      return std::pair(!group.is_read[channel], -group.weight_size[channel]);
    });
    group.kept.resize(std::min(round_up(read, kGranule), group.count));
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
                 follows_result(node, operand)) {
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
  Uses uses_;
  Sets sets_;
  std::vector<Group> groups_;  ///< By the value that leads each.
  std::vector<Role> roles_;    ///< By node.
};

}  // namespace

void drop_unread_channels(Graph& graph) { Pruner(graph).run(); }

}  // namespace tg::compiler
