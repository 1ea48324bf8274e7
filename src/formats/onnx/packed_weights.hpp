#pragma once

#include "formats/onnx/builder.hpp"

namespace tg::onnx {

/// A matrix as ONNX Runtime's operators take it. Each row has unsigned numbers of `bits`, the
/// lowest first in each byte, and a scale for each `block` of them. Zero points are floats, or are
/// packed as the numbers are. Without them, zero is in the middle of the range.
struct PackedWeights {
  ValueId numbers;
  ValueId scales;
  std::optional<ValueId> zero_points;
  int64_t rows, columns, bits, block;
};

/// The matrix as a constant in blocks, if the model is for the host and blocks can hold it.
std::optional<ValueId> as_blocks(Builder& builder, const PackedWeights& weights);

}  // namespace tg::onnx
