#pragma once

#include "cpu/step.hpp"

namespace tg::cpu {

/// A node as the CPU computes it. It may read and write other values than the graph's node does.
struct Work : Node {
  /// If this lookup table is set, it maps the bytes of the one input to those of the output.
  std::shared_ptr<const TensorBytes> table;
  /// The work is a float operator that has absorbed the Converts from its 8-bit inputs, and the
  /// Convert to its output unless that is still float.
  bool is_stated = false;
  /// An int32 MatMul by a constant, with all numbers within +-255: ONNX's MatMulInteger.
  bool is_narrow = false;
  /// An Attention of one query that has absorbed the Transpose of its keys, which are [..., N, D].
  bool has_keys_in_rows = false;
};

/// Gives one work for each node.
std::vector<Work> plain_works(const Graph& graph);

/// Gives works that have absorbed the Converts of a QDQ model. Chains of functions of one byte
/// become lookup tables, and works that nothing then reads are dropped.
std::vector<Work> merged_works(const Graph& graph);

/// Rewrites a graph that has no memory plan, so that merged_works() finds more. ValueIds may
/// change.
void prepare_for_fusion(Graph& graph);

/// Whether the type is int8 or uint8.
bool is_byte(const TensorType& type);
/// Whether the type is int8 or uint8 with one scale.
bool is_scaled_byte(const TensorType& type);

}  // namespace tg::cpu
