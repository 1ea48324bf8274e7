#include "quant/engine.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "graph/ops/bfloat16.hpp"
#include "graph/text.hpp"
#include "npu/sim/narrow_sums.hpp"
#include "passes/simplify.hpp"
#include "quant/calibrate/histogram.hpp"
#include "quant/diagnose/errors.hpp"
#include "support/allocations.hpp"
#include "support/errors.hpp"
#include "support/graphs.hpp"

namespace tg::quant {
namespace {

using testing::ElementsAre;

Graph random_graph(int seed) {
  std::mt19937 random(seed);
  Graph graph = random_float_graph(random);
  passes::simplify(graph);
  return graph;
}

Samples random_samples(const Graph& graph, int seed, int64_t count = 24) {
  std::mt19937 random(seed);
  Shape shape = graph.type(graph.inputs[0]).shape;
  shape.insert(shape.begin(), count);
  return {{{"", random_floats(shape, random)}}, input_specs(graph)};
}

class Quantising : public testing::Test {
 protected:
  Engine engine(const Graph& graph, const Recipe& recipe) const {
    return {graph, random_samples(graph, 1), recipe, {}, Dialect::Integer, machine};
  }

  double sqnr(const Graph& wanted, const Graph& found, int seed = 2, int64_t count = 200) const {
    return worst_decibels(compare(wanted, found, random_samples(wanted, seed, count), machine));
  }

