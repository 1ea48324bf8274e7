#include "base/hash.hpp"

#include <fmt/core.h>
#include <xxhash.h>

namespace tg {

std::string content_hash(ByteSpan contents) {
  const XXH128_hash_t hash = XXH3_128bits(contents.data(), contents.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

uint64_t short_hash(ByteSpan contents, uint64_t seed) {
  return XXH3_64bits_withSeed(contents.data(), contents.size(), seed);
}

}  // namespace tg
