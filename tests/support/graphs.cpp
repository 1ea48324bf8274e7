#include "support/graphs.hpp"

#include <gmock/gmock.h>

#include <algorithm>

#include "base/text.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/select.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/softmax.hpp"
#include "graph/ops/transpose.hpp"
#include "graph/ops/unary.hpp"
#include "graph/text.hpp"
#include "quant/quantise.hpp"

namespace tg {
namespace {

using namespace ops;

/// Every value in `made_` has rank 4.
class RandomGraph {
 public:
  explicit RandomGraph(std::mt19937& random) : random_(random) {}

  Graph build() {
    made_.push_back(graph_.add_input("x", {DType::F32, {1, 1 + below(3), 3, 3}}));
    constexpr ValueId (RandomGraph::* kSteps[])(ValueId) = {&RandomGraph::conv,
                                                            &RandomGraph::conv,
                                                            &RandomGraph::pool,
                                                            &RandomGraph::with_constant,
                                                            &RandomGraph::with_constant,
                                                            &RandomGraph::with_peer,
                                                            &RandomGraph::clamp,
                                                            &RandomGraph::unary,
                                                            &RandomGraph::pad,
                                                            &RandomGraph::slice,
                                                            &RandomGraph::reduce,
                                                            &RandomGraph::shuffle,
                                                            &RandomGraph::dense,
                                                            &RandomGraph::softmax,
                                                            &RandomGraph::normalise,
                                                            &RandomGraph::activation,
                                                            &RandomGraph::layer_norm,
                                                            &RandomGraph::attention,
                                                            &RandomGraph::shuffle_channels,
                                                            &RandomGraph::space_to_depth};
    for (int64_t count = 2 + below(14); count > 0; --count) {
      const ValueId x = below(4) ? made_.back() : any();
      made_.push_back((this->*kSteps[below(std::ssize(kSteps))])(x));
    }
    graph_.outputs = {made_.back()};
    if (below(3) == 0) graph_.outputs.push_back(any());
    verify(graph_);
    return std::move(graph_);
  }

 private:
  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }
  ValueId any() { return made_[below(std::ssize(made_))]; }
  Shape shape(ValueId id) const { return graph_.type(id).shape; }
  ValueId constant(const Shape& extents) {
    return graph_.add_constant("c", random_floats(extents, random_));
  }
  ValueId add(const Op& op, std::vector<ValueId> operands) {
    return graph_.add_node(op.clone(), std::move(operands), std::to_string(graph_.nodes.size()));
  }
  ValueId transpose(ValueId x, std::vector<int64_t> order) {
    Transpose op;
    op.order = std::move(order);
    return add(op, {x});
  }
  ValueId reshape(ValueId x, Shape to) {
    Reshape op;
    op.shape = std::move(to);
    return add(op, {x});
  }
  ValueId binary(Binary::Kind kind, ValueId a, ValueId b) {
    Binary op;
    op.kind = kind;
    return add(op, {a, b});
  }
  ValueId channels_last(const Op& op, std::vector<ValueId> operands) {
    operands[0] = transpose(operands[0], {0, 2, 3, 1});
    return transpose(add(op, operands), {0, 3, 1, 2});
  }

  ValueId number(float value) {
    const ValueId id = constant({});
    graph_.values[id].constant().as<float>()[0] = value;
    return id;
  }
  ValueId function(Unary::Kind kind, ValueId x) {
    Unary op;
    op.kind = kind;
    return add(op, {x});
  }
  ValueId times(ValueId a, ValueId b) {
    return below(2) ? binary(Binary::Kind::Mul, a, b) : binary(Binary::Kind::Mul, b, a);
  }
  ValueId plus(ValueId a, ValueId b) {
    return below(2) ? binary(Binary::Kind::Add, a, b) : binary(Binary::Kind::Add, b, a);
  }
  /// Now and then a wrong constant, which must keep a formula from being recognised.
  ValueId about(float value) { return number(below(8) ? value : 1.25F * value); }

