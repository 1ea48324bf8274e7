#pragma once

#include <string>

#include "base/bytes.hpp"

namespace tg {

/// Gives a hash of 128 bits, as 32 hexadecimal digits. It tells contents apart, but is not
/// cryptographic.
std::string content_hash(ByteSpan contents);

/// A hash of 64 bits, which is the same on every machine. `seed` may be that of earlier contents.
uint64_t short_hash(ByteSpan contents, uint64_t seed);

}  // namespace tg
