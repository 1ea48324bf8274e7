#pragma once

#include <string>

#include "base/bytes.hpp"

namespace tg {

/// Gives a hash of 128 bits, as 32 hexadecimal digits. It tells contents apart, but is not
/// cryptographic.
std::string content_hash(ByteSpan contents);

}  // namespace tg
