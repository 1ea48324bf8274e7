#pragma once

#include <gtest/gtest.h>

#include <random>

#include "cpu/executor.hpp"
#include "support/kernels.hpp"

namespace tg::cpu {

/// Seeded shapes, types and tensors.
class RandomTensors : public testing::Test {
 protected:
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }
  bool coin() { return between(0, 1); }
  float real(float low, float high) {
    return std::uniform_real_distribution<float>(low, high)(random_);
  }

  Shape shape(int64_t rank, int64_t most_last = 70) {
    Shape extents;
    for (int64_t axis = 1; axis <= rank; ++axis)
      extents.push_back(between(1, axis == rank ? most_last : 5));
    return extents;
  }

  /// With a scale if it has 8 bits.
  TensorType type(DType dtype, Shape extents) {
    if (dtype != DType::I8 && dtype != DType::U8) return {dtype, std::move(extents)};
    const int64_t kind = between(0, 5);
    const int64_t zero = kind == 0   ? lowest(dtype)
                         : kind == 1 ? highest(dtype)
                                     : between(lowest(dtype), highest(dtype));
    return {
        dtype, std::move(extents),
        Quantisation::per_tensor(coin() ? 0.0625F : real(0.01F, 0.1F), static_cast<int32_t>(zero))};
  }
  DType byte_type() { return coin() ? DType::I8 : DType::U8; }
  DType float_or_byte() { return between(0, 2) == 0 ? DType::F32 : byte_type(); }

  /// Floats are within +-`reach`; integers are often extreme.
  Tensor tensor(const TensorType& of, float reach = 1) {
    Tensor result = Tensor::zeros(of);
    if (is_float(of.dtype)) {
      std::vector<double> values(of.elements());
      for (double& value : values) value = real(-reach, reach);
      result.set_doubles(values);
      return result;
    }
    constexpr uint8_t kExtremes[] = {0, 127, 128, 255};
    for (uint8_t& byte : *result.storage)
      byte = between(0, 3) ? between(0, 255) : kExtremes[between(0, 3)];
    return result;
  }

  ThreadPool one_thread_{1};
  ThreadPool three_threads_{3};
  std::mt19937_64 random_{1};
};

}  // namespace tg::cpu
