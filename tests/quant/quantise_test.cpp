#include "quant/quantise.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "graph/text.hpp"
#include "passes/simplify.hpp"
#include "quant/calibrate/calibrate.hpp"
#include "quant/float_form.hpp"
#include "support/errors.hpp"
#include "support/graphs.hpp"

namespace tg::quant {
namespace {

/// A graph with one input, quantised on random samples within +-1.
struct Trial {
  explicit Trial(std::string_view text) : Trial(parse_graph(text)) {}
  explicit Trial(Graph graph)
      : source(in_float_form(std::move(graph))),
        samples(draw(source), input_specs(source)),
        result(quantise(source, calibrate(source, samples, pool))) {}

  static Graph in_float_form(Graph graph) {
    to_float_form(graph, {});
    return graph;
  }

  static std::vector<NamedArray> draw(const Graph& graph) {
    std::mt19937 random(1);
    Shape shape = graph.type(graph.inputs[0]).shape;
    shape.insert(shape.begin(), 20);
    return {{"", random_floats(shape, random)}};
  }

  /// The error's root mean square over that of the first output.
  double relative_error() const {
    double noise = 0;
    double signal = 1e-12;
    for (int64_t index = 0; index < samples.count(); ++index) {
      const std::vector<float> wanted = reference_results(source, samples.at(index))[0].reals();
      const std::vector<float> found = reference_results(result, samples.at(index))[0].reals();
      for (size_t i = 0; i < wanted.size(); ++i) {
        noise += std::pow(found[i] - wanted[i], 2);
        signal += std::pow(wanted[i], 2);
      }
    }
    return std::sqrt(noise / signal);
  }

  const Value& operand(int node, int index) const {
    return result.values[result.nodes[node].inputs[index]];
  }

