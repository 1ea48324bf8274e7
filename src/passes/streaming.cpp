// A streamed value has only its newest frames. Most of them are settled: later inferences would
// compute the same numbers, so a variable keeps them. The last few may depend on padding after the
// window. Those are computed as the source model does, and again in the next inference.
#include "passes/streaming.hpp"

#include <algorithm>
#include <variant>

#include "base/error.hpp"
#include "base/math.hpp"
#include "base/text.hpp"
#include "base/words.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/layer_norm.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/softmax.hpp"
#include "graph/ops/transpose.hpp"
#include "graph/state.hpp"
#include "graph/taps.hpp"

namespace tg::passes {
namespace {

/// How a value moves through time.
struct Frames {
  int64_t axis = 0;
  int64_t hop = 0;        ///< The frames by which it moves in each inference.
  int64_t unsettled = 0;  ///< The frames at its end that padding reaches.

  int64_t computed() const { return hop + unsettled; }
};

/// A node as it works on the newest frames.
struct StreamedNode {
  std::shared_ptr<const Op> op;
  Frames result;
  int64_t frames_read = 0;
  bool drops_padding = false;
};

/// Or why the node needs the whole window. An empty reason means that it has nothing to save.
using Verdict = std::variant<StreamedNode, std::string>;

constexpr const char* kMixesFrames = "its result depends on all frames at once";

Shape with_extent(Shape shape, int64_t axis, int64_t extent) {
  shape[axis] = extent;
  return shape;
}

/// Decides about one node, of whose operands at least one is streamed.
class NodeStreamer {
 public:
  NodeStreamer(const Graph& graph, const Node& node,
               const std::vector<std::optional<Frames>>& frames)
      : graph_(graph), node_(node), frames_(frames) {}

  Verdict run() {
    if (node_.outputs.size() != 1) return kMixesFrames;
    if (node_.traits().is_elementwise || node_.traits().converts || node_.as<ops::Concat>())
      return frame_by_frame();
    const auto is_constant = [&](ValueId id) { return graph_.values[id].is_constant(); };
    if (!std::all_of(node_.inputs.begin() + 1, node_.inputs.end(), is_constant))
      return kMixesFrames;
    in_ = frames_[node_.inputs[0]].value();
    if (const auto* op = node_.as<ops::Conv>()) {
      const Shape& weights = graph_.type(node_.inputs[1]).shape;
      return slide(*op, weights[1], weights[2]);
    }
    if (const auto* op = node_.as<ops::Pool>())
      return slide(*op, op->kernel_height, op->kernel_width);
    if (const auto* op = node_.as<ops::Pad>()) return pad(*op);
    if (const auto* op = node_.as<ops::Slice>()) return slice(*op);
    if (const auto* op = node_.as<ops::Reshape>()) return reshape(*op);
    if (const auto* op = node_.as<ops::Reduce>()) return reduce(*op);
    if (const auto* op = node_.as<ops::Transpose>())
      return along(node_.op, std::ranges::find(op->order, in_.axis) - op->order.begin());
    const bool is_by_rows =
        node_.as<ops::FullyConnected>() || node_.as<ops::Softmax>() || node_.as<ops::LayerNorm>();
    if (is_by_rows && in_.axis + 1 < std::ssize(input())) return along(node_.op, in_.axis);
    return kMixesFrames;
  }

 private:
  const Shape& input() const { return graph_.type(node_.inputs[0]).shape; }
  const Shape& output() const { return graph_.type(node_.outputs[0]).shape; }

  /// Each frame of the result comes from one frame of the input.
  StreamedNode along(std::shared_ptr<const Op> op, int64_t axis) const {
    return {std::move(op), {axis, in_.hop, in_.unsettled}, in_.computed()};
  }

