#include "report/interpreter_memory.hpp"

#include <algorithm>

#include "base/math.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/detections.hpp"
#include "graph/ops/lstm.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/npu_call.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/ops/softmax.hpp"
#include "graph/ops/table16.hpp"

namespace tg::report {
namespace {

constexpr int64_t kWordBytes = 4;

/// What one of TFLite Micro's reference kernels asks for.
struct KernelMemory {
  int64_t kept = 0;
  /// Only while it is prepared, or runs.
  int64_t passing = 0;
};

int64_t detection_bytes(const ops::Detections& op, const TensorType& scores) {
  // For each box: a flag, its corners and its scores; then lists of candidates.
  const int64_t boxes = scores.shape[1];
  const int64_t lists = 3 + 3 * op.most + std::max(op.classes, op.most) + std::min(boxes, op.most);
  return boxes * (1 + kWordBytes * (4 + scores.shape[2] + lists));
}

KernelMemory kernel_memory(const Graph& board, const Node& node) {
  if (node.as<ops::NpuCall>() || node.inputs.empty() || node.outputs.empty()) return {};
  const TensorType& input = board.type(node.inputs[0]);
  const TensorType& output = board.type(node.outputs[0]);
  if (node.as<ops::Softmax>() && input.dtype == DType::I16)
    return {.kept = 2 * sizeof(ops::Table16)};
  if (node.as<ops::Reduce>() && input.quant)
    return {.passing = kWordBytes * element_count(output.shape)};
  if (node.inputs.size() < 2) return {};

  const TensorType& second = board.type(node.inputs[1]);
  // A transposed copy.
  if (node.as<ops::MatMul>()) return {.kept = second.bytes()};
  if (const auto* detections = node.as<ops::Detections>())
    return {.passing = detection_bytes(*detections, second)};

  // For each channel: a multiplier and a shift, and the zero points of its weights and its bias.
  const int64_t two_words_each = second.rank() > 1 ? 2 * kWordBytes * second.shape[0] : 0;
  KernelMemory memory{two_words_each, two_words_each};
  // Sums, four times as wide as the results.
  if (node.as<ops::ConvTranspose>() && input.quant) memory.passing += 4 * output.bytes();
  if (const auto* lstm = node.as<ops::Lstm>()) {
    const ValueId cell = *lstm->find(std::span(node.inputs), ops::Lstm::kCellState);
    memory.passing += ops::Lstm::kGates * board.type(cell).bytes();
  }
  return memory;
}

}  // namespace

int64_t estimate_interpreter_bytes(const Graph& board) {
  constexpr int64_t kFixed = 1024;
  constexpr int64_t kPerTensor = 64;
  constexpr int64_t kPerOperator = 256;
  // An input or output has a fuller record, with its quantisation.
  constexpr int64_t kPerPort = 32;
  int64_t kept = kFixed + kPerTensor * std::ssize(board.values) +
                 kPerPort * (std::ssize(board.inputs) + std::ssize(board.outputs));
  // The interpreter may find room for this among the planned tensors, but need not.
  int64_t passing = 0;
  for (const Node& node : board.nodes) {
    if (const auto* scratch = node.as<ops::Scratch>()) {
      if (scratch->is_state) kept += board.type(node.outputs[0]).bytes();
      continue;
    }
    const KernelMemory memory = kernel_memory(board, node);
    kept += kPerOperator + memory.kept;
    passing = std::max(passing, memory.passing);
  }
  return round_up(kept + passing, 16);
}

}  // namespace tg::report
