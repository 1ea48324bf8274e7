#pragma once

#include <map>

#include "language/files/stored_floats.hpp"

namespace tg::language {

/// The tensors of a .safetensors file by name, which point into `contents`. A tensor that is not of
/// float32, float16 or bfloat16 has no value. A damaged file is bad input.
std::map<std::string, std::optional<StoredFloats>> read_safetensors(ByteSpan contents);

}  // namespace tg::language
