#pragma once

#include "graph/tensor.hpp"

namespace tg {

/// The other quantised 8-bit type that holds the same real numbers.
inline TensorType with_other_sign(TensorType type) {
  type.dtype = type.dtype == DType::U8 ? DType::I8 : DType::U8;
  for (int32_t& zero_point : type.quant->zero_points)
    zero_point += type.dtype == DType::U8 ? 128 : -128;
  return type;
}

inline Tensor with_other_sign(const Tensor& tensor) {
  Bytes flipped = *tensor.storage;
  for (uint8_t& byte : flipped) byte ^= 0x80;
  return Tensor::from_bytes(with_other_sign(tensor.type), std::move(flipped));
}

}  // namespace tg
