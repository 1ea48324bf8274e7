#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/bytes.hpp"

// The compressed weights that every Ethos-U reads. weight_format.hpp describes the bits.
namespace tg::ethos_u {

/// `weights` are from -255 to 255 and in the hardware's order. The stream ends with the end marker
/// and is padded to a multiple of 16 bytes.
Bytes compress_weights(std::span<const int16_t> weights);

// A plain stream has slices of fixed width, 8 bits, with no palette. A header takes 36 bits, so the
// first weight has a slice of its own, and the bytes of all others follow the second header.
inline constexpr int64_t kMostPlainWeights = 1 << 15;
inline constexpr int kMostPlainMagnitude = 127;
uint8_t plain_code(int weight);
/// What comes before the second of `count` weights, and after the last.
Bytes plain_head(int64_t count, int first_weight);
Bytes plain_tail(int64_t count);

/// The weights of an untrusted stream. One that is malformed, is cut short or holds more than
/// `limit` weights is a fault, with the cause.
std::vector<int16_t> decompress_weights(ByteSpan stream, size_t limit);

}  // namespace tg::ethos_u
