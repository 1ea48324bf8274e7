#pragma once

#include "graph/graph.hpp"
#include "graph/ops/bounds.hpp"

// Interval analysis of an integer graph. It holds for every input, so what follows from it changes
// no result.
namespace tg::compiler {

/// For each index of a value's last axis, the stored numbers that it can hold.
using ChannelRanges = std::vector<ops::IntRange>;

/// Whether a value has at most 16 bits, one scale, and a last axis that is short enough to follow.
bool has_channel_ranges(const TensorType& type);

/// Takes out what cannot act. The weights of a constant channel, and those that read one, become
/// zeros, with their effect in the bias. A clamp or a rescaling that changes no number becomes a
/// Cast. Nodes and values keep their indices.
void simplify_by_ranges(Graph& graph);

}  // namespace tg::compiler
