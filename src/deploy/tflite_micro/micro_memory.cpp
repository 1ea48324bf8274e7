#include "deploy/tflite_micro/micro_memory.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "formats/tflite/export.hpp"
#include "formats/tflite/writer.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/detections.hpp"
#include "graph/ops/foreign.hpp"
#include "graph/ops/lstm.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/ops/table16.hpp"
#include "graph/state.hpp"

namespace tg::tflite {
namespace {

constexpr int64_t kWordBytes = 4;

/// The interpreter aligns every buffer.
int64_t buffer_bytes(int64_t bytes) { return round_up(bytes, 16); }

struct KernelMemory {
  int64_t persistent = 0;
  /// Only while the kernel is prepared, or runs.
  int64_t scratch = 0;
};

int64_t detection_bytes(const ops::Detections& op, const TensorType& scores) {
  // For each box: a flag, its corners and its scores; then lists of candidates.
  const int64_t boxes = scores.shape[1];
  const int64_t lists = 3 + 3 * op.most + std::max(op.classes, op.most) + std::min(boxes, op.most);
  return boxes * (1 + kWordBytes * (4 + scores.shape[2] + lists));
}

/// CMSIS-NN's im2col: four columns of a convolution's taps, in whole Helium vectors.
int64_t im2col_bytes(int64_t taps, DType dtype) {
  return 4 * buffer_bytes(taps * byte_width(dtype));
}

/// The most that CMSIS-NN asks for, with Helium or with the DSP extension.
int64_t depthwise_scratch(const TensorType& x, const Shape& weights) {
  constexpr int64_t kChannelsInBlock = 124;
  const int64_t taps = weights[1] * weights[2];
  const int64_t channels = x.shape[3];
  if (x.dtype == DType::I16) return 4 * channels * taps * byte_width(x.dtype) + 8;
  const int64_t by_channel = std::max(4 * kChannelsInBlock, 2 * channels) * taps;
  if (channels == weights[0]) return by_channel;
  // With one input channel it transposes the weights for a plain convolution.
  return channels == 1 ? im2col_bytes(taps, x.dtype) + weights[0] * taps : 0;
}

int64_t transposed_scratch(const ops::Window& window, const TensorType& x,
                           const TensorType& weights, const TensorType& output) {
  // The reference kernel keeps all sums, four times as wide as the results, and a widened bias.
  const int64_t sums = 4 * output.bytes() + 2 * kWordBytes * weights.shape[0];
  if (x.dtype != DType::I8) return sums;
  // CMSIS-NN either convolves with mirrored weights, or keeps the sums of a few rows.
  constexpr int64_t kLeastDepthToMirror = 17;
  const Shape& kernel = weights.shape;
  const int64_t stride = std::max(window.y.stride, window.x.stride);
  if (stride <= 2 && x.shape[3] >= kLeastDepthToMirror)
    return std::max(sums, im2col_bytes(weights.elements() / kernel[0], x.dtype) + weights.bytes());
  const int64_t width = (x.shape[2] - 1) * window.x.stride + std::max(kernel[2], stride);
  return std::max(sums, kWordBytes * width * kernel[0] * std::max(kernel[1], stride));
}

KernelMemory weighted_memory(const Node& node, Code code, Types inputs, const TensorType& output) {
  const TensorType& x = inputs[0];
  const TensorType& weights = inputs[1];
  // For each channel it keeps a multiplier and a shift. While it is prepared, it holds the zero
  // points of its bias, and those of its weights twice.
  const int64_t word_each = buffer_bytes(kWordBytes * weights.shape[0]);
  KernelMemory memory{2 * word_each, 3 * word_each};
  if (!x.quant || weights.elements() == 0) return memory;
  if (const auto* transposed = node.as<ops::ConvTranspose>()) {
    memory.scratch += transposed_scratch(transposed->window, x, weights, output);
  } else if (code == Code::DEPTHWISE_CONV_2D) {
    memory.scratch += depthwise_scratch(x, weights.shape);
  } else if (code == Code::CONV_2D) {
    memory.scratch += im2col_bytes(weights.shape[1] * weights.shape[2] * x.shape[3], x.dtype);
  }
  return memory;
}

KernelMemory kernel_memory(const Graph& graph, const Node& node, const Operator& op) {
  const std::vector<TensorType> inputs = graph.types(node.inputs);
  if (inputs.empty() || node.outputs.empty()) return {};
  const TensorType& output = graph.type(node.outputs[0]);
  if (node.as<ops::Foreign>() || op.code == Code::SVDF) {
    // As SVDF, the hungriest of the built-in ones: words for its filters and its results.
    const int64_t filters = inputs.size() > 1 && inputs[1].rank() > 1 ? inputs[1].shape[0] : 0;
    const int64_t batch = output.rank() > 1 ? output.shape[0] : 1;
    return {2 * kWordBytes * filters, kWordBytes * (batch * filters + output.elements())};
  }
  if (const auto* detections = node.as<ops::Detections>())
    return {.scratch = detection_bytes(*detections, inputs[1])};
  if (const auto* lstm = node.as<ops::Lstm>()) {
    // CMSIS-NN keeps a sum for each row of the eight matrices.
    constexpr int64_t kRecordBytes = 768;
    const int64_t sums = buffer_bytes(kWordBytes * inputs[1].shape[0]);
    const TensorType& cell = *lstm->find(Types(inputs), ops::Lstm::kCellState);
    return {kRecordBytes + 2 * ops::Lstm::kGates * sums,
            ops::Lstm::kGates * buffer_bytes(cell.bytes())};
  }
  switch (op.code) {
    case Code::SOFTMAX:
      return {inputs[0].dtype == DType::I16 ? 2 * buffer_bytes(sizeof(ops::Table16)) : 0};
    case Code::ELU:
      return {256};
    case Code::MEAN:
    case Code::SUM:
      return {.scratch = inputs[0].quant ? kWordBytes * output.elements() : 0};
    case Code::AVERAGE_POOL_2D:
      return {.scratch = inputs[0].quant ? kWordBytes * output.shape.back() : 0};
    case Code::BATCH_MATMUL:
      // A transposed copy, and a sum for each column.
      return {buffer_bytes(inputs[1].bytes()), kWordBytes * output.shape.back()};
    case Code::CONV_2D:
    case Code::DEPTHWISE_CONV_2D:
    case Code::TRANSPOSE_CONV:
    case Code::FULLY_CONNECTED:
      return weighted_memory(node, op.code, inputs, output);
    default:
      return {};
  }
}

/// Goes by the operators that would be written, so a model has one figure, whichever file holds it.
class MemoryCounter {
 public:
  int64_t total(const Graph& board) {
    constexpr int64_t kFixedBytes = 768;
    // An input or output has a fuller record, with its quantisation.
    constexpr int64_t kPortBytes = 64;
    add(board);
    return buffer_bytes(kFixedBytes + persistent_ + scratch_ +
                        kPortBytes * (std::ssize(board.inputs) + std::ssize(board.outputs)));
  }

