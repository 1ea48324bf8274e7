#pragma once

#include "graph/graph.hpp"

// Models with integer weights and float activations.
namespace tg::quant {

/// Turns the layers that quantise their inputs as they run, as one operator or spelt out, into
/// float layers with the same weights. Says whether there were any.
bool restore_float_layers(Graph& graph);

/// Makes the float layers whose weights were rounded read them from integer constants.
void dequantise_weights_in_graph(Graph& graph);

/// Whether any layer's integer weights all fit four bits.
bool has_nibble_weights(const Graph& graph);

/// Describes a model whose weights were stored in 4-bit blocks, and have been read as floats.
struct BlockWeights {
  /// The input channels that share a scale.
  int64_t block_size;
  /// The layers with other weights.
  std::vector<const Node*> others;
};
/// Nothing unless most of the weights are such.
std::optional<BlockWeights> find_block_weights(const Graph& graph);

}  // namespace tg::quant
