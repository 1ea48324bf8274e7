// The quantised types of GGUF. A block of 32 starts with its float16 scale. A "K" block of 256 has
// small integer scales for its groups, and one float16 by which they are all multiplied.
#include "base/half.hpp"
#include "language/files/gguf_parts.hpp"

namespace tg::language {
namespace {

using Block = GgufType::Block;

float half_at(const uint8_t* at) { return half_to_float(load<uint16_t>(at)); }

/// Field `i` of `kBits`. Each run of `kRun` bytes holds the lowest fields of so many weights, then
/// the next higher fields of the following ones, and so on.
template <int kBits, int kRun>
int field(const uint8_t* bytes, int i) {
  constexpr int kPerRun = kRun * 8 / kBits;
  return bytes[i / kPerRun * kRun + i % kRun] >> (i % kPerRun / kRun * kBits) & ((1 << kBits) - 1);
}

template <class Number>
void set_numbers(Block& block, int count, const Number& number) {
  for (int i = 0; i < count; ++i) block.numbers[i] = static_cast<int8_t>(number(i));
}

/// Q4_0, Q4_1, Q5_0 and Q5_1.
template <int kBits, bool kHasMinimum>
void unpack_small(const uint8_t* stored, Block& block) {
  constexpr int kMiddle = 1 << (kBits - 1);
  block.scales[0] = half_at(stored);
  if (kHasMinimum) block.offsets[0] = half_at(stored + 2) + kMiddle * block.scales[0];
  const uint8_t* high = stored + (kHasMinimum ? 4 : 2);
  const uint8_t* low = high + (kBits == 5 ? 4 : 0);
  set_numbers(block, 32, [=](int i) {
    return field<4, 16>(low, i) + (kBits == 5 ? field<1, 1>(high, i) << 4 : 0) - kMiddle;
  });
}

void unpack_q8(const uint8_t* stored, Block& block) {
  block.scales[0] = half_at(stored);
  std::memcpy(block.numbers, stored + 2, 32);
}

void unpack_q2k(const uint8_t* stored, Block& block) {
  for (int group = 0; group < 16; ++group) {
    block.scales[group] = half_at(stored + 80) * static_cast<float>(stored[group] & 15);
    block.offsets[group] = -half_at(stored + 82) * static_cast<float>(stored[group] >> 4);
  }
  set_numbers(block, 256, [=](int i) { return field<2, 32>(stored + 16, i); });
}

void unpack_q3k(const uint8_t* stored, Block& block) {
  for (int group = 0; group < 16; ++group) {
    const int scale =
        field<4, 8>(stored + 96, group) + (field<2, 4>(stored + 104, group) << 4) - 32;
    block.scales[group] = half_at(stored + 108) * static_cast<float>(scale);
  }
  set_numbers(block, 256, [=](int i) {
    return field<2, 32>(stored + 32, i) + (field<1, 32>(stored, i) << 2) - 4;
  });
}

/// Q4_K and Q5_K. The 6-bit scales and minima of the last four groups have their low bits in a
/// third word, and their high bits on top of those of the first four.
template <int kBits>
void unpack_k(const uint8_t* stored, Block& block) {
  constexpr int kMiddle = 1 << (kBits - 1);
  const auto six_bits = [words = stored + 4](int word, int group) {
    const uint8_t own = words[4 * word + group % 4];
    return static_cast<float>(group < 4 ? own & 63
                                        : (words[4 + group] >> 4 * word & 15) | own >> 6 << 4);
  };
  for (int group = 0; group < 8; ++group) {
    block.scales[group] = half_at(stored) * six_bits(0, group);
    block.offsets[group] = kMiddle * block.scales[group] - half_at(stored + 2) * six_bits(1, group);
  }
  const uint8_t* high = stored + 16;
  const uint8_t* low = high + (kBits == 5 ? 32 : 0);
  set_numbers(block, 256, [=](int i) {
    return field<4, 32>(low, i) + (kBits == 5 ? field<1, 32>(high, i) << 4 : 0) - kMiddle;
  });
}

void unpack_q6k(const uint8_t* stored, Block& block) {
  for (int group = 0; group < 16; ++group)
    block.scales[group] =
        half_at(stored + 208) * static_cast<float>(load<int8_t>(stored + 192 + group));
  set_numbers(block, 256, [=](int i) {
    return field<4, 64>(stored, i) + (field<2, 32>(stored + 128, i) << 4) - 32;
  });
}

/// The levels that the nibbles of IQ4_NL and IQ4_XS stand for.
constexpr int8_t kLevels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                              1,    13,   25,  38,  53,  69,  89,  113};

void unpack_iq4_nl(const uint8_t* stored, Block& block) {
  block.scales[0] = half_at(stored);
  set_numbers(block, 32, [=](int i) { return kLevels[field<4, 16>(stored + 2, i)]; });
}

void unpack_iq4_xs(const uint8_t* stored, Block& block) {
  for (int group = 0; group < 8; ++group) {
    const int scale = field<4, 1>(stored + 4, group) + (field<2, 1>(stored + 2, group) << 4) - 32;
    block.scales[group] = half_at(stored) * static_cast<float>(scale);
  }
  set_numbers(block, 256, [=](int i) { return kLevels[field<4, 16>(stored + 8, i)]; });
}

}  // namespace

