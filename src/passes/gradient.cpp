#include "passes/gradient.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "graph/ops/clamp.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/normalise.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/resize.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/softmax.hpp"
#include "graph/ops/transpose.hpp"
#include "graph/taps.hpp"
#include "passes/term.hpp"

namespace tg::passes {
namespace {

/// What the rule for one operand of a node is given.
struct Backward {
  std::vector<Term> inputs;
  Term result;
  Term gradient;  ///< That of the result, before its bounds.
  size_t operand;

  Term x() const { return inputs[operand]; }
};

Term filled(Term beside, const Shape& shape, float number) {
  return beside.constant(Tensor::from_floats(shape, std::vector(element_count(shape), number)));
}

/// Adds up what broadcasting has repeated.
Term summed_to(Term term, const Shape& shape) {
  const Shape whole = term.shape();
  const auto added = std::ssize(whole) - std::ssize(shape);
  Shape axes;
  for (int64_t axis = 0; axis < std::ssize(whole); ++axis) {
    if (whole[axis] != (axis < added ? 1 : shape[axis - added])) axes.push_back(axis);
  }
  return term.reduced(ops::Reduce::Kind::Sum, axes).reshaped(shape);
}

/// The transpose of a slice: zeros of `shape`, with the term from `start` on, `step` apart.
Term scattered(Term term, const Shape& start, const Shape& step, const Shape& shape) {
  Shape after;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Shape spread = term.shape();
    if (step[axis] > 1) {
      const int64_t run = stride_of(spread, static_cast<int>(axis));
      term = term.reshaped({element_count(spread) / run, 1, run})
                 .padded({0, 0, 0}, {0, step[axis] - 1, 0});
      spread[axis] *= step[axis];
      term = term.reshaped(spread);
    }
    after.push_back(shape[axis] - start[axis] - spread[axis]);
  }
  return term.padded(start, after);
}

/// The gradient of an image of `shape` under a convolution with `weights`.
Term unconvolved(Term gradient, Term weights, const ops::Window& window, int64_t groups,
                 const Shape& shape) {
  const Shape kernel = weights.shape();
  const int64_t filters = kernel[0] / groups;
  const int64_t taps = kernel[1] * kernel[2];
  const Term mirrored =
      weights.reshaped({groups, filters, taps, kernel[3]})
          .sliced({0, 0, taps - 1, 0}, {groups, filters, taps, kernel[3]}, {1, 1, -1, 1})
          .transposed({0, 3, 2, 1})
          .reshaped({shape[3], kernel[1], kernel[2], filters});
  const int64_t down = window.y.reach(kernel[1]) - 1;
  const int64_t across = window.x.reach(kernel[2]) - 1;
  ops::Conv conv;
  conv.groups = groups;
  conv.window.y.dilation = window.y.dilation;
  conv.window.x.dilation = window.x.dilation;
  return scattered(gradient, {0, down - window.y.pad_before, across - window.x.pad_before, 0},
                   {1, window.y.stride, window.x.stride, 1},
                   {shape[0], shape[1] + down, shape[2] + across, kernel[0]})
      .apply(conv, {mirrored});
}

Term back(const ops::Conv& op, const Backward& at) {
  return unconvolved(at.gradient, at.inputs[1], op.window, op.groups, at.x().shape());
}

Term back(const ops::ConvTranspose& op, const Backward& at) {
  const auto& [y, x] = op.window;
  ops::Conv conv;
  conv.window = {{y.stride, y.dilation}, {x.stride, x.dilation}};
  return at.gradient.padded({0, y.pad_before, x.pad_before, 0}, {0, y.pad_after, x.pad_after, 0})
      .apply(conv, {at.inputs[1].transposed({3, 1, 2, 0})});
}

Term back(const ops::FullyConnected&, const Backward& at) {
  return at.gradient.apply(ops::FullyConnected(), {at.inputs[1].transposed({1, 0})})
      .reshaped(at.x().shape());
}

Term back(const ops::MatMul& op, const Backward& at) {
  Shape order(at.inputs[1 - at.operand].shape().size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.end()[-1], order.end()[-2]);
  const Term other = at.inputs[1 - at.operand].transposed(order);
  return summed_to(
      at.operand == 0 ? at.gradient.apply(op, {other}) : other.apply(op, {at.gradient}),
      at.x().shape());
}

Term slope_of(const ops::Binary& op, const Backward& at) {
  using enum ops::Binary::Kind;
  const bool is_first = at.operand == 0;
  const Term x = at.x();
  const Term other = at.inputs[1 - at.operand];
  switch (op.kind) {
    case Sub:
      return x.constant(is_first ? 1 : -1);
    case Mul:
      return other;
    case Div:
      return is_first ? x.constant(1) / other : other / (x * x) * -1;
    case Min:
      return (other - x).is_positive();
    case Max:
      return (x - other).is_positive();
    case SquaredDifference:
      return (x - other) * 2;
    case Pow:
      return is_first ? other * x.apply(Pow, other - 1)
                      : other.apply(Pow, x) * other.apply(ops::Unary::Kind::Log);
    case Prelu:
      return is_first ? other + x.is_positive() * (1 - other) : other.apply(Min, x.constant(0));
    default:
      return x.constant(1);
  }
}

Term back(const ops::Binary& op, const Backward& at) {
  return summed_to(op.kind == ops::Binary::Kind::Add ? at.gradient : at.gradient * slope_of(op, at),
                   at.x().shape());
}

Term slope_of(const ops::Unary& op, Term x, Term y) {
  using enum ops::Unary::Kind;
  constexpr float kBell = 2 * std::numbers::inv_sqrtpi_v<float>;
  constexpr float kRootHalf = std::numbers::sqrt2_v<float> / 2;
  const auto bell = [&](Term of) { return (of * of * -1).apply(Exp) * kBell; };
  switch (op.kind) {
    case Abs:
      return x.apply(Sign);
    case Neg:
      return x.constant(-1);
    case Sigmoid:
      return y * (1 - y);
    case Tanh:
      return 1 - y * y;
    case HardSwish:
      return (x + 3).is_positive() * ((3 - x).is_positive() * (x * (1.0F / 3) - 0.5F) + 1);
    case HardSigmoid:
      return (y * (1 - y)).is_positive() * op.alpha;
    case LeakyRelu:
      return x.is_positive() * (1 - op.alpha) + op.alpha;
    case Elu:
      return y + op.alpha + x.is_positive() * ((1 - op.alpha) - y);
    case Exp:
      return y;
    case Log:
      return x.constant(1) / x;
    case Sqrt:
      return x.constant(0.5F) / y;
    case Rsqrt:
      return y * y * y * -0.5F;
    case Erf:
      return bell(x);
    case Gelu: {
      const Term scaled = x * kRootHalf;
      return (scaled.apply(Erf) + 1 + scaled * bell(scaled)) * 0.5F;
    }
    case GeluTanh: {
      const Term scaled = x * (kBell * kRootHalf);
      const Term cubic = x * x * 0.044715F;
      const Term tanh = (scaled * (cubic + 1)).apply(Tanh);
      return (tanh + 1 + scaled * (cubic * 3 + 1) * (1 - tanh * tanh)) * 0.5F;
    }
    case Sin:
      return x.apply(Cos);
    case Cos:
      return x.apply(Sin) * -1;
    default:
      return y + x.apply(Sigmoid) * (1 - y);  // Silu.
  }
}

Term back(const ops::Unary& op, const Backward& at) {
  return at.gradient * slope_of(op, at.x(), at.result);
}

Term back(const ops::Clamp&, const Backward& at) { return at.gradient; }

Term back(const ops::Pool& op, const Backward& at) {
  const auto& [y, x] = op.window;
  const Shape shape = at.x().shape();
  const Shape pooled = at.result.shape();
  if (op.kind == ops::Pool::Kind::Average) {
    std::vector<float> shares;
    for (int64_t i = 0; i < pooled[1] * pooled[2]; ++i) {
      const ops::Interval rows = y.real_taps(i / pooled[2], shape[1], op.kernel_height);
      const ops::Interval columns = x.real_taps(i % pooled[2], shape[2], op.kernel_width);
      const int64_t taps = (rows.end - rows.begin) * (columns.end - columns.begin);
      shares.push_back(1 / static_cast<float>(std::max<int64_t>(taps, 1)));
    }
    return unconvolved(
        at.gradient * at.x().constant(Tensor::from_floats({pooled[1], pooled[2], 1}, shares)),
        filled(at.x(), {shape[3], op.kernel_height, op.kernel_width, 1}, 1), op.window, shape[3],
        shape);
  }
  const Term whole =
      at.x().padded({0, y.pad_before, x.pad_before, 0}, {0, y.pad_after, x.pad_after, 0}, -1e30F);
  const Shape step{1, y.stride, x.stride, 1};
  std::optional<Term> sum;
  for (int64_t tap = 0; tap < op.kernel_height * op.kernel_width; ++tap) {
    const Shape start{0, tap / op.kernel_width * y.dilation, tap % op.kernel_width * x.dilation, 0};
    const Term is_largest = 1 - (at.result - whole.sliced(start, pooled, step)).is_positive();
    const Term part =
        scattered(at.gradient * is_largest,
                  {0, start[1] - y.pad_before, start[2] - x.pad_before, 0}, step, shape);
    sum = sum ? *sum + part : part;
  }
  return sum.value();
}

Term back(const ops::Reduce& op, const Backward& at) {
  using enum ops::Reduce::Kind;
  Shape kept = at.x().shape();
  float count = 1;
  for (const int64_t axis : op.axes) count *= static_cast<float>(std::exchange(kept[axis], 1));
  const Term gradient = at.gradient.reshaped(kept);
  if (op.kind == Mean || op.kind == Sum)
    return gradient * filled(at.x(), at.x().shape(), op.kind == Mean ? 1 / count : 1);
  const Term apart = (at.x() - at.result.reshaped(kept)).apply(ops::Unary::Kind::Abs);
  return gradient * (1 - apart.is_positive());
}

Term back(const ops::Softmax& op, const Backward& at) {
  const Term mean =
      (at.gradient * at.result).reduced(ops::Reduce::Kind::Sum, {std::ssize(at.x().shape()) - 1});
  return (at.gradient - mean) * at.result * op.beta;
}

/// The guards beside the root count as constants.
Term back(const ops::Normalise& op, const Backward& at) {
  const auto mean = [&](Term term) { return term.reduced(ops::Reduce::Kind::Mean, op.axes); };
  const auto centred = [&](Term term) { return op.centres ? term - mean(term) : term; };
  const Term deviation = centred(at.x());
  const Term root =
      ((mean(deviation * deviation) + op.epsilon).apply(ops::Unary::Kind::Sqrt) + op.root_offset)
          .apply(ops::Binary::Kind::Max, at.x().constant(op.least_root));
  const Term unit = deviation / root;
  return centred(at.gradient - unit * mean(at.gradient * unit)) / root * op.gain;
}

Term back(const ops::Reshape&, const Backward& at) { return at.gradient.reshaped(at.x().shape()); }

Term back(const ops::Transpose& op, const Backward& at) {
  Shape inverse(op.order.size());
  for (int64_t axis = 0; axis < std::ssize(inverse); ++axis) inverse[op.order[axis]] = axis;
  return at.gradient.transposed(inverse);
}

Term back(const ops::Concat& op, const Backward& at) {
  const Shape shape = at.x().shape();
  Shape start(shape.size(), 0);
  for (size_t i = 0; i < at.operand; ++i) start[op.axis] += at.inputs[i].shape()[op.axis];
  return at.gradient.sliced(start, shape, Shape(shape.size(), 1));
}

Term back(const ops::Slice& op, const Backward& at) {
  return scattered(at.gradient, op.start, op.step, at.x().shape());
}

Term back(const ops::Pad& op, const Backward& at) {
  return at.gradient.sliced(op.before, at.x().shape(), Shape(op.before.size(), 1));
}

/// A resize is a matrix along each axis, which it gives itself when it is shown the identity.
Term back(const ops::Resize& op, const Backward& at) {
  const Shape shape = at.x().shape();
  const auto matrix = [&](int64_t from, int64_t to) {
    const Tensor identity = Tensor::zeros({DType::F32, {1, from, 1, from}});
    for (int64_t i = 0; i < from; ++i) identity.as<float>()[i * from + i] = 1;
    ops::Resize column = op;
    column.height = to;
    column.width = 1;
    return at.x().constant(identity).apply(column).reshaped({to, from}).transposed({1, 0});
  };
  const Term narrow = matrix(shape[2], op.width).apply(ops::MatMul(), {at.gradient});
  return matrix(shape[1], op.height)
      .apply(ops::MatMul(), {narrow.reshaped({shape[0], op.height, shape[2] * shape[3]})})
      .reshaped(shape);
}

template <class... Ops>
struct Rules {
  static bool cover(const Node& node) { return (node.as<Ops>() || ...); }
  static Term apply(const Node& node, const Backward& at) {
    std::optional<Term> found;
    ((node.as<Ops>() ? void(found = back(*node.as<Ops>(), at)) : void()), ...);
    return found.value();
  }
};

using AllRules =
    Rules<ops::Conv, ops::ConvTranspose, ops::FullyConnected, ops::MatMul, ops::Binary, ops::Unary,
          ops::Clamp, ops::Pool, ops::Reduce, ops::Softmax, ops::Normalise, ops::Reshape,
          ops::Transpose, ops::Concat, ops::Slice, ops::Pad, ops::Resize>;

/// Whether the rule for the node's operator holds with its attributes.
bool has_rule(const Node& node) {
  constexpr int64_t kMostMaximumTaps = 256;
  if (const auto* op = node.as<ops::Binary>()) return op->kind <= ops::Binary::Kind::Prelu;
  if (const auto* op = node.as<ops::Reduce>()) return op->kind != ops::Reduce::Kind::Product;
  if (const auto* op = node.as<ops::Pad>()) return op->mode == ops::Pad::Mode::Constant;
  if (const auto* op = node.as<ops::Slice>())
    return std::ranges::all_of(op->step, [](int64_t step) { return step > 0; });
  if (const auto* op = node.as<ops::Pool>(); op && op->kind == ops::Pool::Kind::Max)
    return op->kernel_height * op->kernel_width <= kMostMaximumTaps;
  if (const auto* op = node.as<ops::Unary>()) {
    using enum ops::Unary::Kind;
    return op->kind <= GeluTanh || op->kind == Sin || op->kind == Cos || op->kind == Silu;
  }
  return AllRules::cover(node);
}

}  // namespace

