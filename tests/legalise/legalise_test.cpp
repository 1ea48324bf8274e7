#include "legalise/legalise.hpp"

#include <gmock/gmock.h>

#include <set>

#include "base/text.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/non_max_suppression.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/resize.hpp"
#include "graph/text.hpp"
#include "passes/simplify.hpp"
#include "quant/calibrate/calibrate.hpp"
#include "quant/quantise.hpp"
#include "support/graphs.hpp"

namespace tg::legalise {
namespace {

using namespace ops;

/// An NPU with small limits, which lacks each of some operators in half of the cases.
Npu random_npu(std::mt19937& random) {
  static const Npu kBase = *load_target("ethos-u55-128").npu;
  Npu npu = kBase;
  npu.limits.stride = 1 + static_cast<int64_t>(random() % 2);
  npu.limits.kernel_height = 2;
  npu.limits.kernel_area = 4;
  for (const char* name :
       {"FullyConnected", "Conv", "Pad", "Resize", "Binary prelu", "Pool average"}) {
    if (random() % 3 == 0) npu.without.emplace_back(name);
  }
  return npu;
}

/// One layer on an image, with what random_float_graph() has not: strides, dilations and scaling.
Graph random_layer(std::mt19937& random) {
  const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(random() % most); };
  Graph graph;
  const ValueId x = graph.add_input("x", {DType::F32, {1, 9, 10, 2}});
  const auto constant = [&](const Shape& shape) {
    return graph.add_constant("c", random_floats(shape, random));
  };
  const auto add = [&](const Op& op, std::vector<ValueId> operands) {
    return graph.add_node(op.clone(), std::move(operands), "layer");
  };
  const int64_t height = up_to(4);
  const int64_t width = up_to(4);
  const bool is_padded = up_to(2) == 1;
  const auto axis = [&](int64_t taps) {
    return WindowAxis{up_to(5), up_to(2), is_padded ? up_to(taps) - 1 : 0,
                      is_padded ? up_to(taps) - 1 : 0};
  };
  const Window window{axis(height), axis(width)};
  Conv conv;
  conv.window = window;
  conv.bounds.min = -0.5F;
  Pool pool;
  pool.kind = up_to(2) == 1 ? Pool::Kind::Max : Pool::Kind::Average;
  pool.window = window;
  pool.kernel_height = height;
  pool.kernel_width = width;
  Resize resize;
  resize.mode = Resize::Mode::Linear;
  resize.grid = static_cast<Resize::Grid>(up_to(3) - 1);
  resize.height = up_to(30);
  resize.width = up_to(30);
  Binary binary;
  binary.kind = up_to(2) == 1 ? Binary::Kind::Prelu : Binary::Kind::Div;
  switch (up_to(5)) {
    case 1:
      graph.outputs = {add(conv, {x, constant({3, height, width, 2}), constant({3})})};
      break;
    case 2:
      graph.outputs = {
          add(Conv{}, {x, up_to(2) == 1 ? constant({3, 1, 1, 2}) : constant({3, 9, 10, 2})})};
      break;
    case 3:
      graph.outputs = {add(pool, {x})};
      break;
    case 4:
      graph.outputs = {add(resize, {x})};
      break;
    default:
      graph.outputs = {add(binary, {x, constant({2})})};
  }
  return graph;
}

TEST(Legalise, KeepsTheResultsOfRandomGraphs) {
  std::set<const Rule*> used;
  for (int seed = 0; seed < 800 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Graph before = seed % 2 ? random_layer(random) : random_float_graph(random);
    passes::simplify(before);
    Graph after = before;
    for (const Applied& applied : legalise(after, random_npu(random), false))
      used.insert(applied.rule);
    expect_same_results(before, after, random_floats(before.type(before.inputs[0]).shape, random),
                        1e-4F);
  }
  for (const Rule& rule : rules()) {
    if (rule.subject == std::string_view("small If")) continue;  // The graphs hold no If.
    EXPECT_EQ(used.contains(&rule), rule.is_exact) << rule.subject;
  }
}

TEST(Legalise, IsBitExactOnRandomIntegerGraphs) {
  ThreadPool pool(1);
  size_t rewrites = 0;
  for (int seed = 0; seed < 400 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Graph source = seed % 2 ? random_layer(random) : random_float_graph(random);
    const Tensor input = random_floats(source.type(source.inputs[0]).shape, random);
    const Samples samples({{"x", input}}, input_specs(source));
    Graph before = quant::quantise(source, quant::calibrate(source, samples, pool));
    passes::simplify(before);
    Graph after = before;
    const bool has_float_layers =
        std::any_of(before.nodes.begin(), before.nodes.end(), [&](const Node& node) {
          return node.op->name() != "Convert" && is_float(before.type(node.outputs[0]).dtype);
        });
    if (has_float_layers) continue;
    rewrites += legalise(after, random_npu(random), false).size();
    expect_same_results(before, after, input, 0);
  }
  EXPECT_GT(rewrites, 100);
}

TEST(Legalise, TurnsASmallIfIntoASelection) {
  Graph graph = parse_graph(R"(
    input %c: bool[]
    input %x: float32[2]
    {
    input %x: float32[2]
    %y: float32[2] = Binary(%x, %x) kind=add
    output %y
    }
    {
    input %x: float32[2]
    %y: float32[2] = Binary(%x, %x) kind=mul
    output %y
    }
    %y: float32[2] = If(%c, %x) then=graph else=graph
    output %y)");
  const Graph before = graph;
  std::mt19937 random(0);
  legalise(graph, random_npu(random), false);
  EXPECT_EQ(operator_names(graph), "Binary Binary Select");
  for (const int64_t condition : {0, 1}) {
    const std::vector inputs{Tensor::from_ints({DType::Bool, {}}, Shape{condition}),
                             random_floats({2}, random)};
    EXPECT_EQ(reference_results(graph, inputs)[0].reals(),
              reference_results(before, inputs)[0].reals());
  }
}

TEST(Legalise, ApproximatesGeluOnlyWhenAllowed) {
  const Graph before = parse_graph(R"(
    input %x: float32[1, 500]
    %y: float32[1, 500] = Unary(%x) kind=gelu
    output %y)");
  Npu npu = *load_target("ethos-u55-128").npu;
  std::mt19937 random(0);
  for (const auto& [lacking, error] :
       {std::pair("Unary gelu", 1e-3F), std::pair("Unary tanh", 2e-2F)}) {
    npu.without.emplace_back(lacking);
    Graph after = before;
    EXPECT_TRUE(legalise(after, npu, false).empty());
    EXPECT_EQ(legalise(after, npu, true).size(), 1);
    EXPECT_THAT(to_text(after), testing::Not(testing::HasSubstr("kind=gelu")));
    expect_same_results(before, after, random_floats({1, 500}, random), error);
  }
}

/// Where boxes come in separate clusters, no suppressed box can suppress another on its own.
TEST(Legalise, SuppressesClustersOfBoxesAsTheGreedyWayDoes) {
  for (int seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    Graph before;
    NonMaxSuppression op;
    op.most = 1 + seed % 7;
    op.iou_threshold = 0.5F;
    op.score_threshold = 0;
    const std::vector inputs{random_floats({2, 12, 4}, random), random_floats({2, 3, 12}, random)};
    for (int box = 0; box < 24; ++box) {
      const auto corner = static_cast<float>(random() % 5 * 100);
      for (int i = 0; i < 4; ++i)
        inputs[0].as<float>()[4 * box + i] += corner + (i < 2 ? 0.0F : 50.0F);
    }
    const std::vector operands{before.add_input("boxes", inputs[0].type),
                               before.add_input("scores", inputs[1].type)};
    for (const TensorType& type : op.infer(before.types(operands)))
      before.outputs.push_back(before.add_value(std::to_string(before.outputs.size()), type));
    before.nodes.push_back({op.clone(), operands, before.outputs, {"nms"}});
    Graph after = before;
    legalise(after, *load_target("ethos-u55-128").npu, true);
    ASSERT_THAT(operator_names(after), testing::Not(testing::HasSubstr("NonMax")));
    for (const int output : {0, 1})
      EXPECT_EQ(reference_results(after, inputs)[output].ints(),
                reference_results(before, inputs)[output].ints())
          << seed;
  }
}

}  // namespace
}  // namespace tg::legalise
