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

/// An executor asks its watcher about each stage before that runs, within If and Loop too.
class Watcher {
 public:
  virtual ~Watcher() = default;

  /// An executor asks this once for each node, when it is made.
  virtual double cost(const Graph& graph, const Node& node) const = 0;
  /// Says whether the next stage may run. The costs of a graph's stages add up to those of its
  /// nodes, and without fusion each stage has its own node's. One more call, with no cost, comes
  /// before the outputs are handed out. False ends run_into(), and all calls must then give false
  /// until the outermost run has returned.
  virtual bool allows_stage(double cost) = 0;
  /// All executors that have this watcher share the memory.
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
  /// The stage's main node. Its inputs and outputs are the step's, and so leave out packed weights.
  Node node;
  Step step;
  std::string kernel;  ///< The name of the kernel, for the user.
  int64_t macs = 0;
  bool is_integer = false;    ///< Whether the stage's MACs are on integers.
  bool is_view = false;       ///< Whether the output is a view of the first input's bytes.
  bool is_reference = false;  ///< The step is the node's reference evaluation.
  bool is_state = false;      ///< The step gives state its first contents.
  bool is_foreign = false;  ///< The step is a StepProvider's, and may leave its outputs unwritten.
};

}  // namespace tg::cpu