 private:
  // Each is a record, and the planner's notes on it, which may be in the arena at the same time.
  static constexpr int64_t kTensorBytes = 64;
  static constexpr int64_t kOperatorBytes = 256;

  void add(const Graph& graph) {
    std::set<ValueId> tensors(graph.inputs.begin(), graph.inputs.end());
    const std::vector<ValueId> planned = delegated_states(graph);
    if (arena_to_hold(graph)) persistent_ += kOperatorBytes + kTensorBytes + buffer_bytes(1);
    for (const Node& node : graph.nodes) {
      if (const auto* scratch = node.as<ops::Scratch>()) {
        const bool is_in_arena = std::ranges::count(planned, node.outputs[0]) > 0;
        if (scratch->is_state)
          persistent_ +=
              kTensorBytes + (is_in_arena ? 0 : buffer_bytes(graph.type(node.outputs[0]).bytes()));
        // A variable costs its handle, and the operators that give it its first contents.
        if (!scratch->variable.empty()) persistent_ += 2 * (kOperatorBytes + kTensorBytes);
        continue;
      }
      tensors.insert(node.outputs.begin(), node.outputs.end());
      add(graph, node);
    }
    for (const ValueId id : tensors) {
      const Value& value = graph.values[id];
      persistent_ += kTensorBytes + (is_planned(value) ? 0 : buffer_bytes(value.type.bytes()));
    }
  }

  void add(const Graph& graph, const Node& node) {
    Operator op;
    try {
      op = to_operator(graph, node);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Unsupported) throw;
    }
    const KernelMemory memory = kernel_memory(graph, node, op);
    persistent_ += kOperatorBytes + memory.persistent;
    // The interpreter may find room for this among the planned tensors, but need not.
    scratch_ = std::max(scratch_, memory.scratch);
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      const Operand& operand = op.inputs[i];
      const bool is_absent = !operand.constant && operand.value == kAbsent;
      if (is_absent) continue;
      if (operand.constant || graph.values[operand.value].is_constant())
        persistent_ += kTensorBytes;
      // WHILE gives back all that it takes, wanted or not.
      if (i < op.outputs.size() && op.outputs[i] == kAbsent) {
        const TensorType& like =
            operand.constant ? operand.constant->type : graph.type(operand.value);
        persistent_ += kTensorBytes + buffer_bytes(like.bytes());
      }
    }
    loops_ += op.code == Code::WHILE;
    for (const Graph& inner : op.subgraphs) add(inner);
    loops_ -= op.code == Code::WHILE;
  }

  /// The plan covers all but the graphs within loops.
  bool is_planned(const Value& value) const { return loops_ == 0 || value.arena_offset; }

  int64_t persistent_ = 0;
  int64_t scratch_ = 0;
  int loops_ = 0;
};

}  // namespace

int64_t interpreter_bytes(Graph board) {
  expand_where_possible(board);
  return MemoryCounter().total(board);
}

}  // namespace tg::tflite
