#include "formats/tflite/micro.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/tflite/export.hpp"
#include "formats/tflite/kernels.hpp"
#include "graph/ops/detections.hpp"
#include "graph/ops/lstm.hpp"
#include "graph/ops/scratch.hpp"

namespace tg::tflite {
namespace {

constexpr std::pair<std::string_view, std::string_view> kCustomCalls[] = {
    {kEthosU, "AddEthosU"},
    {"CIRCULAR_BUFFER", "AddCircularBuffer"},
    {"TFLM_DECODE", "AddDecode"},
    {"SignalDelay", "AddDelay"},
    {kDetectionPostProcess, "AddDetectionPostprocess"},
    {"SignalEnergy", "AddEnergy"},
    {"SignalFftAutoScale", "AddFftAutoScale"},
    {"SignalFilterBank", "AddFilterBank"},
    {"SignalFilterBankLog", "AddFilterBankLog"},
    {"SignalFilterBankSquareRoot", "AddFilterBankSquareRoot"},
    {"SignalFilterBankSpectralSubtraction", "AddFilterBankSpectralSubtraction"},
    {"SignalFramer", "AddFramer"},
    {"SignalIrfft", "AddIrfft"},
    {"SignalOverlapAdd", "AddOverlapAdd"},
    {"SignalPCAN", "AddPCAN"},
    {"SignalRfft", "AddRfft"},
    {"SignalStacker", "AddStacker"},
    {"SignalWindow", "AddWindow"},
};

constexpr const char* kHybrid = "float activations with integer weights";

std::string_view add_call(const Operator& op) {
  if (const Kernel* kernel = find_kernel(op.code)) return kernel->micro_call;
  for (const auto& [name, call] : kCustomCalls) {
    if (op.code == Code::CUSTOM && name == op.custom_name) return call;
  }
  return {};
}

/// The types for which the kernel has no code, if these are such.
std::optional<std::string> missing_types(const Kernel& kernel, Types inputs, Types outputs) {
  const Code code = kernel.code;
  const DType from = (code == Code::SELECT_V2 ? inputs.back() : inputs[0]).dtype;
  const DType to = outputs[0].dtype;
  // A carried TRANSPOSE_CONV has its shape first.
  if (code == Code::TRANSPOSE_CONV && from == DType::I32) return std::nullopt;
  if (!has_type(kernel.micro_types, from)) return std::string(dtype_name(from));
  const bool has_weights = code == Code::CONV_2D || code == Code::DEPTHWISE_CONV_2D ||
                           code == Code::FULLY_CONNECTED || code == Code::BATCH_MATMUL;
  if (has_weights && inputs.size() > 1 && is_float(from) && !is_float(inputs[1].dtype)) {
    return kHybrid;
  }
  const bool has_indices = code == Code::GATHER || code == Code::GATHER_ND;
  if (has_indices && inputs.size() > 1 && inputs[1].dtype != DType::I32) {
    return fmt::format("{} indices", dtype_name(inputs[1].dtype));
  }
  std::string_view targets;
  if (code == Code::ARG_MAX || code == Code::ARG_MIN) targets = "i";
  if (code == Code::CAST) targets = "fbsi";
  if (code == Code::QUANTIZE)
    targets = from == DType::U8 ? "b" : from == DType::I8 ? "busi" : "bsi";
  if (targets.empty() || has_type(targets, to)) return std::nullopt;
  return fmt::format("{} to {}", dtype_name(from), dtype_name(to));
}

std::optional<std::string> missing_form(const ops::Lstm& lstm, Types inputs) {
  using enum ops::Lstm::Role;
  const auto has = [&](int role) { return lstm.find(inputs, role) != nullptr; };
  // Of each set of operands, the forget gate's is there whenever any is.
  constexpr int kForget = ops::Lstm::kForget;
  if (!has(kWeights)) return "coupled gates";
  if (has(kPeepholes + kForget)) return "peepholes";
  if (has(kProjection)) return "a projection";
  if (has(kNormWeights + kForget)) return "layer normalisation";
  if (lstm.activation != ops::Lstm::Activation::Tanh) return "an activation other than tanh";
  if (lstm.find(inputs, kWeights)->dtype != inputs[0].dtype) return kHybrid;
  return std::nullopt;
}

std::optional<std::string> missing_form(const ops::Detections& detections, Types inputs) {
  for (const TensorType& input : inputs) {
    if (input.dtype != DType::F32) return std::string(dtype_name(input.dtype));
  }
  // The kernel accepts this, and then writes past the end of its outputs.
  if (!detections.is_per_class && detections.classes_per_box > 1)
    return "several classes for each box";
  return std::nullopt;
}

/// What the kernel refuses of this node, or would get wrong without a word.
std::optional<std::string> missing_case(const Graph& graph, const Node& node, const Operator& op) {
  if (node.inputs.empty() || node.outputs.empty()) return std::nullopt;
  std::vector<TensorType> inputs = graph.types(node.inputs);
  const std::vector<TensorType> outputs = graph.types(node.outputs);
  if (const auto* lstm = node.as<ops::Lstm>()) return missing_form(*lstm, inputs);
  if (const auto* detections = node.as<ops::Detections>()) return missing_form(*detections, inputs);
  const Kernel* kernel = find_kernel(op.code);
  if (!kernel || kernel->micro_types.empty()) return std::nullopt;
  // Constant indices are narrowed as they are written.
  if (op.code == Code::GATHER && op.inputs.back().constant)
    inputs.back() = op.inputs.back().constant->type;
  if (auto types = missing_types(*kernel, inputs, outputs)) return types;
  if (op.code == Code::QUANTIZE || op.code == Code::DEQUANTIZE) {
    const TensorType& stored = op.code == Code::QUANTIZE ? outputs[0] : inputs[0];
    if (stored.quant && stored.quant->is_per_axis()) return "a scale for each channel";
  }
  // The kernel clamps stored numbers, and never looks at the output's quantisation.
  if (op.code == Code::RELU6 && inputs[0].quant != outputs[0].quant)
    return "an output that is quantised differently from its input";
  return std::nullopt;
}

std::optional<std::string> deviation(const Graph& graph, const Node& node, Code code) {
  const auto* detections = node.as<ops::Detections>();
  if (detections && !detections->is_per_class) return "leaves the rows past its count unwritten";
  if (node.inputs.empty() || !graph.type(node.inputs[0]).quant) return std::nullopt;
  // One of the two runtimes works out these multipliers, or tables, in single precision, and the
  // other in double. Their LSTMs have different functions for the gates.
  const bool differs = code == Code::MUL || code == Code::SUB ||
                       code == Code::UNIDIRECTIONAL_SEQUENCE_LSTM ||
                       (code == Code::SOFTMAX && graph.type(node.inputs[0]).dtype == DType::I16);
  if (differs) return "rounds a few results differently";
  return std::nullopt;
}

}  // namespace

std::optional<MicroOperator> micro_operator(const Graph& graph, const Node& node) {
  if (node.as<ops::Scratch>()) return std::nullopt;
  const Operator op = to_operator(graph, node);
  MicroOperator result{printable(op.name()), std::string(add_call(op))};
  if (result.add_call.empty()) {
    result.obstacle = fmt::format("TFLite Micro has no {}", result.name);
  } else if (const auto missing = missing_case(graph, node, op)) {
    result.obstacle = fmt::format("TFLite Micro's {} does not take {}", result.name, *missing);
  } else if (const auto how = deviation(graph, node, op.code)) {
    result.deviation = fmt::format("TFLite Micro's {} {}", result.name, *how);
  }
  return result;
}

std::vector<MicroOperator> micro_operators(const Graph& graph, const Node& node) {
  std::vector<MicroOperator> all;
  if (const auto* scratch = node.as<ops::Scratch>()) {
    if (scratch->variable.empty()) return all;
    for (const Code code : {Code::VAR_HANDLE, Code::CALL_ONCE, Code::ASSIGN_VARIABLE})
      all.push_back({Operator{code}.name(), std::string(add_call({code}))});
    return all;
  }
  all.push_back(micro_operator(graph, node).value());
  for (const Graph& inner : to_operator(graph, node).subgraphs) {
    for (const Node& part : inner.nodes) {
      for (MicroOperator& needed : micro_operators(inner, part)) all.push_back(std::move(needed));
    }
  }
  return all;
}

}  // namespace tg::tflite
