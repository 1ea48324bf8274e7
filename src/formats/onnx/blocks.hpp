#pragma once

#include "graph/tensor.hpp"

namespace tg::onnx {

/// Weights as DequantizeLinear's blocks of UINT4 hold them, a number to a byte.
struct NibbleBlocks {
  Tensor numbers;
  Tensor scales;
  Tensor zero_points;
};

/// The blocks of `size` along `axis` that give these float32 weights bit for bit, if there are any.
/// A graph holds blocked weights only as floats, and this finds their numbers again.
std::optional<NibbleBlocks> find_nibble_blocks(const Tensor& weights, int axis, int64_t size);

}  // namespace tg::onnx
