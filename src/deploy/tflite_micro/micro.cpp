#include "deploy/tflite_micro/micro.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/tflite/export.hpp"
#include "formats/tflite/kernels.hpp"
#include "formats/tflite/micro_rounding.hpp"
#include "formats/tflite/writer.hpp"
#include "graph/nested.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/detections.hpp"
#include "graph/ops/foreign.hpp"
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

bool has_weights(Code code) {
  return code == Code::CONV_2D || code == Code::DEPTHWISE_CONV_2D ||
         code == Code::FULLY_CONNECTED || code == Code::TRANSPOSE_CONV;
}

/// The types for which the kernel has no code, if these are such.
std::optional<std::string> missing_types(const Kernel& kernel, Types inputs, Types outputs) {
  const Code code = kernel.code;
  const DType from = (code == Code::SELECT_V2 ? inputs.back() : inputs[0]).dtype;
  const DType to = outputs[0].dtype;
  // A carried TRANSPOSE_CONV has its shape first.
  if (code == Code::TRANSPOSE_CONV && from == DType::I32) return std::nullopt;
  if (!has_type(kernel.micro_types, from)) return std::string(dtype_name(from));
  const bool multiplies = has_weights(code) || code == Code::BATCH_MATMUL;
  if (multiplies && inputs.size() > 1 && is_float(from) && !is_float(inputs[1].dtype))
    return kHybrid;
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

/// What only some builds of a kernel get right. Most of these are CMSIS-NN's, which compute wrongly
/// without a word.
std::optional<std::string> missing_in_some_builds(const Node& node, Code code, Types inputs,
                                                  const TensorType& output) {
  const TensorType& x = inputs[0];
  const bool has_narrow_bias = has_weights(code) && x.dtype == DType::I16 && inputs.size() > 2 &&
                               inputs[2].dtype == DType::I32;
  if (x.dtype == DType::I8) {
    const bool compares = code == Code::MAXIMUM || code == Code::MINIMUM;
    const bool has_four_axes =
        compares || code == Code::TRANSPOSE || code == Code::PAD || code == Code::PADV2;
    if (has_four_axes && output.rank() > 4) return "int8 with more than 4 axes";
    if (compares && inputs[0].shape != inputs[1].shape && inputs[0].elements() != 1 &&
        inputs[1].elements() != 1)
      return "int8 that is broadcast along some axes";
    if (code == Code::CONV_2D && x.shape[1] == 1 && inputs[1].shape[2] > 1 &&
        node.as<ops::Conv>()->window.x.stride > 1)
      return "a single int8 row with a stride";
  }
  if (code == Code::CONV_2D && x.dtype == DType::I16 && x.shape[3] != inputs[1].shape[3])
    return "int16 in groups";
  if (has_narrow_bias && code != Code::CONV_2D) return "an int32 bias for int16";
  if (code == Code::TRANSPOSE_CONV && x.quant && !node.as<ops::ConvTranspose>()->bounds.is_open())
    return "an activation on integers";
  if (code != Code::FULLY_CONNECTED) return std::nullopt;
  if (x.rank() != 2) return "other inputs than matrices";
  const std::optional<Quantisation>& weights = inputs[1].quant;
  // Older releases refuse these, or apply the first channel's scale to all.
  if (weights && weights->is_per_axis()) return "a scale for each channel";
  if (weights && weights->zero_point() != 0) return "weights with a zero point";
  return std::nullopt;
}

/// Whether the sums of an int16 layer with weights fit the kernel's accumulator.
bool sums_fit_48_bits(const Graph& graph, const Node& node) {
  const Value* bias = node.inputs.size() > 2 ? &graph.values[node.inputs[2]] : nullptr;
  if (!bias || bias->type.dtype != DType::I64) return true;
  if (!bias->is_constant()) return false;
  const TensorType& weights = graph.type(node.inputs[1]);
  const int64_t room = (int64_t{1} << 47) - (weights.elements() / weights.shape[0] << 22);
  return std::ranges::all_of(bias->constant().ints(),
                             [&](int64_t value) { return -room < value && value < room; });
}

/// What would make a quantised kernel stop the firmware, though only on some inputs.
std::optional<std::string> failing_data(const Graph& graph, const Node& node, Code code) {
  const Value& x = graph.values[node.inputs[0]];
  if (!x.type.quant) return std::nullopt;
  if (code == Code::RSQRT) return "a quantised number below 0";
  if (code == Code::DIV) return "a quantised divisor of 0";
  if (code == Code::SOFTMAX && x.type.dtype == DType::I8) {
    // The kernel's last shift passes 31 bits, or its sum 32, once the exponentials add up to this.
    const int64_t limit = graph.type(node.outputs[0]).dtype == DType::I8 ? 512 : 4096;
    if (x.type.shape.back() >= limit)
      return fmt::format("{} or more classes that score alike", limit);
  }
  if (has_weights(code) && x.type.dtype == DType::I16 && !sums_fit_48_bits(graph, node))
    return "sums beyond 48 bits";
  return std::nullopt;
}

/// What the kernel refuses of this node, or would get wrong without a word.
std::optional<std::string> missing_case(const Graph& graph, const Node& node, const Operator& op) {
  if (node.inputs.empty() || node.outputs.empty()) return std::nullopt;
  std::vector<TensorType> inputs = graph.types(node.inputs);
  const std::vector<TensorType> outputs = graph.types(node.outputs);
  if (const auto* lstm = node.as<ops::Lstm>()) return missing_form(*lstm, inputs);
  if (op.code == Code::SVDF && inputs.size() > 1 && inputs[1].dtype != inputs[0].dtype)
    return kHybrid;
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
  if (op.code == Code::STRIDED_SLICE && inputs[0].rank() > 4) return "more than 4 axes";
  // The kernel clamps stored numbers, and never looks at the output's quantisation.
  if (op.code == Code::RELU6 && inputs[0].quant != outputs[0].quant)
    return "an output that is quantised differently from its input";
  if (op.code == Code::PRELU && inputs[0].dtype == DType::I16 && inputs.back().dtype != DType::I8)
    return "int16 slopes";
  const auto is_coarse_int8 = [](const TensorType& type) {
    return type.dtype == DType::I8 && type.quant && type.quant->scale() >= 1;
  };
  // The comparisons abort on these.
  if (outputs[0].dtype == DType::Bool && inputs.size() == 2 &&
      std::ranges::any_of(inputs, is_coarse_int8))
    return "int8 with a scale of 1 or more";
  if (node.as<ops::Foreign>()) return std::nullopt;
  if (auto form = missing_in_some_builds(node, op.code, inputs, outputs[0])) return form;
  return failing_data(graph, node, op.code);
}

void add_operators(const Graph& graph, std::vector<MicroOperator>& all) {
  const auto add = [&](const Operator& op) {
    if (std::ranges::count(all, printable(op.name()), &MicroOperator::name) == 0)
      all.push_back({printable(op.name()), std::string(add_call(op))});
  };
  for (const Node& node : graph.nodes) {
    if (const auto* scratch = node.as<ops::Scratch>()) {
      if (scratch->variable.empty()) continue;
      for (const Code code : {Code::VAR_HANDLE, Code::CALL_ONCE, Code::ASSIGN_VARIABLE})
        add({code});
      continue;
    }
    const Operator op = to_operator(graph, node);
    add(op);
    for (const Graph& inner : op.subgraphs) add_operators(inner, all);
  }
  if (arena_to_hold(graph)) add({Code::SHAPE});
}

}  // namespace

std::vector<MicroOperator> micro_operators(const Graph& graph) {
  std::vector<MicroOperator> all;
  add_operators(graph, all);
  return all;
}

std::optional<std::string> micro_obstacle(const Graph& graph, const Node& node) {
  const Operator op = to_operator(graph, node);
  if (add_call(op).empty()) return fmt::format("TFLite Micro has no {}", printable(op.name()));
  if (const auto missing = missing_case(graph, node, op))
    return fmt::format("TFLite Micro's {} does not take {}", printable(op.name()), *missing);
  if (rounds_by_release(graph, node))
    return fmt::format("TFLite Micro's {} rounds these scales differently from release to release",
                       op.name());
  return std::nullopt;
}

int64_t count_variables(const Graph& whole) {
  std::set<std::string> names;
  for_each_graph(whole, [&](const Graph& graph) {
    for (const Node& node : graph.nodes) {
      const auto* scratch = node.as<ops::Scratch>();
      if (scratch && !scratch->variable.empty()) names.insert(scratch->variable);
    }
  });
  return std::ssize(names);
}

}  // namespace tg::tflite