bool has_gradient(const Graph& graph, const Node& node) {
  const auto is_real = [&](ValueId id) {
    return graph.type(id).dtype == DType::F32 && graph.type(id).elements() > 0;
  };
  const auto is_constant = [&](ValueId id) { return graph.values[id].is_constant(); };
  if (!has_rule(node) || !std::ranges::all_of(node.inputs, is_real) || !is_real(node.outputs[0]))
    return false;
  return !(node.traits().has_weights || node.as<ops::Pad>()) ||
         std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_constant);
}

Gradients add_gradients(Graph& graph, const std::map<ValueId, ValueId>& seeds) {
  Gradients all;
  all.of_values.resize(graph.values.size());
  all.of_unbounded.resize(graph.nodes.size());
  for (const auto& [id, seed] : seeds) all.of_values[id] = seed;
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node node = graph.nodes[index];
    if (!has_gradient(graph, node)) continue;
    const std::optional<ValueId> arriving = all.of_values[node.outputs[0]];
    if (!arriving) continue;
    Backward at{{}, {graph, node.outputs[0]}, {graph, *arriving}, 0};
    for (const ValueId id : node.inputs) at.inputs.emplace_back(graph, id);
    if (const ops::Bounds* bounds = bounds_of(*node.op)) {
      if (std::isfinite(bounds->min))
        at.gradient = at.gradient * (at.result - bounds->min).is_positive();
      if (std::isfinite(bounds->max))
        at.gradient = at.gradient * (bounds->max - at.result).is_positive();
    }
    all.of_unbounded[index] = at.gradient.id();
    for (; at.operand < node.inputs.size(); ++at.operand) {
      if (graph.values[at.x().id()].is_constant()) continue;
      const Term part = AllRules::apply(node, at);
      std::optional<ValueId>& sum = all.of_values[at.x().id()];
      sum = (sum ? Term(graph, *sum) + part : part).id();
    }
  }
  return all;
}

}  // namespace tg::passes