  Verdict frame_by_frame() {
    std::optional<Frames> common;
    for (const ValueId id : node_.inputs) {
      if (!frames_[id]) continue;
      Frames own = *frames_[id];
      const int64_t extent = graph_.type(id).shape[own.axis];
      own.axis += std::ssize(output()) - graph_.type(id).rank();
      if (extent != output()[own.axis] ||
          (common && (common->axis != own.axis || common->hop != own.hop)))
        return "it joins tensors whose frames do not move together";
      own.unsettled = std::max(own.unsettled, common.value_or(own).unsettled);
      common = own;
    }
    in_ = common.value();
    for (const ValueId id : node_.inputs) {
      if (frames_[id]) continue;
      if (!graph_.values[id].is_constant()) return "an operand changes for all frames at once";
      const int64_t axis = in_.axis - std::ssize(output()) + graph_.type(id).rank();
      if (axis >= 0 && graph_.type(id).shape[axis] != 1)
        return "its constant depends on the position in the window";
    }
    return along(node_.op, in_.axis);
  }

  template <class Sliding>
  Verdict slide(Sliding op, int64_t height, int64_t width) const {
    if (in_.axis == 0) return along(node_.op, 0);
    if (in_.axis == 3) return "its channels are the frames";
    ops::WindowAxis& time = in_.axis == 1 ? op.window.y : op.window.x;
    const int64_t reach = time.reach(in_.axis == 1 ? height : width);
    const int64_t inputs = input()[in_.axis];
    const int64_t outputs = output()[in_.axis];
    if (outputs == 1) return "";
    if (in_.hop % time.stride != 0) {
      return fmt::format("its stride of {} does not divide the {} that it gets", time.stride,
                         count_text(in_.hop, "new frame"));
    }
    const int64_t room = inputs - in_.unsettled + time.pad_before - reach;
    const int64_t settled = room < 0 ? 0 : std::min(room / time.stride + 1, outputs);
    const Frames result{in_.axis, in_.hop / time.stride, outputs - settled};
    const int64_t frames_read = inputs - time.source(outputs - result.computed(), 0);
    const bool drops_padding = std::exchange(time.pad_before, 0) > 0;
    return StreamedNode{op.clone(), result, frames_read, drops_padding};
  }

  Verdict pad(ops::Pad op) const {
    const int64_t after = op.after[in_.axis];
    const bool drops_padding = std::exchange(op.before[in_.axis], 0) > 0;
    if ((drops_padding || after > 0) && op.mode != ops::Pad::Mode::Constant)
      return "it pads the window with copies of its frames";
    return StreamedNode{
        op.clone(), {in_.axis, in_.hop, in_.unsettled + after}, in_.computed(), drops_padding};
  }

  Verdict slice(ops::Slice op) const {
    const int64_t axis = in_.axis;
    if (op.size[axis] == 1) return "";
    if (op.step[axis] != 1) return "it skips or reverses frames";
    const int64_t dropped = input()[axis] - op.start[axis] - op.size[axis];
    const Frames result{axis, in_.hop, std::max<int64_t>(in_.unsettled - dropped, 0)};
    op.start[axis] = 0;
    op.size[axis] = result.computed();
    return StreamedNode{op.clone(), result, result.computed() + dropped};
  }

  Verdict reshape(ops::Reshape op) const {
    const int64_t before = element_count(Shape(input().begin(), input().begin() + in_.axis));
    int64_t passed = 1;
    for (int64_t axis = 0; axis < std::ssize(output()); passed *= output()[axis++]) {
      if (passed != before || output()[axis] == 1) continue;
      // Both axes span the window, so they need only agree on where the new frames start.
      const int64_t from = input()[in_.axis];
      const int64_t to = output()[axis];
      const Frames result{axis, in_.hop * to / from, ceil_div(in_.unsettled * to, from)};
      if (in_.hop * to % from != 0 || result.computed() * from % to != 0) break;
      op.shape = with_extent(output(), axis, result.computed());
      return StreamedNode{op.clone(), result, result.computed() * from / to};
    }
    return "it regroups the frames across the border of the new ones";
  }

