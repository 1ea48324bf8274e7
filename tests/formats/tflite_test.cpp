#include <gmock/gmock.h>

#include "deploy/tflite_micro/micro.hpp"
#include "formats/tflite/reader.hpp"
#include "formats/tflite/writer.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/delegate.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/unary.hpp"
#include "graph/ops_support.hpp"
#include "support/errors.hpp"

namespace tg::ops_test {
namespace {

using namespace ops;

/// One node, whose first input is the graph's and whose others are constants.
struct Example {
  std::shared_ptr<const Op> op;
  std::vector<TensorType> inputs;
  std::string operators;  ///< What it expands to.
  std::optional<TensorType> output;

  Graph graph(std::mt19937& random) const {
    Graph made;
    std::vector<ValueId> operands{made.add_input("x", inputs[0])};
    for (size_t i = 1; i < inputs.size(); ++i)
      operands.push_back(made.add_constant("c", random_tensor(inputs[i], random)));
    made.outputs = {made.add_node(op, operands, "y")};
    TensorType& type = made.values[made.outputs[0]].type;
    if (output) type = output->with_shape(type.shape);
    return made;
  }
};

Tensor run(const Graph& graph, const Tensor& input) {
  std::vector<Tensor> values;
  for (const Value& value : graph.values) values.push_back(value.constant());
  values[graph.inputs[0]] = input;
  for (const Node& node : graph.nodes) {
    std::vector<Tensor> operands;
    for (const ValueId id : node.inputs) operands.push_back(values[id]);
    values[node.outputs[0]] = evaluate(graph, node, operands)[0];
  }
  return values[graph.outputs[0]];
}

std::string operator_names(const Graph& graph) {
  std::string names;
  for (const Node& node : graph.nodes) {
    if (!node.as<Scratch>())
      names += (names.empty() ? "" : " ") + tflite::written_operator(graph, node);
  }
  return names;
}

std::shared_ptr<const Op> unary(Unary::Kind kind, float alpha = 0, float beta = 0) {
  return make<Unary>([&](auto& op) { op.kind = kind, op.alpha = alpha, op.beta = beta; });
}

std::shared_ptr<const Op> clamp(Bounds bounds) {
  return make<Clamp>([&](auto& op) { op.bounds = bounds; });
}

std::shared_ptr<const Op> pool(Pool::Kind kind, Window window) {
  return make<Pool>([&](auto& op) {
    op.kind = kind, op.window = window, op.kernel_height = op.kernel_width = 3;
  });
}

std::shared_ptr<const Op> pad(Pad::Mode mode) {
  return make<Pad>(
      [&](auto& op) { op.mode = mode, op.before = {0, 9, 0, 0}, op.after = {0, 1, 2, 0}; });
}

std::vector<Example> expansions() {
  const Shape shape{1, 6, 8, 3};
  const TensorType real = floats(shape);
  const TensorType int8 = quantised(DType::I8, shape, 0.03F, -7);
  const TensorType uint8 = quantised(DType::U8, shape, 0.03F, 120);
  const TensorType int16 = quantised(DType::I16, shape, 1e-4F);
  const TensorType other8 = quantised(DType::I8, shape, 0.021F, 11);
  const TensorType kernel = quantised(DType::I8, {2, 3, 3, 3}, 0.002F);
  const TensorType per_channel{DType::I8, kernel.shape, Quantisation{{0.002F, 0.003F}, {0, 0}}};
  const Window centred{{2, 1, 1, 1}, {2, 1, 1, 1}};
  const Window same{{2, 1, 0, 1}, {2, 1, 0, 1}};
  return {
      {make<Conv>([&](auto& op) { op.window = same; }), {int8, kernel}, "CONV_2D"},
      {make<Conv>([&](auto& op) { op.window = centred; }), {int8, kernel}, "PAD CONV_2D"},
      {make<Conv>([](auto& op) { op.bounds = {-2, 1}; }),
       {real, floats(kernel.shape)},
       "CONV_2D MAXIMUM MINIMUM"},
      {make<Conv>([](auto& op) { op.bounds = {0, 50}; }), {int8, kernel}, "CONV_2D"},
      {make_op("Conv"), {uint8, kernel, {DType::I32, {2}}}, "CONV_2D"},
      {make_op("Conv"), {uint8, per_channel}, "QUANTIZE CONV_2D QUANTIZE"},
      {make<ConvTranspose>([&](auto& op) { op.window = centred; }),
       {int8, kernel},
       "TRANSPOSE_CONV"},
      {make<ConvTranspose>([](auto& op) { op.window = {{2, 1, 1, -1}, {2, 1, 0, 0}}; }),
       {int8, kernel},
       "TRANSPOSE_CONV SLICE"},
      {make_op("FullyConnected"), {floats({5}), floats({4, 5})}, "FULLY_CONNECTED"},
      {pool(Pool::Kind::Max, centred), {int8}, "PADV2 MAX_POOL_2D"},
      {pool(Pool::Kind::Max, centred), {real}, "PADV2 MAX_POOL_2D"},
      {pool(Pool::Kind::Average, centred), {int8}, "AVERAGE_POOL_2D STRIDED_SLICE"},
      {make<Binary>([](auto& op) { op.kind = Binary::Kind::Max, op.bounds = {0, 6}; }),
       {real, floats({3})},
       "MAXIMUM RELU6"},
      {clamp({-1, 2}), {int8}, "LEAKY_RELU MAXIMUM MINIMUM", other8},
      {clamp({.max = 1}), {int16}, "MINIMUM"},
      {clamp({.min = 3}), {{DType::I32, shape}}, "MAXIMUM"},
      {clamp({}), {real}, "RESHAPE"},
      {unary(Unary::Kind::HardSigmoid, 0.2F, 0.5F), {real}, "MUL ADD MAXIMUM MINIMUM"},
      {unary(Unary::Kind::Elu, 0.7F), {real}, "ELU LEAKY_RELU"},
      {unary(Unary::Kind::Sigmoid), {int8}, "CAST ADD GATHER", other8},
      {unary(Unary::Kind::Erf), {uint8}, "CAST GATHER"},
      {unary(Unary::Kind::HardSwish), {int16}, "CAST ADD GATHER"},
      {make_op("Softmax"), {int8}, "DEQUANTIZE SOFTMAX QUANTIZE", other8},
      {make_op("Convert"), {int8}, "CAST QUANTIZE", int16},
      {make_op("Concat"), {int8, other8}, "QUANTIZE CONCATENATION"},
      {make_op("Concat"), std::vector(12, real), "CONCATENATION CONCATENATION CONCATENATION"},
      {pad(Pad::Mode::Edge), {int8}, "GATHER GATHER"},
      {pad(Pad::Mode::Reflect), {real}, "GATHER GATHER"},
      {make<Slice>([](auto& op) { op.start = {4}, op.size = {3}, op.step = {-2}; }),
       {floats({6})},
       "STRIDED_SLICE"},
  };
}

TEST(TFLite, ExpandingAndWritingKeepResults) {
  std::mt19937 random(1);
  for (const Example& example : expansions()) {
    SCOPED_TRACE(example.operators);
    const Graph source = example.graph(random);
    Graph expanded = source;
    tflite::expand(expanded);
    EXPECT_EQ(operator_names(expanded), example.operators);
    EXPECT_EQ(expanded.outputs, source.outputs);
    const size_t value_count = expanded.values.size();
    tflite::expand(expanded);
    EXPECT_EQ(expanded.values.size(), value_count);

    const Tensor input = random_tensor(example.inputs[0], random);
    const Tensor expected = run(source, input);
    const Tensor found = run(tflite::read(tflite::write(source)), input);
    EXPECT_EQ(found.type, expected.type);
    EXPECT_EQ(found.doubles(), expected.doubles());
  }
}

TEST(TFLite, ListsAllThatItCannotExpress) {
  Graph graph;
  const ValueId arc = graph.add_node(unary(Unary::Kind::Asin),
                                     {graph.add_input("x", floats({1, 9, 9, 1}))}, "first");
  graph.outputs = {graph.add_node(unary(Unary::Kind::Acos), {arc}, "second")};
  for (const char* words :
       {"Unary 'first'", "Unary 'second': TFLite has nothing like its function"}) {
    EXPECT_TRUE(fails_with(ErrorKind::Unsupported, words, [&] { tflite::write(graph); }));
  }
}

TEST(TFLite, MicroLacksSomeKernelsAndTypes) {
  std::mt19937 random(1);
  const auto micro = [&](const Example& example) {
    const Graph graph = example.graph(random);
    return tflite::micro_obstacle(graph, graph.nodes[0]);
  };
  EXPECT_EQ(micro({clamp({.min = 0}), {quantised(DType::I8, {4}, 1)}}), std::nullopt);
  EXPECT_EQ(micro({clamp({.min = 0}), {quantised(DType::U8, {4}, 1)}}),
            "TFLite Micro's RELU does not take uint8");
  EXPECT_EQ(micro({unary(Unary::Kind::Gelu), {floats({4})}}), "TFLite Micro has no GELU");
  EXPECT_EQ(micro({make_op("ArgMax"), {floats({4})}}),
            "TFLite Micro's ARG_MAX does not take float32 to int64");
}

/// Two NPU programs in a row that share their arena.
Graph compiled_graph() {
  Graph graph;
  ValueId data = graph.add_input("x", quantised(DType::I8, {1, 8}, 0.5F));
  graph.values[data].arena_offset = 16;
  const ValueId arena = graph.add_node(Scratch{}, {}, "arena");
  graph.values[arena].type.shape = {64};
  graph.values[arena].arena_offset = 0;
  const ValueId unused = graph.add_node(Scratch{}, {}, "fast");
  for (const std::string table : {"", "second table"}) {
    const auto call =
        make<Delegate>([&](auto& op) { op.backend = "ethos-u", op.layer_table = table; });
    const ValueId program =
        graph.add_constant("program", Tensor::from_bytes({DType::U8, {4}}, {'C', 'O', 'P', '1'}));
    const ValueId constants = graph.add_constant("constants", Tensor::zeros({DType::U8, {0}}));
    const ValueId output = graph.add_value("y" + table, graph.type(data));
    graph.values[output].arena_offset = 32;
    graph.nodes.push_back({call, {program, constants, arena, unused, data}, {output}, {"y"}});
    data = output;
  }
  graph.outputs = {data};
  return graph;
}

TEST(TFLite, NpuCallsKeepTheirMemoryAndLayerTables) {
  const Graph graph = tflite::read(tflite::write(compiled_graph()));
  EXPECT_EQ(operator_names(graph), "ethos-u ethos-u");
  ASSERT_EQ(graph.nodes.size(), 4U);
  const Node& call = graph.nodes[3];
  EXPECT_EQ(graph.nodes[2].as<Delegate>()->layer_table, "");
  EXPECT_EQ(call.as<Delegate>()->layer_table, "second table");
  EXPECT_EQ(tflite::micro_operators(graph).at(0).add_call, "AddEthosU");
  EXPECT_EQ(as_text(*graph.values[call.inputs[Delegate::kProgram]].data), "COP1");
  EXPECT_EQ(call.inputs[ops::npu_operand::kArena], graph.nodes[2].inputs[ops::npu_operand::kArena]);
  EXPECT_EQ(graph.values[call.inputs[ops::npu_operand::kArena]].arena_offset, 0);
  EXPECT_EQ(graph.values[call.inputs[ops::npu_operand::kFastScratch]].arena_offset, std::nullopt);
  EXPECT_EQ(graph.values[graph.inputs[0]].arena_offset, 16);
  EXPECT_EQ(graph.values[graph.outputs[0]].arena_offset, 32);
}

TEST(TFLite, InputsTakeOtherShapes) {
  std::mt19937 random(1);
  const Bytes file = tflite::write(expansions()[0].graph(random));
  const Graph graph = tflite::read(file, {{"x", {2, 9, 4, 3}}});
  EXPECT_EQ(graph.type(graph.outputs[0]).shape, (Shape{2, 5, 2, 2}));
  EXPECT_TRUE(fails_with(ErrorKind::BadInput, "its inputs are 'x'",
                         [&] { tflite::read(file, {{"z", {1}}}); }));
  EXPECT_TRUE(fails_with(ErrorKind::BadInput, "cannot take shape [1]",
                         [&] { tflite::read(file, {{"x", {1}}}); }));
  EXPECT_TRUE(fails_with(ErrorKind::Unsupported, "shapes are fixed",
                         [] { tflite::read(tflite::write(compiled_graph()), {{"x", {2, 8}}}); }));
}

TEST(TFLite, RefusesWhatIsNoModel) {
  const Bytes file = tflite::write(compiled_graph());
  EXPECT_TRUE(fails_with(ErrorKind::BadInput, "empty", [] { tflite::read({}); }));
  EXPECT_TRUE(fails_with(ErrorKind::BadInput, "not a TFLite model",
                         [] { tflite::read(as_bytes("<html></html>")); }));
  EXPECT_TRUE(fails_with(ErrorKind::BadInput, "truncated",
                         [&] { tflite::read(ByteSpan(file).first(file.size() / 2)); }));
  Bytes shifted{0};
  append_bytes(shifted, file);
  EXPECT_EQ(tflite::read(ByteSpan(shifted).subspan(1)).nodes.size(), 4U);
}

TEST(TFLite, DamageIsRefusedOrHarmless) {
  std::mt19937 random(1);
  std::vector<Bytes> files{tflite::write(compiled_graph())};
  for (const Example& example : expansions()) files.push_back(tflite::write(example.graph(random)));
  int refusals = 0;
  for (int round = 0; round < 3000; ++round) {
    Bytes file = files[round % files.size()];
    file[random() % file.size()] = static_cast<uint8_t>(random());
    try {
      tflite::write(tflite::read(file));
    } catch (const Error& error) {
      ASSERT_NE(error.kind(), ErrorKind::Internal) << error.what();
      ++refusals;
    }
  }
  EXPECT_GT(refusals, 300);
}

TEST(Tflite, AnyByteButZeroOfABoolConstantIsTrue) {
  const TensorType flags{DType::Bool, {3}};
  Graph graph;
  const ValueId x = graph.add_input("x", flags);
  const ValueId c =
      graph.add_constant("c", {flags, std::make_shared<TensorBytes>(Bytes{0, 2, 255})});
  auto both = std::make_shared<Binary>();
  both->kind = Binary::Kind::And;
  graph.outputs = {graph.add_node(both, {x, c}, "y")};
  const Tensor found =
      run(tflite::read(tflite::write(graph)), Tensor::from_bytes(flags, {1, 1, 1}));
  EXPECT_THAT(found.ints(), testing::ElementsAre(0, 1, 1));
}

}  // namespace
}  // namespace tg::ops_test
