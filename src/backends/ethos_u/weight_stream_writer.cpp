#include <algorithm>
#include <utility>

#include "backends/ethos_u/weight_plan.hpp"
#include "backends/ethos_u/weight_stream.hpp"
#include "base/error.hpp"
#include "base/math.hpp"

namespace tg::ethos_u {
namespace {

using namespace weight_format;

class BitWriter {
 public:
  /// Appends `count` <= 32 bits; `bits` has no higher ones.
  void put(uint32_t bits, int count) {
    pending_ |= uint64_t{bits} << pending_count_;
    pending_count_ += count;
    if (pending_count_ < 32) return;
    words_.push_back(static_cast<uint32_t>(pending_));
    pending_ >>= 32;
    pending_count_ -= 32;
  }

  /// All bits, filled up with ones to a whole stream.
  Bytes finish() {
    if (pending_count_ > 0) put(UINT32_MAX >> pending_count_, 32 - pending_count_);
    words_.resize(round_up(words_.size(), kStreamAlignment / sizeof(uint32_t)), UINT32_MAX);
    const auto* bytes = reinterpret_cast<const uint8_t*>(words_.data());
    return {bytes, bytes + words_.size() * sizeof(uint32_t)};
  }

 private:
  std::vector<uint32_t> words_;
  uint64_t pending_ = 0;
  int pending_count_ = 0;
};

/// The slots of one chunk, for indices or for runs.
struct Slots {
  uint32_t first_bits = 0;
  uint32_t second_bits = 0;
  int second_count = 0;
};

/// Deals the indices or the runs of one slice out to its chunks.
template <class T>
class Dealer {
 public:
  Dealer(std::span<const T> values, int shift) : values_(values), shift_(shift) {}

  int quotients() const { return quotients_; }

  Slots deal_runs(int slots) {
    Slots dealt;
    for (int slot = 0; slot < slots && quotients_ < std::ssize(values_); ++slot) {
      const uint32_t goes_on = rest() > 0;
      dealt.first_bits |= goes_on << slot;
      advance(goes_on, 1);
    }
    return dealt;
  }

  Slots deal_indices(int slots, bool truncated) {
    Slots dealt;
    for (int slot = 0; slot < slots && quotients_ < std::ssize(values_); ++slot) {
      const uint32_t first = rest() > 0;
      const uint32_t second = rest() > 1;
      dealt.first_bits |= first << slot;
      dealt.second_bits |= second << dealt.second_count;
      dealt.second_count += static_cast<int>(first);
      advance(second & uint32_t{!truncated}, 2);
    }
    return dealt;
  }

  void write_remainders(int end, BitWriter& bits) {
    for (; whole_ < end; ++whole_) bits.put(values_[whole_] & ((1U << shift_) - 1), shift_);
  }

 private:
  uint32_t rest() const { return (values_[quotients_] >> shift_) - dealt_; }

  void advance(uint32_t goes_on, uint32_t step) {
    dealt_ = (dealt_ + step) & -goes_on;
    quotients_ += static_cast<int>(goes_on ^ 1);
  }

  std::span<const T> values_;
  int shift_;
  int quotients_ = 0;   ///< Values whose quotient is complete.
  int whole_ = 0;       ///< Values whose remainder is written too.
  uint32_t dealt_ = 0;  ///< The part of the next quotient that has been written.
};

void write_header(const Slice& slice, const Alphabet& alphabet, BitWriter& bits) {
  bits.put(slice.run_shift, kShiftBits);
  bits.put(slice.count - 1, kCountBits);
  bits.put(slice.index_shift, kShiftBits);
  bits.put(slice.truncated, 1);
  bits.put(slice.sets_alphabet, 1);
  if (!slice.sets_alphabet) return;
  bits.put(alphabet.offset, kOffsetBits);
  bits.put(std::max(alphabet.palette_size - 1, 0), kPaletteSizeBits);
  bits.put(alphabet.width - kMinWidth, kWidthBits);
  for (int i = 0; i < alphabet.palette_size; ++i) bits.put(alphabet.palette[i], alphabet.width);
}

void write_chunks(const Slice& slice, const ChunkLayout& layout, Dealer<uint16_t> indices,
                  Dealer<uint32_t> runs, BitWriter& bits) {
  for (bool more = true; more;) {
    const int indices_before = indices.quotients();
    const int runs_before = runs.quotients();
    const bool has_indices = layout.has_indices(indices_before, runs_before);
    const bool has_runs = layout.has_runs(indices_before, runs_before);
    const Slots slots =
        has_indices ? indices.deal_indices(layout.index_slots, slice.truncated) : Slots{};
    if (has_indices && layout.has_quotients) bits.put(slots.first_bits, kIndexSlots);
    if (has_runs) bits.put(runs.deal_runs(layout.run_slots).first_bits, layout.run_slots);
    bits.put(slots.second_bits, slots.second_count);
    indices.write_remainders(indices_before, bits);
    runs.write_remainders(runs_before, bits);
    more = has_indices || has_runs;
  }
}

void write_section(const Section& section, BitWriter& bits) {
  std::span<const uint16_t> indices = section.indices;
  std::span<const uint32_t> runs = section.runs;
  for (const Slice& slice : section.slices) {
    const ChunkLayout layout(slice, section.alphabet);
    write_header(slice, section.alphabet, bits);
    write_chunks(slice, layout, {indices.first(layout.index_count), layout.remainder_bits},
                 {runs.first(layout.run_count), slice.run_shift}, bits);
    indices = indices.subspan(layout.index_count);
    runs = runs.subspan(layout.run_count);
  }
}

constexpr int kPlainWidth = 8;
constexpr int kPlainHeadBytes =
    (2 * (kSliceHeaderBits + kOffsetBits + kPaletteSizeBits + kWidthBits) + kPlainWidth) / 8;

}  // namespace

uint8_t plain_code(int weight) {
  TG_ASSERT(std::abs(weight) <= kMostPlainMagnitude);
  return static_cast<uint8_t>(code_of(weight));
}

Bytes plain_head(int64_t count, int first_weight) {
  TG_ASSERT(count > 1 && count <= kMostPlainWeights);
  BitWriter bits;
  const auto start_slice = [&](int64_t weights) {
    write_header(
        {.count = static_cast<int>(weights), .index_shift = kFixedWidth, .sets_alphabet = true},
        {.width = kPlainWidth}, bits);
  };
  start_slice(1);
  bits.put(plain_code(first_weight), kPlainWidth);
  start_slice(count - 1);
  Bytes head = bits.finish();
  head.resize(kPlainHeadBytes);
  return head;
}

Bytes plain_tail(int64_t count) {
  // The end marker and the padding after it are all ones.
  const int64_t before = kPlainHeadBytes + count - 1;
  Bytes tail(round_up(before + 1, kStreamAlignment) - before, UINT8_MAX);
  return tail;
}

Bytes compress_weights(std::span<const int16_t> weights) {
  TG_ASSERT(weights.size() <= INT32_MAX);
  TG_ASSERT(std::all_of(weights.begin(), weights.end(),
                        [](int weight) { return weight >= -255 && weight <= 255; }));
  BitWriter bits;
  for (const Section& section : plan_sections(weights)) write_section(section, bits);
  bits.put(kEndMarker, kShiftBits);
  return bits.finish();
}

}  // namespace tg::ethos_u
