#include "compiler/prune/ranges.hpp"

#include <algorithm>

#include "compiler/lower/tables.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/requantisation.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/unary.hpp"
#include "passes/channel_groups.hpp"

namespace tg::compiler {
namespace {

using ops::IntRange;

IntRange hull(IntRange range, int64_t number) {
  return {std::min(range.min, number), std::max(range.max, number)};
}

bool fits_int32(int64_t number) { return number == static_cast<int32_t>(number); }

/// Rewrites the constants of one layer with weights, and finds the ranges of its results.
class Filters {
 public:
  Filters(Graph& graph, Node& node, ChannelRanges inputs)
      : graph_(graph),
        node_(node),
        conv_(node.as<ops::Conv>()),
        inputs_(std::move(inputs)),
        weights_(ops::centred_weights(graph.values[node.inputs[1]].constant())) {
    std::vector<Tensor> operands;
    for (const ValueId id : node.inputs) operands.push_back(graph.values[id].constant());
    rule_ = ops::requantisation(*node.op, operands, graph.type(node.outputs[0]));
    const int64_t zero = graph.type(node.inputs[0]).quant->zero_point();
    for (IntRange& range : inputs_) {
      range = {range.min - zero, range.max - zero};
      if (conv_ && conv_->window.is_padded()) range = hull(range, 0);
    }
  }

  ChannelRanges simplify() {
    const TensorType& type = graph_.type(node_.outputs[0]);
    const IntRange clamp =
        (conv_ ? conv_->bounds : node_.as<ops::FullyConnected>()->bounds).stored(type);
    ChannelRanges outputs(rule_.bias.size(), {lowest(type.dtype), highest(type.dtype)});
    for (int64_t channel = 0; channel < std::ssize(outputs); ++channel) {
      const IntRange sums = sums_of(channel);
      // What an overflow of the accumulator does differs from device to device.
      if (!fits_int32(sums.min) || !fits_int32(sums.max)) continue;
      const auto result = [&](int64_t sum) {
        return clamp.clamp(rescale(sum, rule_.scales[channel], rule_.rounding) +
                           type.quant->zero_point());
      };
      outputs[channel] = {result(sums.min), result(sums.max)};
      fold(channel, outputs[channel].min == outputs[channel].max);
    }
    if (has_changed_) store();
    return outputs;
  }

 private:
  /// Calls visit(weight, range of its input) for all weights of an output channel.
  template <class Visit>
  void for_each_weight(int64_t channel, const Visit& visit) {
    const int64_t outputs = std::ssize(rule_.bias);
    const int64_t groups = conv_ ? conv_->groups : 1;
    const int64_t depth = std::ssize(inputs_) / groups;
    const int64_t length = std::ssize(weights_) / outputs;
    const IntRange* ranges = &inputs_[channel / (outputs / groups) * depth];
    for (int64_t tap = channel * length; tap < (channel + 1) * length; tap += depth) {
      for (int64_t i = 0; i < depth; ++i) visit(weights_[tap + i], ranges[i]);
    }
  }

  IntRange sums_of(int64_t channel) {
    IntRange sums{rule_.bias[channel], rule_.bias[channel]};
    if (!fits_int32(sums.min)) return sums;
    for_each_weight(channel, [&](int64_t weight, IntRange input) {
      sums.min += std::min(weight * input.min, weight * input.max);
      sums.max += std::max(weight * input.min, weight * input.max);
    });
    return sums;
  }

  /// Moves into the bias the products with constant inputs or, for a constant output, all of them.
  void fold(int64_t channel, bool is_constant) {
    int64_t bias = rule_.bias[channel];
    std::vector<int16_t*> folded;
    for_each_weight(channel, [&](int16_t& weight, IntRange input) {
      if ((input.min != input.max && !is_constant) || weight == 0) return;
      bias += weight * input.min;
      folded.push_back(&weight);
    });
    if (folded.empty() || !fits_int32(bias)) return;
    for (int16_t* weight : folded) *weight = 0;
    rule_.bias[channel] = bias;
    has_changed_ = true;
  }

