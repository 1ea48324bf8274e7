#pragma once

#include "quant/recurrent.hpp"

namespace tg::quant {

/// The form of the result. QDQ, as in ONNX, keeps LayerNorm and Softmax in floats between quantised
/// tensors, which vendors' compilers compute more finely inside. Integer has only integer
/// operators.
enum class Dialect : uint8_t { Integer, Qdq };

/// The compound operators that whoever runs the result computes in one piece.
struct Compounds {
  bool layer_norm = false;
  bool normalise = false;
  LstmForm lstm = LstmForm::AsItIs;
};

/// Rewrites a float graph into the float32 nodes that will become integer ones.
void to_float_form(Graph& graph, const Compounds& compounds);

}  // namespace tg::quant
