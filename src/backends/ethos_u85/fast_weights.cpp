#include "backends/ethos_u85/fast_weights.hpp"

#include <algorithm>
#include <array>
#include <bitset>

#include "base/error.hpp"
#include "base/math.hpp"

namespace tg::ethos_u::u85 {
namespace {

constexpr int64_t kHeaderBytes = 32;
constexpr uint8_t kHasNoPalette = 1;
constexpr uint8_t kHasSmallPalette = 2;
constexpr size_t kOffsetByte = 13;
constexpr size_t kPaletteBit = 112;
constexpr int kEntryBits = 9;
constexpr size_t kPaletteEntries = 16;
constexpr int kLargest = 255;

/// The values that occur, in rising order. Zero is always among them.
std::vector<int16_t> values_of(std::span<const int16_t> weights) {
  std::bitset<2 * kLargest + 1> seen;
  seen[kLargest] = true;
  for (const int16_t weight : weights) seen[weight + kLargest] = true;
  std::vector<int16_t> values;
  for (int value = -kLargest; value <= kLargest; ++value) {
    if (seen[value + kLargest]) values.push_back(static_cast<int16_t>(value));
  }
  return values;
}

int bits_for(const std::vector<int16_t>& values) {
  if (values.size() <= kPaletteEntries) return values.size() <= 4 ? 2 : 4;
  return values.back() - values.front() <= UINT8_MAX ? 8 : 16;
}

/// A field of at most 9 bits lies within two bytes.
void put_bits(Bytes& bytes, size_t position, unsigned value) {
  value <<= position % 8;
  bytes[position / 8] |= static_cast<uint8_t>(value);
  if (value > UINT8_MAX) bytes[position / 8 + 1] |= static_cast<uint8_t>(value >> 8);
}

}  // namespace

int fast_weight_bits(std::span<const int16_t> weights) { return bits_for(values_of(weights)); }

int64_t fast_weight_bytes(int64_t count, int bits) {
  return kHeaderBytes + round_up(ceil_div(count * bits, 8), kHeaderBytes);
}

Bytes compress_fast(std::span<const int16_t> weights, bool may_have_palette) {
  const std::vector<int16_t> values = values_of(weights);
  const int bits = may_have_palette ? bits_for(values) : 8;
  Bytes bytes(fast_weight_bytes(std::ssize(weights), bits));
  std::array<uint8_t, 2 * kLargest + 1> codes{};
  if (bits >= 8) {
    TG_ASSERT(values.back() - values.front() <= UINT8_MAX);
    const int offset =
        std::max(INT8_MIN - values.front(), 0) + std::min(INT8_MAX - values.back(), 0);
    bytes[0] = kHasNoPalette;
    bytes[kOffsetByte] = static_cast<uint8_t>(offset);
    for (const int16_t value : values)
      codes[value + kLargest] = static_cast<uint8_t>(value + offset);
  } else {
    bytes[0] = bits == 2 ? kHasSmallPalette : 0;
    for (size_t i = 0; i < values.size(); ++i) {
      put_bits(bytes, kPaletteBit + i * kEntryBits, std::abs(values[i]) << 1 | (values[i] < 0));
      codes[values[i] + kLargest] = static_cast<uint8_t>(i);
    }
  }
  for (size_t i = 0; i < weights.size(); ++i)
    put_bits(bytes, 8 * kHeaderBytes + i * bits, codes[weights[i] + kLargest]);
  return bytes;
}

std::vector<int16_t> decompress_fast(ByteSpan stream, int64_t count) {
  if (std::ssize(stream) < kHeaderBytes) fault("its fast weights have no header");
  const int bits = stream[0] & kHasNoPalette ? 8 : stream[0] & kHasSmallPalette ? 2 : 4;
  if (std::ssize(stream) != fast_weight_bytes(count, bits)) {
    fault("its fast weights have {} bytes where its blocks take {}, which hangs the NPU",
          stream.size(), fast_weight_bytes(count, bits));
  }
  std::array<int16_t, UINT8_MAX + 1> values{};
  for (size_t code = 0; code < size_t{1} << bits; ++code) {
    if (bits == 8) {
      values[code] = static_cast<int16_t>(static_cast<int8_t>(code) -
                                          static_cast<int8_t>(stream[kOffsetByte]));
      continue;
    }
    const size_t position = kPaletteBit + code * kEntryBits;
    const int entry = load<uint16_t>(&stream[position / 8]) >> position % 8;
    values[code] = static_cast<int16_t>((entry >> 1 & kLargest) * (entry & 1 ? -1 : 1));
  }
  std::vector<int16_t> weights(count);
  for (int64_t i = 0; i < count; ++i)
    weights[i] = values[stream[kHeaderBytes + i * bits / 8] >> i * bits % 8 & ((1 << bits) - 1)];
  return weights;
}

}  // namespace tg::ethos_u::u85