  void store() {
    const Value old = graph_.values[node_.inputs[1]];
    const int64_t length = std::ssize(weights_) / std::ssize(rule_.bias);
    Bytes bytes(weights_.size());
    for (int64_t i = 0; i < std::ssize(bytes); ++i)
      bytes[i] = static_cast<uint8_t>(weights_[i] + old.type.quant->zero_point(i / length));
    node_.inputs[1] = graph_.add_constant(old.name, Tensor::from_bytes(old.type, std::move(bytes)));
    if (node_.inputs.size() > 2) {
      const Value bias = graph_.values[node_.inputs[2]];
      node_.inputs[2] = graph_.add_constant(bias.name, Tensor::from_ints(bias.type, rule_.bias));
      return;
    }
    const TensorType& input = graph_.type(node_.inputs[0]);
    Quantisation quant{old.type.quant->scales, old.type.quant->zero_points};
    for (float& scale : quant.scales) scale *= input.quant->scale();
    std::ranges::fill(quant.zero_points, 0);
    const TensorType type{
        input.dtype == DType::I16 ? DType::I64 : DType::I32, {std::ssize(rule_.bias)}, quant};
    node_.inputs.push_back(
        graph_.add_constant(old.name + "/bias", Tensor::from_ints(type, rule_.bias)));
  }

  Graph& graph_;
  Node& node_;
  const ops::Conv* conv_;  ///< Null for a dense layer.
  ChannelRanges inputs_;   ///< Less their zero point, and with the padding.
  std::vector<int16_t> weights_;
  ops::Requantisation rule_;
  bool has_changed_ = false;
};

class RangeAnalysis {
 public:
  explicit RangeAnalysis(Graph& graph) : graph_(graph), uses_(graph), known_(graph.values.size()) {}

  void run() {
    const auto is_followed = [&](ValueId id) { return has_channel_ranges(graph_.type(id)); };
    for (Node& node : graph_.nodes) {
      if (node.outputs.size() != 1 || node.inputs.empty() || !is_followed(node.outputs[0]) ||
          !is_followed(node.inputs[0]) ||
          node.op->obstacle(graph_.types(node.inputs), graph_.types(node.outputs)))
        continue;
      known_[node.outputs[0]] = of_node(node);
      if (cannot_act(node)) node.op = std::make_shared<ops::Cast>();
    }
  }

 private:
  /// For `channels`, which is a multiple of the value's own.
  ChannelRanges of_value(ValueId id, int64_t channels) const {
    const Value& value = graph_.values[id];
    ChannelRanges own = known_[id];
    if (value.is_constant()) {
      const std::vector<int64_t> numbers = value.constant().ints();
      own.assign(value.type.shape.empty() ? 1 : value.type.shape.back(), {INT64_MAX, INT64_MIN});
      for (size_t i = 0; i < numbers.size(); ++i)
        own[i % own.size()] = hull(own[i % own.size()], numbers[i]);
    }
    if (own.empty()) own = {{lowest(value.type.dtype), highest(value.type.dtype)}};
    ChannelRanges all;
    for (int64_t i = 0; i < channels; ++i) all.push_back(own[i % own.size()]);
    return all;
  }

  /// An empty result stands for all numbers of the type.
  ChannelRanges of_node(Node& node) {
    const TensorType in = graph_.type(node.inputs[0]);
    const TensorType out = graph_.type(node.outputs[0]);
    if (passes::has_own_filters(graph_, uses_, node))
      return Filters(graph_, node, of_value(node.inputs[0], in.shape.back())).simplify();
    if (node.as<ops::Binary>()) return at_corners(node);
    if (out.shape.back() % in.shape.back() != 0) return {};
    ChannelRanges ranges = of_value(node.inputs[0], out.shape.back());
    const auto mapped = [&](const auto& rising) {
      for (IntRange& range : ranges) range = {rising(range.min), rising(range.max)};
      return ranges;
    };
    if (node.as<ops::Reshape>()) return ranges;
    if (const auto* pool = node.as<ops::Pool>()) {
      if (pool->window.is_padded()) return {};
      return mapped([clamp = pool->bounds.stored(out)](int64_t x) { return clamp.clamp(x); });
    }
    if (const auto* pad = node.as<ops::Pad>()) {
      if (out.shape.back() != in.shape.back() || node.inputs.size() > 1 || pad->before.back() != 0)
        return {};
      for (IntRange& range : ranges) range = hull(range, out.quant->zero_point());
      return ranges;
    }
    if (const auto* reduce = node.as<ops::Reduce>()) {
      if (reduce->kind != ops::Reduce::Kind::Mean || reduce->axes.empty() ||
          reduce->axes.back() == in.rank() - 1)
        return {};
      const Scale scale = ops::reduce_scale(*reduce, in, out);
      return mapped([&, clamp = ops::Bounds().stored(out)](int64_t x) {
        const int64_t sum = (x - in.quant->zero_point()) * (in.elements() / out.elements());
        return clamp.clamp(rescale(sum, scale, Rounding::Double) + out.quant->zero_point());
      });
    }
    const std::vector<int64_t> table = table_of(node);
    if (table.empty()) return {};
    for (IntRange& range : ranges) {
      const auto [least, most] = std::ranges::minmax(
          std::span(table).subspan(range.min - lowest(in.dtype), range.max - range.min + 1));
      range = {least, most};
    }
    return ranges;
  }

