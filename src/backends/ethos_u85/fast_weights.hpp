#pragma once

#include <span>
#include <vector>

#include "base/bytes.hpp"

// The fast weight format: a header of 32 bytes, then a code of one width for each weight, the low
// bits first, padded to 32 bytes. Bit 0 of the header says that codes have 8 bits, and are the
// weights plus the signed byte at bit 104. Otherwise they have 4 bits, or with bit 1 set 2, and
// pick from a palette at bit 112: 16 entries of a sign, and above it 8 bits of magnitude.
namespace tg::ethos_u::u85 {

/// The bits that each of these weights, and the zeros that pad them, take: 2 or 4 with a palette, 8
/// without, and 16 if they span too much for the format.
int fast_weight_bits(std::span<const int16_t> weights);

int64_t fast_weight_bytes(int64_t count, int bits);

/// `weights` are in the hardware's order, and take at most 8 bits. 2:4 streams may have no palette.
Bytes compress_fast(std::span<const int16_t> weights, bool may_have_palette);

/// The `count` weights of an untrusted stream. One of another length is a fault.
std::vector<int16_t> decompress_fast(ByteSpan stream, int64_t count);

}  // namespace tg::ethos_u::u85
