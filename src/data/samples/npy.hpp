#pragma once

#include "graph/tensor.hpp"

namespace tg {

bool is_npy(ByteSpan contents);

/// Reads versions 1 to 3 in either byte order and either memory order. The tensor takes over the
/// memory of `contents`.
Tensor parse_npy(Bytes contents);

Bytes npy_bytes(const TensorType& type, ByteSpan elements);

}  // namespace tg