  ValueId activation(ValueId x) {
    const auto half_x_times_one_plus = [&](Unary::Kind kind, ValueId argument) {
      return times(times(x, about(0.5F)), plus(function(kind, argument), about(1)));
    };
    switch (below(4)) {
      case 0:
        return times(x, function(Unary::Kind::Sigmoid, x));
      case 1:
        return half_x_times_one_plus(Unary::Kind::Erf, times(x, about(0.7071068F)));
      case 2: {
        const ValueId cubic = times(times(times(x, x), x), about(0.044715F));
        return half_x_times_one_plus(Unary::Kind::Tanh, times(plus(x, cubic), about(0.7978846F)));
      }
      default: {
        Clamp relu6;
        relu6.bounds = {0, 6};
        return binary(Binary::Kind::Div, times(x, add(relu6, {plus(x, about(3))})), about(6));
      }
    }
  }
  ValueId layer_norm(ValueId x) {
    Reduce mean;
    mean.kind = Reduce::Kind::Mean;
    mean.axes = {below(6) ? 3 : 2};
    mean.keep_axes = true;
    const ValueId centred = binary(Binary::Kind::Sub, x, add(mean, {x}));
    const ValueId variance = plus(add(mean, {times(centred, centred)}), number(0.1F));
    const ValueId normal =
        binary(Binary::Kind::Div, centred, function(Unary::Kind::Sqrt, variance));
    return plus(times(normal, constant({shape(x)[3]})), constant({shape(x)[3]}));
  }
  ValueId attention(ValueId x) {
    ValueId scores = times(add(MatMul{}, {x, transpose(x, {0, 1, 3, 2})}), number(0.125F));
    if (below(2)) scores = plus(scores, constant({shape(x)[2]}));
    return add(MatMul{}, {softmax(scores), x});
  }
  ValueId shuffle_channels(ValueId x) {
    x = conv_to(x, 6);
    if (below(2)) x = unary(x);
    const Shape whole = shape(x);
    x = reshape(transpose(reshape(x, {whole[0], 2, 3, whole[2], whole[3]}), {0, 2, 1, 3, 4}),
                whole);
    return below(2) ? x : conv(x);
  }
  ValueId space_to_depth(ValueId x) {
    const Shape in = shape(x);
    if (in[2] % 2 != 0) return in[2] == 1 && in[3] % 2 == 1 ? batched_conv(x) : shuffle(x);
    const ValueId rows = reshape(x, {in[0], in[1], in[2] / 2, 2, in[3]});
    return reshape(transpose(rows, {0, 3, 1, 2, 4}), {in[0], 2 * in[1], in[2] / 2, in[3]});
  }

  /// A convolution of one row with a dilation of 2, as TensorFlow spells it. The width is odd.
  ValueId batched_conv(ValueId x) {
    const Shape in = shape(x);
    const int64_t batch = in[0];
    const int64_t depth = in[1];
    const int64_t half = (in[3] + 1) / 2;
    Pad zeros;
    zeros.before = {0, 1, 0};
    zeros.after = {0, 2, 0};
    x = add(zeros, {reshape(x, {batch, in[3], depth})});
    x = transpose(reshape(x, {batch, half + 1, 2, depth}), {2, 0, 1, 3});
    x = add(Conv{}, {reshape(x, {2 * batch, 1, half + 1, depth}), constant({depth, 1, 2, depth})});
    x = transpose(reshape(x, {2, batch, half, depth}), {1, 2, 0, 3});
    Slice crop;
    crop.start = {0, 0, 0};
    crop.size = {batch, in[3], depth};
    crop.step = {1, 1, 1};
    return reshape(add(crop, {reshape(x, {batch, 2 * half, depth})}), in);
  }