  ThreadPool pool{1};
  Machine machine{pool};
};

TEST_F(Quantising, EqualisingKeepsTheResultsOfRandomGraphs) {
  int changed = 0;
  for (int seed = 0; seed < 150; ++seed) {
    const Graph graph = random_graph(seed);
    const Recipe recipe{.scheme = {Granularity::PerTensor}, .ranges = RangeMethod::MinMax};
    const Engine equalising = engine(graph, recipe);
    // On other samples, a channel may now reach a ReLU6 that it did not reach on these.
    EXPECT_GT(sqnr(graph, equalising.exact(), 1, 24), 90) << seed;
    changed += to_text(equalising.exact()) != to_text(engine(graph, recipe.plain()).exact());
  }
  EXPECT_GT(changed, 15);
}

TEST_F(Quantising, TheDefaultsBeatPlainRoundingOnRandomGraphs) {
  std::vector<double> gains;
  for (int seed = 0; seed < 150; ++seed) {
    const Graph graph = random_graph(seed);
    gains.push_back(sqnr(graph, engine(graph, {}).build({})) -
                    sqnr(graph, engine(graph, Recipe().plain()).build({})));
  }
  std::ranges::sort(gains);
  // Room beyond the samples costs a little where none was needed.
  EXPECT_GT(gains[7], -3);
  EXPECT_GT(gains[75], 1);
}

TEST_F(Quantising, AnyMixOfFormatsRunsAndCanBeDiagnosed) {
  std::vector<double> results;
  for (int seed = 0; seed < 150; ++seed) {
    std::mt19937 random(seed);
    const auto format = [&] {
      return Format{static_cast<Precision>(random() % 6), static_cast<int>(6 + random() % 3)};
    };
    const Graph graph = random_graph(seed);
    const Scheme scheme{static_cast<Granularity>(random() % 3), 8,
                        static_cast<Scales>(random() % 3)};
    const Engine one = engine(graph, {scheme, format()});
    Overrides layers;
    for (const Node& node : one.exact().nodes) layers[recipe_name(node)] = format();
    const Graph mixed = one.build(layers);
    ASSERT_THAT(evaluation_obstacles(mixed), testing::IsEmpty()) << seed;
    results.push_back(sqnr(graph, mixed));
    const Comparison comparison(mixed, one.exact(), one.samples(), machine);
    for (const NodeError& error : comparison.errors())
      ASSERT_TRUE(std::isfinite(error.effect())) << seed;
  }
  std::ranges::sort(results);
  EXPECT_GT(results[10], 15);
  EXPECT_GT(results[75], 30);
}

TEST_F(Quantising, SumsThatNeverSaturateAreTheReferences) {
  const Machine narrow{pool,
                       {.accumulator_bits = 31, .partial_sum_depth = 3, .unsigned_inputs = true}};
  for (int seed = 0; seed < 60; ++seed) {
    const Graph graph = engine(random_graph(seed), Recipe().plain()).build({});
    EXPECT_EQ(worst_decibels(compare(graph, graph, random_samples(graph, 3), narrow)), decibels(0))
        << seed;
  }
}

TEST_F(Quantising, PartialSumsAndTheAccumulatorSaturate) {
  const Graph graph = parse_graph(R"(
    input %x: int8[1, 4] scale=[1] zero_point=[-128]
    const %w: int8[2, 4] scale=[1] zero_point=[0] = [127, 127, -100, 0, 1, 0, 0, 0]
    %y: int8[1, 2] scale=[512] zero_point=[0] = FullyConnected(%x, %w)
    output %y)");
  const auto result = [&](const Arithmetic& arithmetic) {
    const Tensor x = Tensor::from_ints(graph.type(graph.inputs[0]), Shape{127, 127, 127, 127});
    return Runner(graph, {pool, arithmetic})
        .run(1, [&](int64_t) { return std::vector{x}; })[0][0]
        .ints();
  };
  // 2 * 255 * 127 - 25500 = 39270, and 32767 - 25500 = 7267. 255 / 512 rounds twice to 1, once to
  // 0.
  EXPECT_THAT(result({}), ElementsAre(77, 1));
  EXPECT_THAT(result({Rounding::HalfUp}), ElementsAre(77, 0));
  EXPECT_THAT(result({Rounding::Floor}), ElementsAre(76, 0));
  EXPECT_THAT(result({.partial_sum_depth = 2, .partial_sum_bits = 16}), ElementsAre(14, 1));
  EXPECT_THAT(result({.partial_sum_depth = 4, .partial_sum_bits = 16}), ElementsAre(64, 1));
  EXPECT_THAT(result({.accumulator_bits = 16}), ElementsAre(14, 1));
}

TEST_F(Quantising, ProductsOfActivationsHaveTheTargetsSums) {
  const Graph graph = parse_graph(R"(
    input %a: int8[1, 4] scale=[1] zero_point=[-128]
    input %b: int8[2, 4, 1] scale=[1] zero_point=[-1]
    %y: int8[2, 1, 1] scale=[512] zero_point=[0] = MatMul(%a, %b)
    output %y)");
  const auto result = [&](const Arithmetic& arithmetic) {
    const std::vector inputs{
        Tensor::from_ints(graph.type(graph.inputs[0]), Shape{127, 127, 127, 127}),
        Tensor::from_ints(graph.type(graph.inputs[1]), Shape{126, 126, -101, -1, 0, -1, -1, -1})};
    return Runner(graph, {pool, arithmetic}).run(1, [&](int64_t) { return inputs; })[0][0].ints();
  };
  // Less their zero points, these are the numbers of the test above.
  EXPECT_THAT(result({}), ElementsAre(77, 1));
  EXPECT_THAT(result({Rounding::Floor}), ElementsAre(76, 0));
  EXPECT_THAT(result({.partial_sum_depth = 2, .partial_sum_bits = 16}), ElementsAre(14, 1));
  EXPECT_THAT(result({.accumulator_bits = 16}), ElementsAre(14, 1));
}

TEST_F(Quantising, SumsOfTwoActivationsThatNeverSaturateAreTheReferences) {
  for (const char* node : {"int8[2, 3, 4, 6] scale=[9] zero_point=[5] = MatMul(%a, %b)",
                           "int8[8, 5] scale=[9] zero_point=[5] = FullyConnected(%c, %w)"}) {
    const Graph graph = parse_graph(std::string(R"(
      input %a: int8[2, 1, 4, 5] scale=[0.5] zero_point=[-20]
      input %b: int8[3, 5, 6] scale=[0.1] zero_point=[7]
      input %c: int8[8, 6] scale=[0.5] zero_point=[-20]
      input %w: int8[5, 6] scale=[0.1] zero_point=[0]
      %y: )") + node + "\noutput %y");
    ASSERT_TRUE(sim::adds_8_bit_products(graph, graph.nodes[0]));
    std::mt19937 random(0);
    std::vector<Tensor> inputs;
    for (const ValueId id : graph.inputs) {
      for (uint8_t& byte : *inputs.emplace_back(Tensor::zeros(graph.type(id))).storage)
        byte = static_cast<uint8_t>(random());
    }
    const cpu::Step step =
        sim::steps_for({.accumulator_bits = 31, .partial_sum_depth = 3, .unsigned_inputs = true})(
            graph, graph.nodes[0]);
    const Tensor found = Tensor::zeros(graph.type(graph.outputs[0]));
    std::vector<std::span<uint8_t>> from;
    for (const ValueId id : graph.nodes[0].inputs) from.emplace_back(*inputs[id].storage);
    const std::span<uint8_t> to[] = {*found.storage};
    const int64_t before = allocations();
    step(from, to);
    EXPECT_EQ(allocations(), before);
    EXPECT_EQ(found.ints(), reference_results(graph, inputs)[0].ints());
  }
}

TEST(Histogram, EachMethodCutsALongTailButNotAnEvenSpread) {
  std::mt19937 random(0);
  std::vector<float> even(2'000'000);
  std::vector<float> tailed;
  for (float& number : even) {
    number = static_cast<float>(random() + 1.0) / 0x1p32F;
    tailed.push_back(-std::log(number));
  }
  tailed[0] = 30;
  const auto top = [](std::span<const float> numbers, float peak, RangeMethod method) {
    Histogram histogram({0, peak});
    histogram.add(numbers);
    return histogram.choose(method, Scales::Asymmetric).max;
  };
  EXPECT_EQ(top(tailed, 30, RangeMethod::MinMax), 30);
  EXPECT_NEAR(top(tailed, 30, RangeMethod::Percentile), std::log(1e4), 0.3);
  for (const RangeMethod method : {RangeMethod::Percentile, RangeMethod::Kl, RangeMethod::Mse}) {
    EXPECT_THAT(top(tailed, 30, method), testing::AllOf(testing::Gt(5), testing::Lt(22)));
    EXPECT_GT(top(even, 1, method), 0.9);
  }
}

TEST(Recipe, ReadsWhatItWrites) {
  Recipe recipe{
      {Granularity::PerGroup, 64, Scales::PowerOfTwo}, {Precision::Uint8, 4}, RangeMethod::Kl};
  recipe.equalise = false;
  recipe.holds_out = true;
  recipe.layers = {{"a.b \"c\" = #ü", {Precision::Int16, 8}}, {"", {Precision::Float32, 4}}};
  EXPECT_EQ(parse_recipe(recipe_text(recipe), {}), recipe);
  EXPECT_TRUE(fails_with(ErrorKind::BadInput, "newer than this release",
                         [] { parse_recipe("format = 2", {}); }));
}

TEST(Bfloat16, RoundsTiesToEvenAndKeepsNan) {
  const std::vector<float> given{1 + 0x1p-8F, 1 + 0x3p-8F, -1 - 0x1.1p-8F, 3.4e38F, NAN};
  EXPECT_THAT(ops::rounded_to_bfloat16(Tensor::from_floats({5}, given)).reals(),
              ElementsAre(1, 1 + 0x1p-6F, -1 - 0x1p-7F, INFINITY, testing::IsNan()));
}

}  // namespace
}  // namespace tg::quant
