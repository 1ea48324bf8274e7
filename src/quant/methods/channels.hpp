#pragma once

#include "quant/calibrate/calibrate.hpp"
#include "quant/plan.hpp"

// Which channels of a float graph can be multiplied by a positive factor without changing its
// results.
namespace tg::quant {

/// A slot is one index of the last axis of one value. A class is the slots that must share a
/// factor.
class ChannelClasses {
 public:
  /// How a node lets factors through.
  enum class Role : uint8_t {
    /// Its inputs' and outputs' factors must be 1.
    Blocks,
    /// Each factor goes from inputs to output. A constant that it adds must be scaled alike.
    Passes,
    /// Its constants can turn any factors on its input into any on its output: a layer with
    /// weights,
    /// or a float product with a constant for each channel.
    Absorbs,
    /// A LayerNorm: its constants can give its output any factors.
    Normalises,
  };

  /// An output slot that takes its numbers from an input slot.
  struct Link {
    int32_t from;
    int32_t to;
  };

  ChannelClasses(const Graph& graph, const Statistics& statistics, const Choices& choices);

  int32_t slots() const { return first_slots_.back(); }
  int32_t first_slot(ValueId id) const { return first_slots_[id]; }
  /// 0 for constants, and for values without statistics by channel.
  int32_t channels(ValueId id) const { return first_slots_[id + 1] - first_slots_[id]; }

  /// Classes are known by one of their slots.
  std::vector<int32_t> class_by_slot;
  /// By class. A ReLU6 limits the factors of the channels that do not reach it, and fixes the
  /// others.
  std::vector<Range> limits;
  // By node.
  std::vector<Role> roles;
  std::vector<std::vector<Link>> links;

 private:
  Role role_of(const Graph& graph, size_t index, const Choices& choices);
  bool link(const Graph& graph, const Node& node, std::vector<Link>& found);
  bool link_binary(const Graph& graph, const Node& node, std::vector<Link>& found);
  bool link_all(ValueId from, ValueId to, std::vector<Link>& found) const;
  void fix(ValueId id);
  void respect_bounds(const Node& node, const Statistics& statistics);

  std::vector<int32_t> first_slots_;  ///< By value, and one more.
};

}  // namespace tg::quant
