#include "passes/simplify.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "base/text.hpp"
#include "graph/ops/elements.hpp"
#include "graph/text.hpp"
#include "passes/rewrites.hpp"
#include "quant/calibrate/calibrate.hpp"
#include "quant/quantise.hpp"
#include "support/errors.hpp"
#include "support/graphs.hpp"

namespace tg::passes {
namespace {

Graph simplified(std::string_view text) {
  Graph graph = parse_graph(text);
  simplify(graph);
  return graph;
}

void expect_unchanged(std::string_view text) {
  Graph before = parse_graph(text);
  drop_unused_values(before);
  EXPECT_EQ(to_text(simplified(text)), to_text(before));
}

TEST(Simplify, FoldsBatchNormReluAndPadIntoConv) {
  const Graph graph = simplified(R"(
    input %x: float32[1, 2, 2, 1]
    const %w: float32[2, 2, 1, 1] = [1, 2, 3, 4]
    const %scale: float32[2] = [2, 10]
    const %shift: float32[2] = [1, -1]
    %p: float32[1, 3, 2, 1] = Pad(%x) before=[0, 1, 0, 0] after=[0, 0, 0, 0]
    %c: float32[1, 2, 2, 2] = Conv(%p, %w)
    %m: float32[1, 2, 2, 2] = Binary(%c, %scale) kind=mul from "bn"
    %a: float32[1, 2, 2, 2] = Binary(%shift, %m) kind=add from "bn"
    %y: float32[1, 2, 2, 2] = Clamp(%a) min=0 from "relu"
    output %y)");
  ASSERT_EQ(operator_names(graph), "Conv");
  const Node& conv = graph.nodes[0];
  EXPECT_THAT(to_text(graph), testing::HasSubstr("pad_top=1 min=0"));
  EXPECT_THAT(graph.values[conv.inputs[1]].constant().reals(), testing::ElementsAre(2, 4, 30, 40));
  EXPECT_THAT(graph.values[conv.inputs[2]].constant().reals(), testing::ElementsAre(1, -1));
  EXPECT_THAT(conv.sources, testing::ElementsAre("c", "p", "bn", "relu"));
  EXPECT_EQ(graph.values[graph.outputs[0]].name, "y");
}

TEST(Simplify, PadsTheInputOfAConvTransposeThatReachesPastItsResult) {
  const Graph source = parse_graph(R"(
    input %x: float32[1, 2, 2, 1]
    const %w: float32[1, 2, 2, 1] = [1, 2, 3, 4]
    const %b: float32[1] = [5]
    %y: float32[1, 7, 5, 1] = ConvTranspose(%x, %w, %b) stride_y=2 pad_top=-3 pad_right=-2
    output %y)");
  Graph graph = source;
  simplify(graph);
  EXPECT_EQ(operator_names(graph), "Pad ConvTranspose");
  std::mt19937 random(0);
  expect_same_results(source, graph, random_floats({1, 2, 2, 1}, random), 1e-6F);
}

TEST(Simplify, KeepsAScaleThroughNodesThatOnlySelect) {
  const auto with_scale = [](const char* scale) {
    return simplified(std::string(R"(
      input %x: int8[2, 3] scale=[0.5] zero_point=[1]
      %bare: int8[2, 3] = Cast(%x)
      %turned: int8[3, 2] = Transpose(%bare) order=[1, 0]
      %flat: int8[6] = Reshape(%turned) shape=[6]
      %y: int8[6] scale=[)") +
                      scale + "] zero_point=[1] = Cast(%flat)\noutput %y");
  };
  EXPECT_THAT(operator_names(with_scale("0.5")), testing::Not(testing::HasSubstr("Cast")));
  EXPECT_THAT(operator_names(with_scale("0.25")), testing::HasSubstr("Cast"));
}

TEST(Simplify, LeavesOneTransposeAtTheInputOfAChannelsFirstNetwork) {
  const Graph graph = simplified(R"(
    input %x: float32[1, 2, 2, 2]
    const %mean: float32[2, 1, 1] = [1, 2]
    const %w: float32[2, 1, 1, 2] = [1, 2, 3, 4]
    const %dense: float32[1, 8] = [0, 1, 2, 3, 4, 5, 6, 7]
    %centred: float32[1, 2, 2, 2] = Binary(%x, %mean) kind=sub
    %in: float32[1, 2, 2, 2] = Transpose(%centred) order=[0, 2, 3, 1]
    %c: float32[1, 2, 2, 2] = Conv(%in, %w)
    %out: float32[1, 2, 2, 2] = Transpose(%c) order=[0, 3, 1, 2]
    %sum: float32[1, 2, 2, 2] = Binary(%out, %centred) kind=add
    %flat: float32[1, 8] = Reshape(%sum) shape=[1, 8]
    %y: float32[1, 1] = FullyConnected(%flat, %dense)
    output %y)");
  ASSERT_EQ(operator_names(graph), "Transpose Binary Conv Binary Reshape FullyConnected");
  EXPECT_THAT(graph.values[graph.nodes.back().inputs[1]].constant().reals(),
              testing::ElementsAre(0, 4, 1, 5, 2, 6, 3, 7));
}

TEST(Simplify, FoldsConstantsAndDropsDeadNodesAndNoOps) {
  EXPECT_EQ(to_text(simplified(R"(
    input %x: float32[2]
    const %c: float32[2] = [1, -2]
    %k: float32[2] = Unary(%c) kind=neg
    %dead: float32[2] = Unary(%x) kind=exp
    %a: float32[1, 2] = Reshape(%x) shape=[1, 2]
    %b: float32[2] = Reshape(%a) shape=[2]
    %y: float32[2] = Binary(%b, %k) kind=mul
    output %y)")),
            to_text(parse_graph(R"(
    input %x: float32[2]
    const %k: float32[2] = [-1, 2]
    %y: float32[2] = Binary(%x, %k) kind=mul
    output %y)")));
}

TEST(Simplify, KeepsTheCopyBetweenTwoPorts) {
  expect_unchanged(R"(
    input %x: float32[2]
    %y: float32[2] = Reshape(%x) shape=[2]
    output %y)");
}

TEST(Simplify, KeepsAClampThatRequantises) {
  expect_unchanged(R"(
    input %x: int8[2] scale=[0.5] zero_point=[0]
    %a: int8[2] scale=[0.5] zero_point=[0] = Binary(%x, %x) kind=add
    %y: int8[2] scale=[0.3] zero_point=[0] = Clamp(%a) min=0
    output %y)");
}

TEST(Simplify, FoldsATransposeIntoExactWeightsAcrossATable) {
  const Graph source = parse_graph(fmt::format(R"(
    input %x: int8[1, 2, 3] scale=[1] zero_point=[4]
    %t: int8[1, 3, 2] scale=[1] zero_point=[4] = Transpose(%x) order=[0, 2, 1]
    %r: int8[1, 6] scale=[1] zero_point=[4] = Reshape(%t) shape=[1, 6]
    %l: int8[1, 6] scale=[1] zero_point=[0] = Table(%r) entries={}
    const %w: int8[2, 6] scale=[1, 1] zero_point=[0, 0] exact=[3, 6, 5, 7] rounding=half_up = [1, 2, 3, 4, 5, 6, -6, 5, -4, 3, -2, 1]
    %y: int8[1, 2] scale=[1] zero_point=[0] = FullyConnected(%l, %w)
    output %y)",
                                               list_text(ops::progression<Shape>(256, 127, -1))));
  Graph graph = source;
  simplify(graph);
  EXPECT_EQ(operator_names(graph), "Table Reshape FullyConnected");
  EXPECT_THAT(to_text(graph), testing::HasSubstr("exact=[3, 6, 5, 7] rounding=half_up"));
  const Tensor x = Tensor::from_ints(source.type(source.inputs[0]), Shape{9, -50, 3, 70, -8, 21});
  EXPECT_EQ(evaluate(graph, {&x, 1})[0].ints(), evaluate(source, {&x, 1})[0].ints());
}

TEST(Simplify, KeepsForeignNodesAndReadsOfTheirState) {
  expect_unchanged(R"(
    input %x: float32[2]
    %state: float32[2] = Scratch() is_state=true
    %before: float32[2] = Reshape(%state) shape=[2]
    %unread: float32[2] = Foreign(%x, %state) format="tflite" type="SVDF"
    %y: float32[2] = Unary(%before) kind=neg
    output %y)");
}

TEST(Driver, LogsCountsAndStopsAfterAnyPatch) {
  const Graph source = parse_graph(R"(
    input %x: float32[2]
    %a: float32[2] = Clamp(%x)
    %b: float32[2] = Clamp(%a)
    %y: float32[2] = Unary(%b)
    output %y)");
  Graph graph = source;
  std::vector<std::string> lines;
  const DriverOptions options{1, [&](const std::string& line) { lines.push_back(line); }};
  EXPECT_EQ(run_passes(graph, simplifying_passes(), options),
            (PatchCounts{{"remove_identity", 1}}));
  EXPECT_THAT(lines, testing::ElementsAre("patch 1: remove_identity at Clamp 'a'"));
  EXPECT_EQ(operator_names(graph), "Clamp Unary");
}

std::optional<Patch> change_shape(const View& view, const Node& node) {
  Patch patch(view, node);
  return patch.yield(patch.add_reshape(node.inputs[0], {1, 2}));
}

std::optional<Patch> repeat_for_ever(const View& view, const Node& node) {
  return Patch(view, node).yield(*node.op, node.inputs);
}

TEST(Driver, RefusesWrongAndEndlessRewrites) {
  for (const Rewrite& rewrite : {TG_REWRITE(change_shape), TG_REWRITE(repeat_for_ever)}) {
    Graph graph = parse_graph("input %x: float32[2]\n%y: float32[2] = Unary(%x)\noutput %y");
    const Pass pass{"faulty", {rewrite}};
    EXPECT_TRUE(fails_with(ErrorKind::Internal, "", [&] { run_passes(graph, {&pass, 1}); }));
  }
}

TEST(Simplify, KeepsTheResultsOfRandomGraphs) {
  PatchCounts applied;
  for (int seed = 0; seed < 1500 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Graph source = random_float_graph(random);
    const Tensor input = random_floats(source.type(source.inputs[0]).shape, random);
    Graph whole = source;
    applied.merge(run_passes(whole, simplifying_passes()));
    expect_same_results(source, whole, input, 1e-4F);
    Graph partial = source;
    simplify(partial, {.stop_after = seed % 20});
    expect_same_results(source, partial, input, 1e-4F);
  }
  for (const Pass& pass : simplifying_passes()) {
    for (const Rewrite& rewrite : pass.rewrites) {
      // The graphs hold no Cast, Table or Loop, and no ConvTranspose that reaches past its result.
      if (rewrite.name == "hoist_table" || rewrite.name == "merge_casts" ||
          rewrite.name == "hoist_cast" || rewrite.name == "unroll_recurrent_loop" ||
          rewrite.name == "pad_input_of_transposed_conv")
        continue;
      EXPECT_TRUE(applied.contains(std::string(rewrite.name))) << rewrite.name;
    }
  }
}

TEST(Simplify, IsBitExactOnRandomIntegerGraphs) {
  ThreadPool pool(1);
  for (int seed = 0; seed < 400 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Graph source = random_float_graph(random);
    const Tensor input = random_floats(source.type(source.inputs[0]).shape, random);
    const Samples samples({{"x", input}}, input_specs(source));
    const Graph before = quant::quantise(source, quant::calibrate(source, samples, pool));
    Graph after = before;
    simplify(after);
    expect_same_results(before, after, input, 0);
  }
}

TEST(Simplify, GivesTwoEqualOutputsOneComputationAndACopy) {
  EXPECT_EQ(operator_names(simplified(R"(
    input %x: float32[6]
    %a: float32[2, 3] = Reshape(%x) shape=[2, 3]
    %b: float32[2, 3] = Reshape(%x) shape=[2, 3]
    output %a
    output %b)")),
            "Reshape Reshape");
}

TEST(Simplify, ConvertsWithoutACastThatOnlyWidens) {
  const auto through = [](const std::string& type) {
    return operator_names(simplified(R"(
      input %x: int8[2] scale=[0.5] zero_point=[3]
      %cast: )" + type + R"( = Cast(%x)
      %y: int16[2] scale=[0.01] zero_point=[0] = Convert(%cast)
      output %y)"));
  };
  EXPECT_EQ(through("int32[2] scale=[0.5] zero_point=[3]"), "Convert");
  EXPECT_EQ(through("int32[2] scale=[0.25] zero_point=[3]"), "Cast Convert");
  EXPECT_EQ(through("uint8[2] scale=[0.5] zero_point=[3]"), "Cast Convert");
}

TEST(Simplify, MergesTheCastsBetweenQuantiseAndDequantise) {
  EXPECT_EQ(operator_names(simplified(R"(
    input %x: float32[2]
    %q: int8[2] scale=[0.5] zero_point=[0] = Convert(%x)
    %plain: int8[2] = Cast(%q)
    %again: int8[2] scale=[0.5] zero_point=[0] = Cast(%plain)
    %y: float32[2] = Convert(%again)
    output %y)")),
            "Convert Convert");
}

}  // namespace
}  // namespace tg::passes
