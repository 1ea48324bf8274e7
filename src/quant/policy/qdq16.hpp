#pragma once

#include "graph/graph.hpp"

// QDQ models whose activations are int16 or uint16.
namespace tg::quant {

/// Whether the graph quantises its own floats as ONNX does, and any of them to 16 bits.
bool is_qdq16(const Graph& graph);

/// Puts a 16-bit QDQ graph into an NPU's 16-bit arithmetic, which has no zero points and 8-bit
/// weights. The ranges are those that the model states; layers for which it states none stay in
/// float.
Graph qdq16_in_integers(const Graph& graph);

}  // namespace tg::quant
