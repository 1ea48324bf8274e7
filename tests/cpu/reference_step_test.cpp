#include "cpu/reference_step.hpp"

#include <filesystem>
#include <numeric>
#include <set>

#include "base/file.hpp"
#include "cpu/cpu_support.hpp"
#include "cpu/stages.hpp"
#include "graph/ops/blocks.hpp"
#include "graph/ops/cached_attention.hpp"
#include "graph/ops/elements.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/ops/table.hpp"
#include "graph/ops/table16.hpp"
#include "graph/state.hpp"
#include "graph/text.hpp"
#include "support/allocations.hpp"

namespace tg::cpu {
namespace {

constexpr const char* kEachOperator = R"(
  input %f: float32[1, 6, 8, 6]
  input %h: float16[2, 3, 4]
  input %d: float64[5, 4]
  input %n: int32[5, 4]
  input %flags: bool[5, 1]
  input %q: int8[1, 6, 8, 6] scale=[0.05] zero_point=[3]
  input %u: uint8[1, 6, 8, 6] scale=[0.05] zero_point=[99]
  input %s: int16[4, 6] scale=[0.001] zero_point=[0]
  input %fw: float32[6, 3, 3, 6]
  input %qw: int8[6, 3, 3, 6] scale=[1, 2, 3, 4, 5, 6] zero_point=[0, 0, 0, 0, 0, 0]
  input %qm: int8[6, 6] scale=[0.01] zero_point=[0]
  input %fm: float32[6, 6]
  input %fb: float32[6]
  input %qb: int32[6]
  input %keys: float16[4, 3]
  input %values: float16[2, 3, 5]
  input %mask: float16[3]
  input %rows: int32[2, 4]
  input %boxes: float32[1, 40, 4]
  input %anchors: float32[40, 4]
  input %scores: float32[1, 3, 40]
  input %ranks: float32[1, 40, 3]
  input %fx: float32[1, 9, 6]
  input %qx: int8[1, 9, 6] scale=[0.05] zero_point=[3]
  const %picks: int32[2] = [3, -1]
  %1: int64[5] = ArgMax(%d) axis=1
  %2: float16[2, 3, 5] = Attention(%h, %keys, %values, %mask) scale=0.5
  %3: float32[6] = Bfloat16(%fb)
  %4: float32[1, 6, 8, 6] = Binary(%f, %fb) kind=pow
  %5: int32[2, 4] = Binary(%rows, %rows) kind=div
  %6: int8[1, 6, 8, 6] scale=[0.1] zero_point=[0] = Binary(%q, %q) kind=squared_difference
  %7: int8[1, 6, 8, 6] scale=[0.1] zero_point=[0] = Binary(%q, %q) kind=pow
  %8: float16[5, 4] = Cast(%n)
  %9: bool[5, 4] = Cast(%n)
  %10: int8[1, 6, 8, 6] scale=[0.1] zero_point=[0] = Clamp(%q) min=0
  %11: bool[1, 6, 8, 6] = Compare(%q, %6) kind=less
  %12: bool[5, 4] = Compare(%n, %n)
  %13: int8[2, 6, 8, 6] scale=[0.1] zero_point=[0] = Concat(%q, %6)
  %14: uint8[2, 6, 8, 6] scale=[0.1] zero_point=[0] = Concat(%u, %u)
  %15: float32[1, 4, 6, 6] = Conv(%f, %fw, %fb)
  %16: int8[1, 4, 6, 6] scale=[99] zero_point=[0] = Conv(%q, %qw, %qb)
  %17: float32[1, 8, 10, 6] = ConvTranspose(%f, %fw)
  %18: int8[1, 8, 10, 6] scale=[99] zero_point=[0] = ConvTranspose(%q, %qw)
  %19: int16[1, 6, 8, 6] scale=[0.001] zero_point=[0] = Convert(%q)
  %20: float16[6, 3, 3, 6] = Convert(%qw)
  %21: int8[6] scale=[0.1] zero_point=[0] = Convert(%fb)
  %22: int32[5, 4] = CumulativeSum(%n)
  %23: float32[1, 6, 4], %24: float32[1, 6], %25: float32[1, 6], %26: float32[1] = Detections(%boxes, %ranks, %anchors) classes=3 most=3 classes_per_box=2 score_threshold=0.2 iou_threshold=0.5 y_scale=1 x_scale=1 height_scale=1 width_scale=1
  %27: float32[1, 9, 4], %28: float32[1, 9], %29: float32[1, 9], %30: float32[1] = Detections(%boxes, %ranks, %anchors) classes=3 most=9 classes_per_box=1 is_per_class=true most_per_class=5 score_threshold=0.2 iou_threshold=0.5 y_scale=1 x_scale=1 height_scale=1 width_scale=1
  %31: float32[1, 9, 6] = FullyConnected(%fx, %fm)
  %32: int16[4, 6] scale=[0.1] zero_point=[0] = FullyConnected(%s, %qm)
  %33: float64[5, 2] = Gather(%d, %picks) axis=1
  %34: float32[1, 4, 6, 6] = Hybrid(%f, %qw, %fb)
  %35: float32[1, 9, 6] = Hybrid(%fx, %qm) kind=fully_connected
  %36: float32[1, 9, 6] = LayerNorm(%fx, %fb, %fb)
  %norm: float32[1, 9, 6] = Normalise(%fx) axes=[1] centres=true
  %fh: float32[1, 6] = Scratch() is_state=true
  %fc: float32[1, 6] = Scratch() is_state=true
  %37: float32[1, 9, 6] = Lstm(%fx, %qm, %qm, %qm, %qm, %qm, %qm, %qm, %qm, %fb, %fb, %fb, %fb, %qm, %fh, %fc) roles=[0, 1, 2, 3, 4, 5, 6, 7, 8, 12, 13, 14, 15, 16, 18, 19]
  %qh: int8[1, 6] scale=[0.01] zero_point=[0] = Scratch() is_state=true
  %qc: int16[1, 6] scale=[0.00048828125] zero_point=[0] = Scratch() is_state=true
  %38: int8[1, 9, 6] scale=[0.01] zero_point=[0] = Lstm(%qx, %qm, %qm, %qm, %qm, %qm, %qm, %qb, %qb, %qb, %qm, %qh, %qc) roles=[0, 2, 3, 4, 6, 7, 8, 13, 14, 15, 16, 18, 19] hidden_scale=0.01
  %39: float32[1, 6, 8, 6] = MatMul(%f, %fm)
  %40: int8[1, 6, 8, 6] scale=[0.5] zero_point=[0] = MatMul(%q, %qm)
  %41: int64[60, 3], %42: int64[] = NonMaxSuppression(%boxes, %scores) most=20 iou_threshold=0.5 score_threshold=0.1
  %some: bool[288] = Reshape(%11) shape=[288]
  %43: int64[288], %44: int64[] = NonZero(%some)
  %45: int64[288] = Trim(%43, %44)
  %46: int16[5, 9] scale=[0.001] zero_point=[0] = Pad(%s) before=[1, 1] after=[0, 2]
  %47: float32[1, 5, 8, 6] = Pool(%f) kernel_height=2
  %48: int16[1, 5, 8, 6] scale=[0.001] zero_point=[0] = Pool(%19) kind=average kernel_height=2
  %49: float64[5] = Reduce(%d) axes=[1] keep_axes=false
  %50: int16[6] scale=[0.001] zero_point=[0] = Reduce(%s) axes=[0] keep_axes=false
  %51: float32[1, 9, 5, 6] = Resize(%f) height=9 width=5
  %52: uint8[1, 9, 5, 6] scale=[0.05] zero_point=[99] = Resize(%u) mode=linear height=9 width=5
  %53: int8[1, 9, 5, 6] scale=[0.05] zero_point=[3] = Resize(%q) mode=linear height=9 width=5
  %54: int32[5, 4] = Scatter(%n, %picks, %rows) kind=add
  %55: float64[5, 4] = Select(%flags, %d, %d)
  %56: float64[2, 2] = Slice(%d) start=[0, 3] size=[2, 2] step=[2, -1]
  %57: float64[5, 4] = Softmax(%d)
  %58: int8[6, 6] scale=[0.00390625] zero_point=[-128] = Softmax(%qm)
  %59: int16[4, 6] scale=[0.000030517578] zero_point=[0] = Softmax(%s)
  %60: float64[5, 2], %61: int64[5, 2] = TopK(%d) axis=1 count=2
  %62: float64[4, 5] = Transpose(%d) order=[1, 0]
  %63: float16[2, 3, 4] = Unary(%h) kind=sin
  %64: int16[4, 6] scale=[0.001] zero_point=[0] = Unary(%s) kind=elu
  %65: int8[1, 6, 8, 6] scale=[0.1] zero_point=[0] = Unary(%q) kind=leaky_relu
  %unit: int8[6, 6] scale=[0.0078125] zero_point=[0] = L2Normalisation(%qm)
  %real_unit: float32[6, 6] = L2Normalisation(%fm)
  %logs: int8[6, 6] scale=[0.0625] zero_point=[127] = LogSoftmax(%qm)
  %real_logs: float32[6, 6] = LogSoftmax(%fm)
  %past: float32[6, 36] = Scratch() is_state=true
  %filtered: float32[6, 6] = Svdf(%fm, %fm, %fm, %fb, %past) min=0
  %qpast: int8[6, 36] scale=[0.05] zero_point=[3] = Scratch() is_state=true
  %qfiltered: int8[6, 6] scale=[0.1] zero_point=[0] = Svdf(%qm, %qm, %qm, %qb, %qpast)
  %rescaled: int8[5, 4] scale=[1] zero_point=[3] = Rescale(%n) multipliers=[3, 5, 7, 9] shifts=[2, 3, 4, 5]
  %both: int32[6, 6] = RescaledBinary(%qm, %qm) kind=sub left_multiplier=5 left_shift=1
  %noise: float32[3, 5] = Noise(%fb, %n) shape=[3, 5]
  %sum: float32[6] = Scratch() is_state=true variable="sum"
  = WriteState(%sum, %fb)
  %66: float32[6] = ReadState(%sum)
  output %66)";

Graph each_operator() {
  Graph graph = parse_graph(kEachOperator);
  ops::Table table;
  table.entries = ops::progression<Shape>(ops::kTable16Steps + 1, 20000, -70);
  const ValueId x = graph.add_input("index", {DType::I16, {40}, Quantisation::per_tensor(1, 0)});
  graph.add_node(table, {x}, "table");
  const Tensor matrix = Tensor::zeros(TensorType::in_blocks({}, 5, 40));
  std::iota(matrix.storage->begin(), matrix.storage->end(), uint8_t{0});
  const ValueId blocks = graph.add_constant("blocks", matrix);
  const ValueId one = graph.add_constant("one", Tensor::from_ints({DType::I32, {1}}, Shape{1}));
  graph.add_node(ops::BlockGather(), {one, blocks}, "row");
  const ValueId tokens = graph.add_input("tokens", {DType::F32, {1, 3, 40}});
  graph.add_node(ops::BlockProduct(), {tokens, blocks}, "product");
  const auto state = std::make_shared<ops::Scratch>();
  state->is_state = true;
  const ValueId cache =
      graph.add_value("cache", ops::CachedAttention::cache_type(DType::F16, 1, 2, 6, 20));
  graph.nodes.push_back({state, {}, {cache}, {"cache"}});
  ops::CachedAttention attention;
  attention.heads = 2;
  graph.add_node(attention, {tokens, tokens, tokens, one, cache}, "attention");
  return graph;
}

class ReferenceStepTest : public RandomTensors {};

TEST_F(ReferenceStepTest, GivesTheEvaluationsResultsAndNeverAllocates) {
  const Graph graph = each_operator();
  const std::vector<bool> is_state = state_values(graph);
  ReferenceMemory memory;
  std::vector<Step> steps;
  for (const Node& node : graph.nodes) {
    ASSERT_EQ(node.op->obstacle(graph.types(node.inputs), graph.types(node.outputs)), std::nullopt);
    steps.push_back(reference_step(graph, node, is_state, &memory));
  }
  for (int round = 0; round < 5; ++round) {
    std::vector<Tensor> wanted;
    std::vector<Bytes> found;
    for (const Value& value : graph.values) {
      wanted.push_back(value.is_constant() ? value.constant() : tensor(value.type));
      found.push_back(*wanted.back().storage);
    }
    for (size_t index = 0; index < steps.size(); ++index) {
      const Node& node = graph.nodes[index];
      SCOPED_TRACE(std::to_string(index) + ": " + short_name(*node.op));
      std::vector<Tensor> operands;
      std::vector<std::span<uint8_t>> from, to;
      for (const ValueId id : node.inputs)
        operands.push_back(wanted[id]), from.emplace_back(found[id]);
      for (const ValueId id : node.outputs) to.emplace_back(found[id]);
      const int64_t before = allocations();
      steps[index](from, to);
      EXPECT_EQ(allocations(), before);
      const std::vector<Tensor> results = evaluate(graph, node, operands);
      for (size_t i = 0; i < results.size(); ++i) wanted[node.outputs[i]] = results[i];
      for (size_t id = 0; id < found.size(); ++id) ASSERT_EQ(found[id], *wanted[id].storage) << id;
    }
  }
}

TEST_F(ReferenceStepTest, IsTestedForEveryOperatorThatItRuns) {
  std::set<std::string> tested{"Custom", "Foreign", "If", "Loop", "NpuCall"};
  for (const Node& node : each_operator().nodes) tested.emplace(node.op->name());
  std::set<std::string> declared;
  for (const auto& entry : std::filesystem::directory_iterator(SOURCE_DIR "/src/graph/ops")) {
    constexpr std::string_view kMark = "kName = \"";
    const Bytes contents = read_file(entry.path());
    std::string_view text = as_text(contents);
    for (size_t at = 0; (at = text.find(kMark)) != text.npos;) {
      text.remove_prefix(at + kMark.size());
      declared.emplace(text.substr(0, text.find('"')));
    }
  }
  EXPECT_EQ(tested, declared);
}

}  // namespace
}  // namespace tg::cpu
