#pragma once

#include "base/sets.hpp"
#include "graph/graph.hpp"

namespace tg::passes {

/// Whether a value has one scale if any, and a last axis that is short enough to follow.
bool has_channels(const TensorType& type);

/// Whether a node is a convolution or a dense layer whose constants are its own. Shared weights are
/// stored once, so they must stay as they are.
bool has_own_filters(const Graph& graph, const Uses& uses, const Node& node);

/// The sets of values from which a channel can only go together. Index i of each one's last axis
/// belongs to channel i % count, so that a flattened image is in the group of the image.
class ChannelGroups {
 public:
  enum class Role : uint8_t {
    Opaque,
    Mixing,       ///< Each output channel has weights for all input channels.
    Channelwise,  ///< Each output channel depends on that channel of the inputs alone.
  };

  /// Nodes with an input or a result that does not pass `may_change` are opaque.
  ChannelGroups(const Graph& graph, bool (*may_change)(const TensorType&));

  Role role(size_t node) const { return roles_[node]; }
  /// The value that stands for a value's group.
  ValueId leader(ValueId id) const { return leaders_[id]; }
  /// The channels of a value's group, or 0 if something other than the layers here sees it.
  int64_t count(ValueId id) const { return counts_[leader(id)]; }

  /// Whether an operand of a channelwise node has the channels of its result.
  static bool follows_result(const Graph& graph, const Node& node, size_t operand);

 private:
  std::vector<Role> roles_;
  std::vector<ValueId> leaders_;
  std::vector<int64_t> counts_;
};

/// Arrays work on at least this many channels at once, and fewer would misalign the pixels.
inline constexpr int64_t kChannelGranule = 8;

}  // namespace tg::passes