GgufType gguf_type(uint32_t number) {
  using enum BlockFormat::Element;
  const auto quantised = [](int64_t weights, int64_t bytes, BlockFormat::Element element,
                            int64_t group, bool has_offsets, auto unpack) {
    return GgufType{weights, bytes, std::nullopt, {element, group, false, has_offsets}, unpack};
  };
  static const std::map<uint32_t, GgufType> kTypes = {
      {0, {1, 4, DType::F32}},
      {1, {1, 2, DType::F16}},
      {2, quantised(32, 18, Int4, 32, false, unpack_small<4, false>)},
      {3, quantised(32, 20, Int4, 32, true, unpack_small<4, true>)},
      {6, quantised(32, 22, Int5, 32, false, unpack_small<5, false>)},
      {7, quantised(32, 24, Int5, 32, true, unpack_small<5, true>)},
      {8, quantised(32, 34, Int8, 32, false, unpack_q8)},
      {10, quantised(256, 84, Int4, 16, true, unpack_q2k)},
      {11, quantised(256, 110, Int4, 16, false, unpack_q3k)},
      {12, quantised(256, 144, Int4, 32, true, unpack_k<4>)},
      {13, quantised(256, 176, Int5, 32, true, unpack_k<5>)},
      {14, quantised(256, 210, Int6, 16, false, unpack_q6k)},
      {20, quantised(32, 18, Int8, 32, false, unpack_iq4_nl)},
      {23, quantised(256, 136, Int8, 32, false, unpack_iq4_xs)},
      {30, {1, 2, DType::BF16}}};
  if (!kTypes.contains(number)) {
    unsupported(
        "its type {} is not supported; those that are: F32, F16, BF16, Q4_0, Q4_1, Q5_0, Q5_1, "
        "Q8_0, "
        "Q2_K to Q6_K, IQ4_NL and IQ4_XS",
        number);
  }
  return kTypes.at(number);
}

Tensor gguf_matrix(const GgufType& type, ByteSpan stored, int64_t rows, int64_t columns,
                   const std::function<int64_t(int64_t)>& source, ThreadPool& pool) {
  if (type.dtype)
    return StoredFloats{*type.dtype, {rows, columns}, stored}.matrix(rows, source, false, pool);
  const int64_t blocks = columns / type.weights;
  const int64_t groups = type.weights / type.format.group;
  return fill_rows(TensorType::in_blocks(type.format, rows, columns), pool,
                   [&](const BlockLayout& layout, uint8_t* to, int64_t row) {
                     std::vector<int8_t> numbers(columns);
                     std::vector<float> scales(blocks * groups), offsets(blocks * groups);
                     const uint8_t* from = &stored[source(row) * blocks * type.bytes];
                     Block block{};
                     for (int64_t i = 0; i < blocks; ++i) {
                       type.unpack(from + i * type.bytes, block);
                       std::copy_n(block.numbers, type.weights, &numbers[i * type.weights]);
                       std::copy_n(block.scales, groups, &scales[i * groups]);
                       std::copy_n(block.offsets, groups, &offsets[i * groups]);
                     }
                     layout.set_row(to, row, numbers, scales, offsets);
                   });
}

}  // namespace tg::language