  ThreadPool pool{1};
  Graph source;
  Samples samples;
  Graph result;
};

TEST(Quantise, UsesPerChannelWeightsAndAFixedSoftmaxScale) {
  const Trial trial(R"(
    input %x: float32[1, 2]
    const %w: float32[3, 2] = [1, -0.25, 0.01, 0.04, 0, 0]
    %logits: float32[1, 3] = FullyConnected(%x, %w)
    %y: float32[1, 3] = Softmax(%logits)
    output %y)");
  ASSERT_EQ(operator_names(trial.result), "Convert FullyConnected Softmax Convert");
  EXPECT_THAT(trial.operand(1, 1).constant().ints(), testing::ElementsAre(127, -32, 32, 127, 0, 0));
  EXPECT_THAT(trial.operand(1, 1).type.quant->scales, testing::Each(testing::Gt(0)));
  EXPECT_EQ(trial.operand(1, 2).type.dtype, DType::I32);
  EXPECT_EQ(trial.operand(3, 0).type.quant, Quantisation::per_tensor(1.0F / 256, -128));
  EXPECT_LT(trial.relative_error(), 0.01);
  EXPECT_TRUE(has_float_compute(trial.source));
  EXPECT_FALSE(has_float_compute(trial.result));
}

TEST(Quantise, WidensAWeightScaleThatWouldOverflowTheBias) {
  const Trial trial(R"(
    input %x: float32[1, 2]
    const %w: float32[2, 2] = [1e-9, 1e-9, 0, 0]
    const %b: float32[2] = [100, -50]
    %y: float32[1, 2] = FullyConnected(%x, %w, %b)
    output %y)");
  EXPECT_LT(trial.relative_error(), 0.01);
}

TEST(Quantise, SharesWeightsButNotTheBias) {
  const Trial trial(R"(
    input %x: float32[1, 2]
    const %w: float32[2, 2] = [3, 1, -2, 5]
    const %b: float32[2] = [1, -2]
    %a: float32[1, 2] = FullyConnected(%x, %w, %b)
    %y: float32[1, 2] = FullyConnected(%a, %w, %b)
    output %y)");
  EXPECT_EQ(&trial.operand(1, 1), &trial.operand(2, 1));
  EXPECT_NE(trial.operand(1, 2).constant().ints(), trial.operand(2, 2).constant().ints());
  EXPECT_LT(trial.relative_error(), 0.02);
}

TEST(Quantise, GivesAConcatOneEncodingAndSigmoidItsOwn) {
  const Trial trial(R"(
    input %x: float32[4]
    %s: float32[4] = Unary(%x) kind=sigmoid
    %y: float32[8] = Concat(%x, %s)
    output %y)");
  ASSERT_EQ(operator_names(trial.result), "Convert Unary Convert Concat Convert");
  EXPECT_EQ(trial.operand(2, 0).type.quant->scale(), 1.0F / 256);
  EXPECT_EQ(trial.operand(3, 0).type.quant, trial.operand(4, 0).type.quant);
  EXPECT_EQ(trial.operand(3, 1).type.quant, trial.operand(4, 0).type.quant);
}

TEST(Quantise, MultipliesInsteadOfDividingAndLeavesPowersFloat) {
  const Trial trial(R"(
    input %x: float32[4]
    const %three: float32[] = [3]
    %third: float32[4] = Binary(%x, %three) kind=div
    %cube: float32[4] = Binary(%third, %three) kind=pow
    %y: float32[4] = Unary(%cube) kind=neg
    output %y)");
  ASSERT_EQ(operator_names(trial.result), "Convert Binary Convert Binary Convert Unary Convert");
  EXPECT_THAT(to_text(trial.result), testing::HasSubstr("kind=mul"));
  EXPECT_EQ(trial.operand(3, 0).type.dtype, DType::F32);
  EXPECT_LT(trial.relative_error(), 0.02);
}

TEST(Quantise, TurnsALoneBatchNormIntoADepthwiseConv) {
  const Trial trial(R"(
    input %x: float32[1, 2]
    const %scale: float32[2] = [0.001, 2]
    const %shift: float32[2] = [1, -1]
    %m: float32[1, 2] = Binary(%x, %scale) kind=mul
    %y: float32[1, 2] = Binary(%m, %shift) kind=add
    output %y)");
  ASSERT_EQ(operator_names(trial.result), "Convert Reshape Conv Reshape Convert");
  EXPECT_THAT(trial.operand(2, 1).constant().ints(), testing::ElementsAre(127, 127));
  EXPECT_LT(trial.relative_error(), 0.01);
}

TEST(Quantise, KeepsTheScalesThatAModelStates) {
  const Trial trial(R"(
    input %x: float32[4]
    %q: int8[4] scale=[0.01] zero_point=[3] = Convert(%x)
    %real: float32[4] = Convert(%q)
    %a: float32[4] = Unary(%real) kind=abs
    %y: int8[4] scale=[0.02] zero_point=[-9] = Convert(%a)
    output %y)");
  EXPECT_EQ(operator_names(trial.result), "Convert Unary");
  EXPECT_EQ(trial.operand(1, 0).type.quant, Quantisation::per_tensor(0.01F, 3));
}

TEST(Quantise, StaysInInt8AcrossAUint8Pair) {
  const Trial trial(R"(
    input %x: float32[4]
    %a: float32[4] = Unary(%x) kind=abs
    %q: uint8[4] scale=[0.005] zero_point=[3] = Convert(%a)
    %real: float32[4] = Convert(%q)
    %y: float32[4] = Unary(%real) kind=neg
    output %y)");
  ASSERT_EQ(operator_names(trial.result), "Convert Unary Unary Convert");
  EXPECT_EQ(trial.operand(2, 0).type.quant, Quantisation::per_tensor(0.005F, -125));
  EXPECT_LT(trial.relative_error(), 0.02);
}

TEST(Quantise, MakesRandomGraphsWhollyIntegerAndClose) {
  std::vector<double> errors;
  for (int seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    Graph graph = random_float_graph(random);
    passes::simplify(graph);
    const Trial trial(std::move(graph));
    ASSERT_FALSE(has_float_compute(trial.result)) << seed;
    ASSERT_THAT(evaluation_obstacles(trial.result), testing::IsEmpty()) << seed;
    errors.push_back(trial.relative_error());
  }
  // A few graphs clamp nearly everything away, or subtract nearly equal values.
  std::sort(errors.begin(), errors.end());
  EXPECT_LT(errors[100], 0.02);
  EXPECT_LT(errors[190], 0.15);
}

TEST(Calibrate, DoesNotDependOnThreadsAndReportsProgress) {
  std::mt19937 random(3);
  Trial trial(random_float_graph(random));
  ThreadPool three(3);
  int64_t done = 0;
  const Machine machine{three, {}, [&](const std::string&, int64_t now, int64_t) { done = now; }};
  const auto means = [&](const Machine& one) {
    std::vector<std::tuple<double, float, float>> all;
    for (const Observed& seen : observe(trial.source, trial.samples, one)) {
      for (const Channel& channel : seen.channels)
        all.emplace_back(channel.mean, channel.range.min, channel.range.max);
    }
    return all;
  };
  EXPECT_EQ(means(machine), means({trial.pool}));
  EXPECT_EQ(done, 20);
}

TEST(Calibrate, NamesTheSampleThatHoldsNan) {
  const Graph graph = parse_graph("input %x: float32[1]\n%y: float32[1] = Unary(%x)\noutput %y");
  const Samples samples({{"x", Tensor::from_floats({3}, std::vector{1.0F, NAN, 2.0F})}},
                        input_specs(graph));
  ThreadPool pool(2);
  EXPECT_TRUE(fails_with(ErrorKind::BadInput, "index 1 holds nan in input 'x'",
                         [&] { calibrate(graph, samples, pool); }));
}

}  // namespace
}  // namespace tg::quant
