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

struct ReferenceMemory;

/// Asked about each stage before it runs, within If and Loop too.
class Watcher {
 public:
  virtual ~Watcher() = default;

  /// Asked once for each node, when an executor is made.
  virtual double cost(const Graph& graph, const Node& node) const = 0;
  /// The costs of a graph's stages add up to those of its nodes. Unless it is fused, each stage
  /// has its own node's. It is also called, with no cost, before outputs are handed out. Returning
  /// false ends run_into(), and it must go on doing so until the outermost has returned.
  virtual bool allows_stage(double cost) = 0;
  /// Shared by all executors that it watches.
  virtual ReferenceMemory& reference_memory() = 0;
};

enum class Fusion : uint8_t {
  /// Fuses nodes, computes float16 in float32, and runs what ONNX spells as floats between 8-bit
  /// tensors in integers. A graph with a memory plan or an NPU call is still run node by node.
  On,
  /// Computes every value of the graph.
  Off,
};

/// What the executor does at one time.
struct Stage {
  /// The main one of its nodes. Inputs and outputs are the step's: weights that it has packed are
  /// not among them.
  Node node;
  Step step;
  std::string kernel;  ///< How it is computed, for the user.
  int64_t macs = 0;
  bool is_integer = false;    ///< Whether those products are of integers.
  bool is_view = false;       ///< Whether its output is its first input's bytes.
  bool is_reference = false;  ///< The step is the node's reference evaluation.
  bool is_foreign = false;  ///< The step is a StepProvider's, and may leave its outputs unwritten.
};

}  // namespace tg::cpu
