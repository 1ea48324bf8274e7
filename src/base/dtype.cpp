#include "base/dtype.hpp"

#include <array>

#include "base/error.hpp"

namespace tg {
namespace {

struct Traits {
  std::string_view name;
  int bytes;
  int64_t lowest;
  int64_t highest;
};

// The table is indexed by DType.
constexpr std::array<Traits, 13> kTraits{{
    {"float16", 2, -1, 0},
    {"float32", 4, -1, 0},
    {"float64", 8, -1, 0},
    {"int8", 1, INT8_MIN, INT8_MAX},
    {"uint8", 1, 0, UINT8_MAX},
    {"int16", 2, INT16_MIN, INT16_MAX},
    {"uint16", 2, 0, UINT16_MAX},
    {"int32", 4, INT32_MIN, INT32_MAX},
    {"uint32", 4, 0, UINT32_MAX},
    {"int64", 8, INT64_MIN, INT64_MAX},
    {"uint64", 8, 0, INT64_MAX},
    {"bool", 1, 0, 1},
    {"bfloat16", 2, -1, 0},
}};

const Traits& traits(DType type) { return kTraits[static_cast<size_t>(type)]; }

}  // namespace

std::string_view dtype_name(DType type) { return traits(type).name; }

std::optional<DType> dtype_from_name(std::string_view name) {
  for (size_t i = 0; i < kTraits.size(); ++i) {
    if (kTraits[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

int byte_width(DType type) { return traits(type).bytes; }

bool is_half(DType type) { return type == DType::F16 || type == DType::BF16; }

bool is_float(DType type) { return is_half(type) || type == DType::F32 || type == DType::F64; }

bool is_signed(DType type) { return traits(type).lowest < 0; }

int64_t lowest(DType type) {
  TG_ASSERT(!is_float(type));
  return traits(type).lowest;
}

int64_t highest(DType type) {
  TG_ASSERT(!is_float(type));
  return traits(type).highest;
}

}  // namespace tg
