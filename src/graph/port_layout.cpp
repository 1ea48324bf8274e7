#include "graph/port_layout.hpp"

#include <algorithm>
#include <deque>
#include <set>

#include "graph/ops/reshape.hpp"
#include "graph/ops/transpose.hpp"

namespace tg {
namespace {

bool is_spatial(const Graph& graph, const Node& node) {
  return node.traits().is_spatial && graph.type(node.inputs[0]).rank() == 4;
}

/// The axis of `to` in which the slowest-moving part of `axis` of `from` lies, on the other side of
/// `node`; -1 if that cannot be told.
int64_t axis_across(const Node& node, const Shape& from, const Shape& to, int64_t axis,
                    bool is_forward) {
  if (const auto* transpose = node.as<ops::Transpose>()) {
    const auto& order = transpose->order;
    return is_forward ? std::ranges::find(order, axis) - order.begin() : order[axis];
  }
  if (!node.as<ops::Reshape>()) return from.size() == to.size() ? axis : -1;
  const int64_t outer = element_count(std::span(from).first(axis));
  for (int64_t other = 0; other < std::ssize(to); ++other) {
    if (element_count(std::span(to).first(other + 1)) > outer) return other;
  }
  return -1;
}

/// Follows one axis of an input or output, breadth first, to the axis that it is in a spatial
/// operator.
int64_t spatial_axis(const Graph& graph, const Uses& uses, ValueId port, int64_t start) {
  const bool is_forward = uses.producer[port] == Uses::kNoProducer;
  std::deque<std::pair<ValueId, int64_t>> waiting{{port, start}};
  std::set<ValueId> seen;
  for (; !waiting.empty(); waiting.pop_front()) {
    const auto [id, axis] = waiting.front();
    for (const int index : is_forward ? uses.readers[id] : std::vector{uses.producer[id]}) {
      if (index == Uses::kNoProducer) continue;
      const Node& node = graph.nodes[index];
      if (is_spatial(graph, node) && (!is_forward || node.inputs[0] == id)) return axis;
      for (const ValueId next : is_forward ? node.outputs : node.inputs) {
        const int64_t moved =
            axis_across(node, graph.type(id).shape, graph.type(next).shape, axis, is_forward);
        if (moved >= 0 && seen.insert(next).second) waiting.emplace_back(next, moved);
      }
    }
  }
  return -1;
}

std::string layout_of(const Graph& graph, const Uses& uses, ValueId port) {
  constexpr int64_t kFromChannelsFirst[] = {0, 3, 1, 2};
  const Shape& shape = graph.type(port).shape;
  for (const int64_t axis : {3, 1, 2}) {
    // A Reshape loses track of an axis of one element.
    if (shape.size() != 4 || shape[axis] == 1) continue;
    const int64_t found = spatial_axis(graph, uses, port, axis);
    return found == axis ? "NHWC" : found == kFromChannelsFirst[axis] ? "NCHW" : "";
  }
  return "";
}

}  // namespace

std::vector<std::string> port_layouts(const Graph& graph, std::span<const ValueId> ports) {
  const Uses uses(graph);
  std::vector<std::string> layouts;
  for (const ValueId id : ports) layouts.push_back(layout_of(graph, uses, id));
  return layouts;
}

}  // namespace tg
