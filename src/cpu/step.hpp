#pragma once

#include <functional>

#include "graph/graph.hpp"

namespace tg::cpu {

/// The memory of some tensors. It may be unaligned.
using Buffers = std::span<const std::span<uint8_t>>;

/// Computes one node, or several that are fused.
using Step = std::function<void(Buffers inputs, Buffers outputs)>;

/// Gives the step for a node that is not the CPU's, and an empty one for any other.
using StepProvider = std::function<Step(const Graph&, const Node&)>;

enum class Plan : uint8_t {
  /// Fuses nodes, computes float16 in float32, and runs what ONNX spells as floats between 8-bit
  /// tensors in integers. A graph with a memory plan or an NPU call is still run node by node.
  Fused,
  /// Computes every value of the graph.
  NodeByNode,
};

/// What the executor does at one time.
struct Stage {
  /// The main one of its nodes. Inputs and outputs are the step's: weights that it has packed are
  /// not among them.
  Node node;
  Step step;           ///< Empty for the node's reference evaluation.
  std::string kernel;  ///< How it is computed, for the user.
  int64_t macs = 0;
  bool is_integer = false;  ///< Of those.
  bool is_view = false;     ///< Its output is its first input's bytes.
  bool is_foreign = false;  ///< The step is a StepProvider's, and may leave its outputs unwritten.
};

}  // namespace tg::cpu