  Verdict reduce(const ops::Reduce& op) const {
    if (std::ranges::count(op.axes, in_.axis) > 0) return kMixesFrames;
    const int64_t earlier = std::ranges::lower_bound(op.axes, in_.axis) - op.axes.begin();
    return along(node_.op, in_.axis - (op.keep_axes ? 0 : earlier));
  }

  const Graph& graph_;
  const Node& node_;
  const std::vector<std::optional<Frames>>& frames_;
  Frames in_;
};

int64_t weighted_macs(const Graph& graph, const Node& node) {
  if (!has_weights(node)) return 0;
  const Taps taps(graph, node);
  return taps.rows * taps.channels * taps.filter_size();
}

class Streamer {
 public:
  explicit Streamer(const Graph& source)
      : source_(source),
        graph_{source.values, {}, source.inputs, {}},
        frames_(source.values.size()),
        needed_(source.values.size()),
        histories_(source.values.size()) {}

  void slide_input(const std::string& name, const Shape& shape) {
    std::vector<std::string> names;
    for (const ValueId id : source_.inputs) names.push_back(source_.values[id].name);
    const auto place = std::ranges::find(names, name);
    if (place == names.end())
      bad_input("--stream: it has no input {}{}", quote(name), suggestion(name, names));
    const ValueId id = source_.inputs[place - names.begin()];
    const Shape& window = source_.type(id).shape;
    const int64_t axis = std::ranges::mismatch(window, shape).in1 - window.begin();
    if (shape.size() != window.size() || shape == window || shape[axis] < 1 ||
        shape[axis] > window[axis] || with_extent(window, axis, shape[axis]) != shape) {
      bad_input("--stream: input {} is {}, so {} must be that shape with fewer frames in one axis",
                quote(name), list_text(window), list_text(shape));
    }
    frames_[id] = {axis, shape[axis]};
    graph_.values[id].type.shape = shape;
    result_.steps_to_fill = std::max(result_.steps_to_fill, ceil_div(window[axis], shape[axis]));
  }

  std::pair<Graph, Streamed> run() && {
    plan();
    for (const ValueId id : source_.inputs) keep_history(id);
    for (size_t index = 0; index < source_.nodes.size(); ++index) add(index);
    for (const ValueId id : source_.outputs) {
      if (frames_[id] && std::ranges::count(source_.inputs, id) == 0)
        graph_.values[id].name = source_.values[id].name + "/new";
      graph_.outputs.push_back(newest(id, window_of(id)));
      graph_.values[graph_.outputs.back()].name = source_.values[id].name;
    }
    drop_unused_values(graph_);
    verify(graph_);
    for (const Node& node : source_.nodes) result_.macs_before += weighted_macs(source_, node);
    for (const Node& node : graph_.nodes) result_.macs_after += weighted_macs(graph_, node);
    return {std::move(graph_), std::move(result_)};
  }

 private:
  int64_t window_of(ValueId id) const {
    return frames_[id] ? source_.type(id).shape[frames_[id]->axis] : 0;
  }

  void need(ValueId id, int64_t frames) { needed_[id] = std::max(needed_[id], frames); }

  void plan() {
    const std::vector<bool> leads_to_work = leading_to_weights();
    for (const Node& node : source_.nodes) {
      std::optional<StreamedNode>& step = steps_.emplace_back();
      if (std::ranges::none_of(node.inputs, [&](ValueId id) { return frames_[id].has_value(); }))
        continue;
      const Verdict verdict = NodeStreamer(source_, node, frames_).run();
      const auto* streamed = std::get_if<StreamedNode>(&verdict);
      const auto* reason = std::get_if<std::string>(&verdict);
      if (streamed && streamed->result.computed() <
                          source_.type(node.outputs[0]).shape[streamed->result.axis]) {
        step = *streamed;
        frames_[node.outputs[0]] = step->result;
        if (step->drops_padding) result_.padded_layers.push_back(node.layer());
      } else if (leads_to_work[&node - source_.nodes.data()] && (streamed || !reason->empty())) {
        result_.obstacles.push_back(fmt::format(
            "{}: {}", describe(node),
            streamed ? "all its frames are new, or depend on padding after the window" : *reason));
      }
      for (const ValueId id : node.inputs) need(id, step ? step->frames_read : window_of(id));
    }
    for (const ValueId id : source_.outputs) need(id, window_of(id));
  }

