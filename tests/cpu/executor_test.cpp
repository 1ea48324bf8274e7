#include "cpu/executor.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "graph/ops/convert.hpp"
#include "graph/text.hpp"
#include "quant/calibrate/calibrate.hpp"
#include "quant/quantise.hpp"
#include "support/graphs.hpp"

namespace tg::cpu {
namespace {

/// Holds each node's result, and each output at the end, against the reference evaluation of what
/// the executor gave that node. Only float sums of products and functions that the kernels
/// approximate may differ at all.
void expect_reference_results(const Graph& graph, const std::vector<Tensor>& inputs) {
  ThreadPool pool(2);
  Executor executor(graph, pool, {}, Fusion::Off);
  std::map<ValueId, Tensor> seen;
  const std::vector<Tensor> outputs =
      executor.run(inputs, [&](ValueId id, const Tensor& tensor) { seen.emplace(id, tensor); });
  for (const Node& node : graph.nodes) {
    std::vector<Tensor> operands;
    for (const ValueId id : node.inputs)
      operands.push_back(seen.contains(id) ? seen.at(id) : graph.values[id].constant());
    const Tensor expected = evaluate(graph, node, operands)[0];
    const Tensor& found = seen.at(node.outputs[0]);
    const std::string_view name = node.op->name();
    const std::set<std::string_view> inexact{"Conv", "FullyConnected", "MatMul", "Unary",
                                             "Softmax"};
    if (!is_float(found.type.dtype) || !inexact.contains(name)) {
      ASSERT_EQ(*found.storage, *expected.storage) << describe(node);
      continue;
    }
    float largest = 1;
    for (const float value : expected.as<float>()) largest = std::max(largest, std::abs(value));
    for (int64_t i = 0; i < found.type.elements(); ++i)
      ASSERT_NEAR(found.as<float>()[i], expected.as<float>()[i], 1e-5 * largest) << describe(node);
  }
  std::vector<Tensor> zeros;
  for (const Tensor& input : inputs) zeros.push_back(Tensor::zeros(input.type));
  executor.run(zeros);
  for (size_t i = 0; i < outputs.size(); ++i)
    ASSERT_EQ(*outputs[i].storage, *seen.at(graph.outputs[i]).storage);
  const std::vector<Tensor> fused = Executor(graph, pool).run(inputs);
  for (size_t i = 0; i < outputs.size(); ++i) ASSERT_EQ(*fused[i].storage, *outputs[i].storage);
}

TEST(Executor, GivesTheReferenceResultsOnRandomGraphs) {
  ThreadPool pool(1);
  for (int seed = 0; seed < 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Graph graph = random_float_graph(random);
    const Tensor input = random_floats(graph.type(graph.inputs[0]).shape, random);
    expect_reference_results(graph, {input});
    if (seed % 3 != 0) continue;
    const Samples samples({{"", input}}, input_specs(graph));
    expect_reference_results(quant::quantise(graph, quant::calibrate(graph, samples, pool)),
                             {input});
  }
}

TEST(Executor, QuantisesTiesAndExtremesAsTheReferenceDoes) {
  std::vector<float> values{NAN, INFINITY, -INFINITY, 1e30F, -0.0F, 0.124999993F, -0.124999993F};
  for (int eighths = -600; eighths <= 600; ++eighths)
    values.push_back(static_cast<float>(eighths) / 8);
  for (const auto ties : {ops::Convert::Ties::AwayFromZero, ops::Convert::Ties::ToEven}) {
    for (const DType dtype : {DType::I8, DType::U8}) {
      const Tensor input = Tensor::from_floats({std::ssize(values)}, values);
      ops::Convert convert;
      convert.ties = ties;
      Graph graph;
      graph.outputs = {graph.add_node(convert, {graph.add_input("x", input.type)}, "y")};
      graph.values[graph.outputs[0]].type = {dtype, input.type.shape, Quantisation{{0.25F}, {7}}};
      expect_reference_results(graph, {input});
    }
  }
}

TEST(Executor, HasExactStepsForMovesTablesAndPools) {
  const Graph graph = parse_graph(R"(
    input %x: int8[2, 9, 7, 70] scale=[0.5] zero_point=[3]
    input %gain: int8[7, 1] scale=[0.01] zero_point=[-9]
    const %picks: int32[3] = [69, -70, 4]
    %sum: int8[2, 9, 7, 70] scale=[0.7] zero_point=[-4] = Binary(%x, %gain) kind=sub
    %product: int8[2, 9, 7, 70] scale=[0.9] zero_point=[1] = Binary(%gain, %sum) kind=mul
    %real: float32[2, 9, 7, 70] = Convert(%product)
    %padded: int8[2, 10, 9, 70] scale=[0.5] zero_point=[3] = Pad(%x) before=[0, 1, 0, 0] after=[0, 0, 2, 0]
    %mean: int8[2, 9, 9, 70] scale=[0.5] zero_point=[3] = Pool(%padded) kind=average kernel_height=3 kernel_width=1 pad_top=1
    %back: int8[2, 3, 9, 70] scale=[0.5] zero_point=[3] = Slice(%mean) start=[0, 8, 0, 69] size=[2, 3, 9, 70] step=[1, -3, 1, -1]
    %some: int8[2, 3, 9, 3] scale=[0.5] zero_point=[3] = Gather(%back, %picks) axis=3
    %large: int8[2, 7, 13, 3] scale=[0.5] zero_point=[3] = Resize(%some) height=7 width=13
    %flat: int8[546] scale=[0.5] zero_point=[3] = Reshape(%large) shape=[546]
    output %real
    output %flat)");
  ThreadPool pool(1);
  const Executor executor(graph, pool);
  for (const Stage& stage : executor.stages())
    EXPECT_FALSE(stage.is_reference) << describe(stage.node);
  std::mt19937 random(0);
  std::vector<Tensor> inputs;
  for (const ValueId id : graph.inputs) {
    for (uint8_t& byte : *inputs.emplace_back(Tensor::zeros(graph.type(id))).storage)
      byte = static_cast<uint8_t>(random());
  }
  expect_reference_results(graph, inputs);
}

}  // namespace
}  // namespace tg::cpu
