#pragma once

#include <array>

#include "base/dtype.hpp"

// What targets and programs both name.
namespace tg {

/// The unit of a core that computes a kernel. With Fixed, the kind of kernel decides.
enum class EngineKind : uint8_t { Fixed, Array, Vector, Scalar };
inline constexpr const char* kEngineNames[] = {"fixed", "array", "vector", "scalar"};

/// What stays in the cells of a systolic array while the rest flows through.
enum class Dataflow : uint8_t { Weights, Outputs, Inputs };
inline constexpr const char* kDataflowNames[] = {"weight-stationary", "output-stationary",
                                                 "input-stationary"};

/// What a kernel multiplies. Int4 is 8-bit inputs with 4-bit weights.
enum class NumberType : uint8_t { Int4, Int8, Int16, Float16, BFloat16, Float32 };
inline constexpr const char* kNumberTypeNames[] = {"int4",    "int8",     "int16",
                                                   "float16", "bfloat16", "float32"};

/// Int32, in which kernels keep sums, counts as Int16.
inline NumberType number_type(DType type) {
  if (type == DType::F16) return NumberType::Float16;
  if (type == DType::BF16) return NumberType::BFloat16;
  if (is_float(type)) return NumberType::Float32;
  return byte_width(type) == 1 ? NumberType::Int8 : NumberType::Int16;
}

/// The MACs that a unit does in a cycle, by type; 0 for a type that it lacks.
struct TypeRates {
  std::array<double, std::size(kNumberTypeNames)> by_type{};

  double operator[](NumberType type) const { return by_type[static_cast<size_t>(type)]; }
};

inline constexpr int kMaxCores = 16;
inline constexpr int kMaxBanks = 32;

}  // namespace tg
