#include "passes/gradient.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <functional>

#include "graph/ops/concat.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/normalise.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/resize.hpp"
#include "graph/ops/softmax.hpp"
#include "passes/term.hpp"
#include "support/graphs.hpp"

namespace tg::passes {
namespace {

using Formula = std::function<Term(Term)>;

/// Holds the gradient of a random weighing of the formula's results against central differences.
/// A few may straddle a kink.
void expect_right_gradient(const Formula& formula, const Shape& shape = {2, 7, 6, 4}) {
  constexpr float kStep = 1e-3F;
  std::mt19937 random(1);
  Graph forward;
  const ValueId x = forward.add_input("x", {DType::F32, shape});
  const ValueId y = formula({forward, x}).id();
  forward.outputs = {y};
  for (const Node& node : forward.nodes) ASSERT_TRUE(has_gradient(forward, node)) << describe(node);
  Graph backward = forward;
  const ValueId seed = backward.add_input("seed", forward.type(y));
  backward.outputs = {add_gradients(backward, {{y, seed}}).of_values[x].value()};
  verify(backward);

  const std::vector inputs{random_floats(shape, random),
                           random_floats(forward.type(y).shape, random)};
  const std::vector<float> found = evaluate(backward, inputs)[0].reals();
  ASSERT_EQ(std::ssize(found), element_count(shape));
  const auto weighed = [&](size_t index, float change) {
    std::vector<float> numbers = inputs[0].reals();
    numbers[index] += change;
    const std::vector<float> results =
        evaluate(forward, std::vector{Tensor::from_floats(shape, numbers)})[0].reals();
    double sum = 0;
    for (size_t i = 0; i < results.size(); ++i)
      sum += double{results[i]} * inputs[1].as<float>()[i];
    return sum;
  };
  size_t wrong = 0;
  size_t steep = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    const double wanted = (weighed(i, kStep) - weighed(i, -kStep)) / (2 * kStep);
    wrong += !(std::abs(found[i] - wanted) < 0.004 + 0.01 * std::abs(wanted));
    steep += std::abs(wanted) > 0.01;
  }
  EXPECT_GT(steep, found.size() / 20);
  EXPECT_LE(wrong, steep / 25);
}

Term random_constant(Term beside, const Shape& shape) {
  std::mt19937 random(element_count(shape));
  return beside.constant(random_floats(shape, random));
}

std::vector<ops::Window> windows() {
  return {
      {}, {{1, 1, 1, 1}, {2, 1, 0, 1}}, {{3, 1, 1, 0}, {1, 2, 2, 1}}, {{2, 2, 1, 1}, {2, 1, 1, 0}}};
}

TEST(Gradient, OfConvolutions) {
  for (const ops::Window& window : windows()) {
    for (const int64_t groups : {1, 2, 4}) {
      ops::Conv conv;
      conv.window = window;
      conv.groups = groups;
      conv.bounds = {-0.5F, 1};
      expect_right_gradient(
          [&](Term x) { return x.apply(conv, {random_constant(x, {8, 3, 2, 4 / groups})}); });
    }
    ops::ConvTranspose transposed;
    transposed.window = window;
    transposed.window.y.pad_after = -1;
    expect_right_gradient(
        [&](Term x) { return x.apply(transposed, {random_constant(x, {3, 3, 2, 4})}); });
  }
}

TEST(Gradient, OfPools) {
  for (ops::Window window : windows()) {
    window.y.dilation = window.x.dilation = 1;
    for (const auto kind : {ops::Pool::Kind::Max, ops::Pool::Kind::Average}) {
      ops::Pool pool;
      pool.kind = kind;
      pool.kernel_height = 2;
      pool.kernel_width = 3;
      pool.window = window;
      expect_right_gradient([&](Term x) { return x.apply(pool); });
    }
  }
}

TEST(Gradient, OfProducts) {
  expect_right_gradient(
      [](Term x) { return x.apply(ops::FullyConnected(), {random_constant(x, {5, 4})}); });
  expect_right_gradient([](Term x) {
    return x.apply(ops::MatMul(),
                   {x.sliced({1, 0, 0, 0}, {1, 7, 6, 4}, {1, 1, 1, 1}).transposed({0, 1, 3, 2})});
  });
}

TEST(Gradient, OfFunctions) {
  using enum ops::Unary::Kind;
  for (const auto kind : {Abs, Neg, Sigmoid, Tanh, HardSwish, HardSigmoid, LeakyRelu, Elu, Exp, Log,
                          Sqrt, Rsqrt, Erf, Gelu, GeluTanh, Sin, Cos, Silu}) {
    SCOPED_TRACE(ops::kUnaryKinds[static_cast<int>(kind)]);
    ops::Unary function;
    function.kind = kind;
    function.alpha = 0.3F;
    function.beta = 0.4F;
    const bool needs_positive = kind == Log || kind == Sqrt || kind == Rsqrt;
    expect_right_gradient(
        [&](Term x) { return (needs_positive ? x + 1.5F : x * 4).apply(function); });
  }
}

TEST(Gradient, OfBothOperandsWithBroadcasting) {
  using enum ops::Binary::Kind;
  for (const auto kind : {Add, Sub, Mul, Div, Min, Max, Pow, SquaredDifference, Prelu}) {
    SCOPED_TRACE(static_cast<int>(kind));
    expect_right_gradient([&](Term x) {
      const Term other = x.sliced({1, 1, 0, 0}, {1, 1, 6, 1}, {1, 1, 1, 1}).reshaped({6, 1});
      return (kind == Pow ? x + 1.5F : x).apply(kind, kind == Div ? other + 2 : other * 0.7F);
    });
  }
}

TEST(Gradient, OfReductionsAndNormalisations) {
  using enum ops::Reduce::Kind;
  for (const auto kind : {Mean, Sum, Max, Min})
    expect_right_gradient([&](Term x) { return x.reduced(kind, {0, 3}); });
  ops::Softmax softmax;
  softmax.beta = 2;
  expect_right_gradient([&](Term x) { return x.apply(softmax); });
  for (const bool centres : {false, true}) {
    ops::Normalise normalise;
    normalise.axes = {2, 3};
    normalise.centres = centres;
    normalise.epsilon = 0.1F;
    normalise.gain = 2;
    expect_right_gradient([&](Term x) { return x.apply(normalise); });
  }
}

TEST(Gradient, OfMovements) {
  expect_right_gradient([](Term x) {
    ops::Concat concat;
    concat.axis = 2;
    return x.apply(concat, {x.sliced({0, 0, 1, 0}, {2, 7, 3, 4}, {1, 1, 2, 1})})
        .padded({0, 1, -1, 0}, {1, 0, 2, -1})
        .transposed({2, 0, 3, 1});
  });
  for (const auto mode : {ops::Resize::Mode::Nearest, ops::Resize::Mode::Linear}) {
    for (const auto grid : {ops::Resize::Grid::HalfPixel, ops::Resize::Grid::AlignCorners}) {
      ops::Resize resize;
      resize.mode = mode;
      resize.grid = grid;
      resize.height = 12;
      resize.width = 4;
      expect_right_gradient([&](Term x) { return x.apply(resize); });
    }
  }
}

TEST(Gradient, StopsAtANodeWithoutOne) {
  Graph graph;
  const Term x(graph, graph.add_input("x", {DType::F32, {4}}));
  const Term y = x.apply(ops::Unary::Kind::Floor) * 2;
  const Gradients found = add_gradients(graph, {{y.id(), x.id()}});
  EXPECT_TRUE(found.of_values[graph.nodes[0].outputs[0]]);
  EXPECT_FALSE(found.of_values[x.id()]);
}

}  // namespace
}  // namespace tg::passes
