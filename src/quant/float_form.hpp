#pragma once

#include "graph/graph.hpp"

namespace tg::quant {

/// Who runs the result. ONNX has LayerNorm and Softmax between quantised tensors, which vendors'
/// compilers compute more finely inside. TFLite and NPUs have only integer steps for them.
enum class Dialect : uint8_t { Tflite, Onnx };

/// The compound operators that whoever runs the result computes in one piece.
struct Compounds {
  bool layer_norm = false;
  bool normalise = false;
};

/// Rewrites a float graph into the float32 nodes that will become integer ones.
void to_float_form(Graph& graph, const Compounds& compounds);

}  // namespace tg::quant