  ValueId conv(ValueId x) { return conv_to(x, below(2) ? shape(x)[1] : 1 + below(3)); }
  ValueId conv_to(ValueId x, int64_t outputs) {
    Conv op;
    const int64_t pad = std::min(shape(x)[2], shape(x)[3]) < 3 ? 1 : below(2);
    op.window.y = op.window.x = {1, 1, pad, pad};
    std::vector<ValueId> operands{x, constant({outputs, 3, 3, shape(x)[1]})};
    if (below(2)) operands.push_back(constant({outputs}));
    return channels_last(op, operands);
  }
  ValueId pool(ValueId x) {
    if (below(2)) x = pad(clamp(conv(x)));
    Pool op;
    op.kind = below(2) ? Pool::Kind::Max : Pool::Kind::Average;
    op.kernel_height = 2;
    if (shape(x)[2] < 2 || below(2)) op.window.y.pad_after = 1;
    return channels_last(op, {x});
  }
  ValueId with_constant(ValueId x) {
    const Shape shapes[] = {{}, {shape(x)[1], 1, 1}, {shape(x)[1], 1, 1}, {shape(x)[3]}, shape(x)};
    const ValueId other = constant(shapes[below(5)]);
    const auto kind = static_cast<Binary::Kind>(below(6));
    if (kind != Binary::Kind::Div)
      return below(2) ? binary(kind, x, other) : binary(kind, other, x);
    for (float& number : graph_.values[other].constant().as<float>()) number += 2;
    return binary(kind, x, other);
  }
  ValueId normalise(ValueId x) {
    const ValueId scaled = binary(Binary::Kind::Mul, x, constant({shape(x)[1], 1, 1}));
    return binary(Binary::Kind::Add, scaled, constant({shape(x)[1], 1, 1}));
  }
  ValueId with_peer(ValueId x) {
    ValueId other = any();
    while (shape(other) != shape(x)) other = any();
    if (below(3)) return binary(static_cast<Binary::Kind>(below(3)), x, other);
    Concat op;
    op.axis = below(4);
    return add(op, {other, x});
  }
  ValueId clamp(ValueId x) {
    Clamp op;
    op.bounds = below(2) ? Bounds{0} : Bounds{-0.5F * static_cast<float>(below(3)) + 0.25F, 1};
    return add(op, {x});
  }
  ValueId unary(ValueId x) {
    Unary op;
    op.kind = static_cast<Unary::Kind>(below(5));
    return add(op, {x});
  }
  ValueId softmax(ValueId x) {
    const int64_t classes = shape(x).back();
    if (classes != 5) return add(Softmax{}, {x});
    const std::vector<int64_t> hidden{0, 1, 0, 0, 1};
    const ValueId mask =
        graph_.add_constant("mask", Tensor::from_ints({DType::Bool, {classes}}, hidden));
    const ValueId fill = graph_.add_constant("fill", Tensor::from_floats({}, std::vector{-1e30F}));
    return add(Softmax{}, {add(Select{}, {mask, fill, x})});
  }
  ValueId pad(ValueId x) {
    Pad op;
    op.mode = below(4) ? Pad::Mode::Constant : Pad::Mode::Edge;
    op.before = {0, below(6) == 0, below(2), below(2)};
    op.after = {0, 0, below(2), below(2)};
    return below(4) ? add(op, {x}) : add(op, {x, constant({})});
  }
  ValueId slice(ValueId x) {
    Slice op;
    op.start = {0, 0, 0, 0};
    op.size = shape(x);
    op.step = {1, 1, 1, 1};
    const int64_t axis = below(4);
    op.start[axis] = below(op.size[axis]);
    op.step[axis] = below(2) ? 1 : -1;
    op.size[axis] = op.step[axis] > 0 ? op.size[axis] - op.start[axis] : op.start[axis] + 1;
    return add(op, {x});
  }
  ValueId reduce(ValueId x) {
    Reduce op;
    op.kind = static_cast<Reduce::Kind>(below(4));
    op.axes = below(2) ? Shape{2, 3} : Shape{below(4)};
    op.keep_axes = below(2);
    Shape kept = shape(x);
    for (const int64_t axis : op.axes) kept[axis] = 1;
    return reshape(add(op, {x}), kept);
  }
  ValueId shuffle(ValueId x) {
    std::vector<int64_t> order{0, 1, 2, 3};
    for (int64_t i = 3; i > 0; --i) std::swap(order[i], order[below(i + 1)]);
    return transpose(x, order);
  }
  ValueId dense(ValueId x) {
    const int64_t rows = below(2) ? shape(x)[0] : shape(x)[0] * shape(x)[1];
    const int64_t depth = element_count(shape(x)) / rows;
    const auto layer = [&] {
      return add(FullyConnected{}, {reshape(x, {rows, depth}), constant({3, depth})});
    };
    ValueId result = layer();
    if (depth % 4 == 0) {
      const ValueId sum = binary(Binary::Kind::Add, result, layer());
      result = binary(Binary::Kind::Add, sum, constant({3}));
    }
    return reshape(result, below(2) ? Shape{rows, 3, 1, 1} : Shape{1, 1, rows, 3});
  }

  std::mt19937& random_;
  Graph graph_;
  std::vector<ValueId> made_;
};

}  // namespace

Graph random_float_graph(std::mt19937& random) { return RandomGraph(random).build(); }

Tensor random_floats(const Shape& shape, std::mt19937& random) {
  const Tensor tensor = Tensor::zeros({DType::F32, shape});
  for (float& number : tensor.as<float>()) number = static_cast<float>(random() % 2001) / 1000 - 1;
  return tensor;
}

std::vector<Tensor> reference_results(const Graph& graph, Tensors inputs) {
  std::vector<Tensor> known;
  for (const Value& value : graph.values) known.push_back(value.constant());
  for (size_t i = 0; i < inputs.size(); ++i) known[graph.inputs[i]] = inputs[i];
  const auto look_up = [&](const std::vector<ValueId>& ids) {
    std::vector<Tensor> tensors;
    for (const ValueId id : ids) tensors.push_back(known[id]);
    return tensors;
  };
  for (const Node& node : graph.nodes) {
    const std::vector<Tensor> results = evaluate(graph, node, look_up(node.inputs));
    for (size_t i = 0; i < results.size(); ++i) known[node.outputs[i]] = results[i];
  }
  return look_up(graph.outputs);
}

void expect_same_results(const Graph& before, const Graph& after, const Tensor& input,
                         float slack) {
  const std::vector<Tensor> wanted = reference_results(before, {&input, 1});
  const std::vector<Tensor> found = reference_results(after, {&input, 1});
  ASSERT_EQ(found.size(), wanted.size());
  for (size_t i = 0; i < wanted.size(); ++i) {
    ASSERT_EQ(after.values[after.outputs[i]].name, before.values[before.outputs[i]].name);
    ASSERT_EQ(found[i].type, wanted[i].type);
    const quant::Range range = quant::Range::of(wanted[i]);
    const float bound = slack * std::max({1.0F, -range.min, range.max});
    ASSERT_THAT(found[i].reals(), testing::Pointwise(testing::FloatNear(bound), wanted[i].reals()))
        << to_text(before) << to_text(after);
  }
}

std::string operator_names(const Graph& graph) {
  std::vector<std::string> names;
  for (const Node& node : graph.nodes) names.emplace_back(node.op->name());
  return join(names, " ");
}

}  // namespace tg
