#include "quant/calibrate/useful.hpp"

#include <cmath>
#include <numbers>

#include "graph/ops/binary.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/lstm.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/select.hpp"
#include "graph/ops/softmax.hpp"
#include "graph/ops/unary.hpp"
#include "graph/taps.hpp"
#include "quant/plan.hpp"

namespace tg::quant {
namespace {

using namespace ops;

Range from(float least) { return {least, Range::kInfinity}; }

/// Goes backwards through a graph with what each value's readers need of it.
class Needs {
 public:
  Needs(const Graph& graph, const Statistics& statistics, int bits)
      : graph_(graph),
        statistics_(statistics),
        reach_(static_cast<float>(bits + 2) * std::numbers::ln2_v<float>),
        needs_(graph.values.size()) {}

  Ranges run() {
    for (const ValueId id : graph_.outputs) needs_[id] = Range::everything();
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      // An LSTM reads its own result in the next step.
      if (node->as<Lstm>()) needs_[node->outputs[0]] = Range::everything();
      for (size_t i = 0; i < node->inputs.size(); ++i)
        needs_[node->inputs[i]].include(need(*node, i));
    }
    return std::move(needs_);
  }

 private:
  Range seen(ValueId id) const {
    Range range = statistics_[id].extent();
    if (!graph_.values[id].is_constant() || !is_quantisable(graph_.type(id))) return range;
    for (const float number : Reals(graph_.values[id].constant())) range.include({number, number});
    return range;
  }

  Range need(const Node& node, size_t index) const {
    if (node.outputs.size() != 1 || needs_[node.outputs[0]].is_empty()) return Range::everything();
    Range result = needs_[node.outputs[0]];
    if (const Bounds* bounds = bounds_of(*node.op))
      result = result.within({bounds->min, bounds->max});
    const Treatment treatment = treatment_of(graph_, node);
    const bool picks = node.as<ops::Select>() && index > 0;
    if (treatment == Treatment::Moving || treatment == Treatment::Alias || node.as<Clamp>() ||
        picks)
      return result;
    if ((node.as<Pool>() && node.as<Pool>()->kind == Pool::Kind::Max) ||
        (node.as<Reduce>() && node.as<Reduce>()->kind == Reduce::Kind::Max)) {
      return seen(node.outputs[0]).is_empty() ? result
                                              : result.within(from(seen(node.outputs[0]).min));
    }
    if (const auto* softmax = node.as<Softmax>()) {
      const float peak = statistics_[node.inputs[0]].least_peak;
      const auto row = static_cast<float>(graph_.type(node.inputs[0]).shape.back());
      if (softmax->beta > 0 && std::isfinite(peak))
        return from(peak - (reach_ + std::log(row)) / softmax->beta);
    }
    if (const auto* unary = node.as<Unary>()) return where_it_varies(*unary, seen(node.outputs[0]));
    if (const auto* binary = node.as<Binary>()) return of_operand(*binary, node, index, result);
    return Range::everything();
  }

  Range where_it_varies(const Unary& op, const Range& result) const {
    // The flat parts must be flat beside the result's own range, which may be small.
    const float reach = reach_ + std::max(-std::log(std::max(result.peak(), 1e-20F)), 0.0F);
    switch (op.kind) {
      case Unary::Kind::Sigmoid:
        return {-reach, reach};
      case Unary::Kind::Tanh:
        return {-reach / 2, reach / 2};
      case Unary::Kind::Exp:
      case Unary::Kind::Elu:
        return from(-reach);
      case Unary::Kind::Silu:
        return from(-reach - std::log(reach));
      case Unary::Kind::Gelu:
      case Unary::Kind::GeluTanh:
        return from(-std::sqrt(2 * reach));
      case Unary::Kind::HardSwish:
        return from(-3);
      case Unary::Kind::HardSigmoid:
        return op.alpha > 0 ? Range{-op.beta / op.alpha, (1 - op.beta) / op.alpha}
                            : Range::everything();
      default:
        return Range::everything();
    }
  }

  Range of_operand(const Binary& op, const Node& node, size_t index, const Range& result) const {
    if (op.kind != Binary::Kind::Add && op.kind != Binary::Kind::Mul) return Range::everything();
    const Range other = seen(node.inputs[1 - index]);
    if (other.is_empty()) return Range::everything();
    if (op.kind == Binary::Kind::Mul)
      return other.width() == 0 && other.min > 0 ? result.times(1 / other.min)
                                                 : Range::everything();
    return {other.max < kHuge ? result.min - other.max : -Range::kInfinity,
            other.min > -kHuge ? result.max - other.min : Range::kInfinity};
  }

  const Graph& graph_;
  const Statistics& statistics_;
  float reach_;  ///< exp(-reach) is a quarter of a step.
  Ranges needs_;
};

}  // namespace

Ranges needed_ranges(const Graph& graph, const Statistics& statistics, int bits) {
  return Needs(graph, statistics, bits).run();
}

Ranges useful_ranges(const Graph& graph, const Statistics& statistics, int bits) {
  Ranges ranges = needed_ranges(graph, statistics, bits);
  for (size_t id = 0; id < ranges.size(); ++id)
    ranges[id] = statistics[id].extent().within(ranges[id]);
  return ranges;
}

}  // namespace tg::quant