  /// The results of a function of one 8-bit value, from its lowest number; else nothing.
  std::vector<int64_t> table_of(const Node& node) const {
    const bool is_function =
        node.as<ops::Unary>() || node.as<ops::Clamp>() || node.as<ops::Convert>();
    if (!is_function || byte_width(graph_.type(node.inputs[0]).dtype) != 1) return {};
    const Tensor every = every_value(graph_.type(node.inputs[0]));
    const Tensor results = Tensor::zeros(graph_.type(node.outputs[0]).with_shape(every.type.shape));
    node.op->evaluate({&every, 1}, {&results, 1});
    return results.ints();
  }

  /// These operations have their extremes where both operands have one.
  ChannelRanges at_corners(const Node& node) const {
    using enum ops::Binary::Kind;
    const ops::Binary::Kind kind = node.as<ops::Binary>()->kind;
    if (kind != Add && kind != Sub && kind != Mul && kind != Min && kind != Max) return {};
    constexpr int64_t kCorners = 4;
    const TensorType& out = graph_.type(node.outputs[0]);
    const int64_t channels = out.shape.back();
    std::vector<Tensor> operands;
    for (const int side : {0, 1}) {
      const ValueId id = node.inputs[side];
      if (!graph_.type(id).quant || graph_.type(id).quant->is_per_axis()) return {};
      std::vector<int64_t> numbers;
      for (const IntRange& range : of_value(id, channels)) {
        for (int corner = 0; corner < kCorners; ++corner)
          numbers.push_back(corner >> side & 1 ? range.max : range.min);
      }
      operands.push_back(
          Tensor::from_ints(graph_.type(id).with_shape({channels, kCorners}), numbers));
    }
    const Tensor results = Tensor::zeros(out.with_shape({channels, kCorners}));
    node.op->evaluate(operands, {&results, 1});
    ChannelRanges ranges(channels, {INT64_MAX, INT64_MIN});
    int64_t index = 0;
    for (const int64_t number : results.ints()) {
      IntRange& range = ranges[index++ / kCorners];
      range = hull(range, number);
    }
    return ranges;
  }

  bool cannot_act(const Node& node) const {
    const TensorType& in = graph_.type(node.inputs[0]);
    const std::vector<int64_t> table = table_of(node);
    // Every host has a Cast of int8.
    if (table.empty() || in.dtype != DType::I8 || graph_.type(node.outputs[0]).dtype != DType::I8)
      return false;
    return std::ranges::all_of(of_value(node.inputs[0], in.shape.back()), [&](IntRange range) {
      for (int64_t x = range.min; x <= range.max; ++x) {
        if (table[x - lowest(in.dtype)] != x) return false;
      }
      return true;
    });
  }

  Graph& graph_;
  Uses uses_;
  std::vector<ChannelRanges> known_;  ///< By value.
};

}  // namespace

bool has_channel_ranges(const TensorType& type) {
  return type.quant && byte_width(type.dtype) <= 2 && passes::has_channels(type);
}

void simplify_by_ranges(Graph& graph) { RangeAnalysis(graph).run(); }

}  // namespace tg::compiler
