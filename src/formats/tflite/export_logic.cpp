#include <algorithm>

#include "base/error.hpp"
#include "formats/tflite/builtins.hpp"
#include "formats/tflite/export.hpp"
#include "formats/tflite/kernels.hpp"
#include "formats/tflite/segments.hpp"
#include "graph/ops/cumulative_sum.hpp"
#include "graph/ops/select.hpp"
#include "graph/ops/top_k.hpp"

namespace tg::tflite {
namespace {

/// `types` are letters, as in Kernel.
void expect(const Operator& op, const TensorType& type, std::string_view types) {
  if (!has_type(types, type.dtype))
    unsupported("TFLite's {} does not take {}", op.name(), dtype_name(type.dtype));
}

void expect_broadcast(const Operator& op, Types inputs, const TensorType& output, int most_rank) {
  const auto differs = [&](const TensorType& type) { return type.shape != output.shape; };
  if (output.rank() > most_rank && std::any_of(inputs.begin(), inputs.end(), differs))
    unsupported("TFLite's {} broadcasts up to rank {}", op.name(), most_rank);
}

void write_comparison(Code code, Types inputs, const TensorType& output, Operator& result) {
  result.code = code;
  if (inputs[0].quant || !inputs[0].same_encoding(inputs[1]))
    unsupported("TFLite cannot compare {} and {} exactly", describe(inputs[0]),
                describe(inputs[1]));
  expect(result, inputs[0], code == Code::EQUAL || code == Code::NOT_EQUAL ? "filz" : "fil");
  expect_broadcast(result, inputs, output, 4);
}

void write_xor(const Graph& graph, const Node& node, Operator& result) {
  const std::vector<TensorType> inputs = graph.types(node.inputs);
  const TensorType& output = graph.type(node.outputs[0]);
  const Value& second = graph.values[node.inputs[1]];
  if (output.dtype != DType::Bool) {
    result.code = Code::BITWISE_XOR;
    expect(result, output, "busi");
    expect_broadcast(result, inputs, output, 4);
  } else if (second.is_constant() && *second.data == Bytes{1} && inputs[0] == output) {
    result.code = Code::LOGICAL_NOT;
    result.inputs.pop_back();
  } else {
    write_comparison(Code::NOT_EQUAL, inputs, output, result);
  }
}

/// Negative rows would be dropped, so legalisation must have counted them from the end.
void write_segments(const Graph& graph, const Node& node, Operator& result) {
  const ops::Scatter::Kind kind = node.as<ops::Scatter>()->kind;
  const std::optional<Code> code = code_of(kSegmentCodes, kind);
  if (!code) unsupported("TFLite has no such operator");
  result.code = *code;
  const Value& start = graph.values[node.inputs[0]];
  expect(result, start.type, "fi");
  const double empty = empty_segment(kind, start.type.dtype);
  if (!start.is_constant() || graph.type(node.inputs[1]).dtype != DType::I32 ||
      std::ranges::any_of(start.constant().doubles(), [&](double one) { return one != empty; }))
    unsupported("TFLite has no such operator");
  result.inputs = {{node.inputs[2]}, {node.inputs[1]}, int32s({}, {start.type.shape[0]})};
}

}  // namespace

bool export_logic(const Graph& graph, const Node& node, Operator& result) {
  const std::vector<TensorType> inputs = graph.types(node.inputs);
  const std::vector<TensorType> outputs = graph.types(node.outputs);
  const auto* binary = node.as<ops::Binary>();
  if (const auto* compare = node.as<ops::Compare>()) {
    write_comparison(code_of(kCompareCodes, compare->kind).value(), inputs, outputs[0], result);
  } else if (binary && binary->kind == ops::Binary::Kind::Xor) {
    write_xor(graph, node, result);
  } else if (binary && binary->kind == ops::Binary::Kind::ShiftRight) {
    result.code = Code::RIGHT_SHIFT;
    expect(result, outputs[0], "busviw");
    expect_broadcast(result, inputs, outputs[0], 4);
  } else if (binary && binary->kind >= ops::Binary::Kind::And && outputs[0].dtype == DType::Bool) {
    const std::optional<Code> code = code_of(kBinaryCodes, binary->kind);
    if (!code) return false;
    result.code = *code;
    expect_broadcast(result, inputs, outputs[0], 4);
  } else if (node.as<ops::Select>()) {
    result.code = Code::SELECT_V2;
    expect(result, outputs[0], "fbusilz");
    expect_broadcast(result, inputs, outputs[0], 5);
  } else if (node.as<ops::Scatter>()) {
    write_segments(graph, node, result);
  } else if (const auto* sum = node.as<ops::CumulativeSum>()) {
    result.code = Code::CUMSUM;
    expect(result, inputs[0], "fil");
    result.inputs.push_back(int32s({}, {sum->axis}));
    result.set_options(fb::CreateCumsumOptions, false, false);
  } else if (const auto* top = node.as<ops::TopK>()) {
    result.code = Code::TOPK_V2;
    expect(result, inputs[0], "fbusil");
    if (!top->largest) unsupported("TFLite's TOPK_V2 has no way to the smallest integers");
    result.inputs.push_back(int32s({}, {top->count}));
    result.version = inputs[0].dtype == DType::I16 ? 3 : inputs[0].dtype == DType::I8 ? 2 : 1;
  } else {
    return false;
  }
  return true;
}

}  // namespace tg::tflite
