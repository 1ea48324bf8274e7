#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tg {

/// An element type. Bool is one byte, 0 or 1. BF16 occurs only within a model for an NPU that has
/// it.
enum class DType : uint8_t { F16, F32, F64, I8, U8, I16, U16, I32, U32, I64, U64, Bool, BF16 };

/// NumPy's name, such as "float32".
std::string_view dtype_name(DType type);
std::optional<DType> dtype_from_name(std::string_view name);

int byte_width(DType type);
bool is_float(DType type);
/// Whether the type is float16 or bfloat16.
bool is_half(DType type);
bool is_signed(DType type);

/// The range of an integer type, as far as int64_t holds it.
int64_t lowest(DType type);
int64_t highest(DType type);

}  // namespace tg
