#pragma once

#include "cpu/step.hpp"

namespace tg::cpu {

/// A node as the CPU computes it. It may read and write other values than the graph's node does.
struct Work : Node {
  /// If set, the one input and the output are bytes, and this maps the one to the other.
  std::shared_ptr<const Bytes> table;
  /// A float operator that has taken over the Converts from its 8-bit inputs, and the one to its
  /// output unless that is still float.
  bool is_stated = false;
  /// An int32 MatMul by a constant, with all numbers within +-255: ONNX's MatMulInteger.
  bool is_narrow = false;
};

/// One for each node.
std::vector<Work> plain_works(const Graph& graph);

/// With the Converts of QDQ models taken over, chains of functions of one byte as tables, and
/// without what nothing then reads.
std::vector<Work> merged_works(const Graph& graph);

/// Rewrites a graph that has no memory plan, so that merged_works() finds more. ValueIds may
/// change.
void prepare_for_fusion(Graph& graph);

/// int8 or uint8.
bool is_byte(const TensorType& type);
/// With one scale.
bool is_scaled_byte(const TensorType& type);

}  // namespace tg::cpu
