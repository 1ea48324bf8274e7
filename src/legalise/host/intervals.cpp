// Interval arithmetic over the nodes that lead to a value.

#include <algorithm>
#include <cmath>

#include "graph/ops/arg_max.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/cumulative_sum.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/select.hpp"
#include "graph/ops/top_k.hpp"
#include "graph/ops/unary.hpp"
#include "legalise/host/rewrites.hpp"

namespace tg::legalise {
namespace {

constexpr Interval kAnyNumber{-INFINITY, INFINITY};

Interval hull(std::initializer_list<double> numbers) {
  if (std::ranges::any_of(numbers, [](double x) { return std::isnan(x); })) return kAnyNumber;
  return {std::min(numbers), std::max(numbers)};
}

Interval bounded(Interval x, const ops::Bounds& bounds) {
  return {ops::limit<double>(x.min, bounds.min, bounds.max),
          ops::limit<double>(x.max, bounds.min, bounds.max)};
}

Interval binary_interval(ops::Binary::Kind kind, Interval a, Interval b, bool is_integer) {
  using enum ops::Binary::Kind;
  const double largest_a = std::max(-a.min, a.max);
  const double largest_b = std::max(-b.min, b.max);
  switch (kind) {
    case Add:
      return hull({a.min + b.min, a.max + b.max});
    case Sub:
      return hull({a.min - b.max, a.max - b.min});
    case Mul:
      return hull({a.min * b.min, a.min * b.max, a.max * b.min, a.max * b.max});
    case Min:
      return {std::min(a.min, b.min), std::min(a.max, b.max)};
    case Max:
      return {std::max(a.min, b.min), std::max(a.max, b.max)};
    case Div:
      if (b.min > 0 || b.max < 0) {
        const Interval exact = hull({a.min / b.min, a.min / b.max, a.max / b.min, a.max / b.max});
        return is_integer ? Interval{std::trunc(exact.min), std::trunc(exact.max)} : exact;
      }
      return is_integer ? Interval{-largest_a, largest_a} : kAnyNumber;
    case Mod:
      return {std::min(b.min, 0.0), std::max(b.max, 0.0)};
    case Remainder:
      return {a.min < 0 ? -largest_b : 0, largest_b};
    default:
      return kAnyNumber;
  }
}

class IntervalFinder {
 public:
  explicit IntervalFinder(const View& view) : view_(view) {}

  Interval of(ValueId id) {
    if (const auto known = known_.find(id); known != known_.end()) return known->second;
    const Value& value = view_.value(id);
    const DType dtype = value.type.dtype;
    Interval found = kAnyNumber;
    if (value.is_constant() && value.type.elements() > 0) {
      const auto [least, most] = std::ranges::minmax(value.constant().doubles());
      found = hull({least, most});
    } else if (const Node* node = view_.producer(id);
               node && known_.size() + depth_ < kMostValues) {
      ++depth_;
      found = of(*node, std::ranges::find(node->outputs, id) - node->outputs.begin());
      --depth_;
    }
    if (!is_float(dtype) && !found.fits(dtype))
      found = {static_cast<double>(lowest(dtype)), static_cast<double>(highest(dtype))};
    return known_[id] = found;
  }

  Interval of(const Node& node, size_t output) {
    if (node.inputs.empty()) return kAnyNumber;
    const TensorType& in = view_.type(node.inputs[0]);
    const TensorType& out = view_.type(node.outputs[output]);
    const auto indices = [&](int64_t axis) {
      return Interval{0, static_cast<double>(in.shape[axis] - 1)};
    };
    if (const auto* arg_max = node.as<ops::ArgMax>()) return indices(arg_max->axis);
    if (const auto* top = node.as<ops::TopK>())
      return output == 1 ? indices(top->axis) : of(node.inputs[0]);
    if (out.quant) return kAnyNumber;
    if (node.traits().selects_stored_numbers) return copied(node);
    const Interval x = of(node.inputs[0]);
    if (node.as<ops::Cast>())
      return is_float(out.dtype) ? x : Interval{std::trunc(x.min), std::trunc(x.max)};
    if (node.as<ops::Convert>() && in.quant && !in.quant->is_per_axis()) {
      const double zero = in.quant->zero_point();
      return {(x.min - zero) * in.quant->scale(), (x.max - zero) * in.quant->scale()};
    }
    if (const auto* clamp = node.as<ops::Clamp>()) return bounded(x, clamp->bounds);
    if (const auto* binary = node.as<ops::Binary>()) {
      return bounded(binary_interval(binary->kind, x, of(node.inputs[1]), !is_float(out.dtype)),
                     binary->bounds);
    }
    if (const auto* unary = node.as<ops::Unary>()) return of_function(unary->kind, x);
    const auto* reduce = node.as<ops::Reduce>();
    const auto* running = node.as<ops::CumulativeSum>();
    if (!running && !(reduce && reduce->kind == ops::Reduce::Kind::Sum)) return kAnyNumber;
    const auto terms = static_cast<double>(
        running ? in.shape[running->axis] : in.elements() / std::max<int64_t>(out.elements(), 1));
    return hull({0, x.min * terms, x.max * terms});
  }

 private:
  /// Index arithmetic is short, and this keeps each question quick in any graph.
  static constexpr size_t kMostValues = 256;

  static Interval of_function(ops::Unary::Kind kind, Interval x) {
    using enum ops::Unary::Kind;
    if (kind == Neg) return {-x.max, -x.min};
    if (kind == Abs) return {0, std::max(-x.min, x.max)};
    if (kind == Floor || kind == Ceil || kind == Round)
      return {std::floor(x.min), std::ceil(x.max)};
    return kAnyNumber;
  }

  Interval copied(const Node& node) {
    std::span<const ValueId> sources = node.inputs;
    if (node.as<ops::Gather>()) sources = sources.first(1);
    if (node.as<ops::Select>()) sources = sources.subspan(1);
    Interval all = node.as<ops::Pad>() ? Interval{0, 0} : of(sources[0]);
    for (const ValueId id : sources) all = hull({all.min, all.max, of(id).min, of(id).max});
    return all;
  }

  const View& view_;
  std::map<ValueId, Interval> known_;
  size_t depth_ = 0;
};

}  // namespace

Interval interval_of(const View& view, ValueId id) { return IntervalFinder(view).of(id); }

Interval unwrapped_interval(const View& view, const Node& node, size_t output) {
  return IntervalFinder(view).of(node, output);
}

}  // namespace tg::legalise