  /// By node: whether it, or a node after it, applies weights at several positions.
  std::vector<bool> leading_to_weights() const {
    std::vector<bool> by_node(source_.nodes.size());
    std::vector<bool> by_value(source_.values.size());
    for (size_t index = by_node.size(); index-- > 0;) {
      const Node& node = source_.nodes[index];
      by_node[index] = (has_weights(node) && Taps(source_, node).rows > 1) ||
                       std::ranges::any_of(node.outputs, [&](ValueId id) { return by_value[id]; });
      for (const ValueId id : node.inputs) by_value[id] = by_value[id] || by_node[index];
    }
    return by_node;
  }

  void add(size_t index) {
    Node node = source_.nodes[index];
    const std::optional<StreamedNode>& step = steps_[index];
    for (ValueId& id : node.inputs) id = newest(id, step ? step->frames_read : window_of(id));
    if (step) node.op = step->op;
    graph_.nodes.push_back(node);
    if (!step) return;
    graph_.values[node.outputs[0]].type.shape[step->result.axis] = step->result.computed();
    keep_history(node.outputs[0]);
  }

  /// Puts as many earlier frames before the computed ones as the value's readers need.
  void keep_history(ValueId id) {
    histories_[id] = id;
    if (!frames_[id] || needed_[id] <= frames_[id]->computed()) return;
    const auto [axis, hop, unsettled] = *frames_[id];
    const int64_t kept = needed_[id] - hop - unsettled;
    const TensorType type = graph_.type(id);
    const std::string name = source_.values[id].name + "/history";
    const auto [variable, earlier] =
        add_variable(graph_, name, type.with_shape(with_extent(type.shape, axis, kept)));
    ops::Concat concat;
    concat.axis = axis;
    histories_[id] = graph_.add_node(concat, {earlier, id}, name);
    add_write(graph_, variable, frames_from(histories_[id], axis, hop, kept));
  }

  ValueId frames_from(ValueId id, int64_t axis, int64_t first, int64_t count) {
    const Value value = graph_.values[id];
    if (count == value.type.shape[axis]) return id;
    ops::Slice slice;
    slice.start = with_extent(Shape(value.type.rank(), 0), axis, first);
    slice.size = with_extent(value.type.shape, axis, count);
    slice.step = Shape(value.type.rank(), 1);
    return graph_.add_node(slice, {id}, value.name);
  }

  ValueId newest(ValueId id, int64_t count) {
    if (!frames_[id]) return id;
    const int64_t axis = frames_[id]->axis;
    return frames_from(histories_[id], axis, graph_.type(histories_[id]).shape[axis] - count,
                       count);
  }

  const Graph& source_;
  Graph graph_;
  Streamed result_;
  std::vector<std::optional<StreamedNode>> steps_;  ///< By node.
  // The other lists are by value of the source.
  std::vector<std::optional<Frames>> frames_;
  std::vector<int64_t> needed_;
  std::vector<ValueId> histories_;
};

}  // namespace

Streamed stream(Graph& graph, const std::map<std::string, Shape>& shapes) {
  if (has_state(graph)) unsupported("--stream is for a model without state, and this one has some");
  Streamer streamer(graph);
  for (const auto& [name, shape] : shapes) streamer.slide_input(name, shape);
  auto [streamed, result] = std::move(streamer).run();
  if (result.macs_after >= result.macs_before) {
    refuse_if_any("--stream saves nothing, since these layers need the whole window",
                  result.obstacles);
    unsupported("--stream saves nothing, since no layer with weights slides along that axis");
  }
  graph = std::move(streamed);
  return result;
}

}  // namespace tg::passes
