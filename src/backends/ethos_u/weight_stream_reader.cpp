#include <algorithm>
#include <cstring>

#include "backends/ethos_u/weight_format.hpp"
#include "backends/ethos_u/weight_stream.hpp"
#include "base/error.hpp"

namespace tg::ethos_u {
namespace {

using namespace weight_format;

class BitReader {
 public:
  explicit BitReader(ByteSpan bytes) : bytes_(bytes) {}

  /// The next `count` <= 56 bits.
  uint64_t take(int count) {
    const size_t byte = position_ / 8;
    const uint64_t word = byte + 8 <= bytes_.size() ? load<uint64_t>(&bytes_[byte]) : tail(count);
    const uint64_t bits = (word >> position_ % 8) & ((uint64_t{1} << count) - 1);
    position_ += count;
    return bits;
  }

  int field(int count) { return static_cast<int>(take(count)); }
  void skip_to_byte() { position_ = (position_ + 7) / 8 * 8; }
  bool at_end() const { return position_ == bytes_.size() * 8; }
  size_t byte() const { return position_ / 8; }

 private:
  [[gnu::noinline]] uint64_t tail(int count) const {
    if (position_ + count > bytes_.size() * 8) {
      fault("the weight stream is cut short: its {} bytes end before an end marker", bytes_.size());
    }
    uint64_t word = 0;
    std::memcpy(&word, bytes_.data() + byte(), bytes_.size() - byte());
    return word;
  }

  ByteSpan bytes_;
  size_t position_ = 0;
};

/// The indices or the runs of one slice. Each is a quotient until its remainder has been read.
struct Numbers {
  void reset(int count) {
    // The last chunk's spare slots end up past the count.
    values.resize(std::max<size_t>(values.size(), count + kIndexSlots));
    quotients = whole = 0;
    carry = 0;
  }

  std::vector<uint64_t> values;
  int quotients = 0;
  int whole = 0;
  uint64_t carry = 0;  ///< The value of the quotient that is not yet complete.
};

class StreamReader {
 public:
  StreamReader(ByteSpan stream, size_t limit) : bits_(stream), limit_(limit) {}

  std::vector<int16_t> read() {
    while (true) {
      slice_start_ = bits_.byte();
      const int run_shift = bits_.field(kShiftBits);
      if (run_shift == kEndMarker) {
        // Padding reads as further end markers, and another stream may follow it.
        bits_.skip_to_byte();
        if (bits_.at_end()) return std::move(weights_);
        has_alphabet_ = false;
        continue;
      }
      const Slice slice = read_header(run_shift);
      read_chunks(slice);
      append_weights(slice);
    }
  }

 private:
  [[noreturn]] void malformed(std::string_view cause) const {
    fault("the weight stream's slice at byte {} {}", slice_start_, cause);
  }

  Slice read_header(int run_shift) {
    const bool zero_runs = run_shift != kNoRuns;
    if (zero_runs && run_shift > kMaxRunShift) malformed("has a reserved zero-run divisor");
    const Slice slice = {.count = bits_.field(kCountBits) + 1,
                         .index_shift = bits_.field(kShiftBits),
                         .truncated = bits_.field(1) != 0,
                         .run_shift = run_shift,
                         .sets_alphabet = bits_.field(1) != 0};
    if (slice.index_shift > kMaxIndexShift && slice.index_shift != kFixedWidth) {
      malformed("has a reserved weight divisor");
    }
    if (slice.sets_alphabet) read_alphabet(zero_runs);
    if (!has_alphabet_) malformed("comes first but sets no palette");
    if (zero_runs != alphabet_.zero_runs) malformed("switches zero runs without a new palette");
    return slice;
  }

  void read_alphabet(bool zero_runs) {
    alphabet_.zero_runs = zero_runs;
    alphabet_.offset = bits_.field(kOffsetBits);
    const int size = bits_.field(kPaletteSizeBits);
    alphabet_.palette_size = size == 0 ? 0 : size + 1;
    alphabet_.width = bits_.field(kWidthBits) + kMinWidth;
    for (int i = 0; i < alphabet_.palette_size; ++i) {
      alphabet_.palette[i] = static_cast<uint16_t>(bits_.take(alphabet_.width));
    }
    has_alphabet_ = true;
  }

  void read_chunks(const Slice& slice) {
    const ChunkLayout layout(slice, alphabet_);
    indices_.reset(layout.index_count);
    runs_.reset(layout.run_count);
    for (bool more = true; more;) {
      const int indices = std::min(indices_.quotients, layout.index_count);
      const int runs = std::min(runs_.quotients, layout.run_count);
      const bool has_indices = layout.has_indices(indices, runs);
      const bool has_runs = layout.has_runs(indices, runs);
      const uint64_t first_bits = has_indices && layout.has_quotients ? bits_.take(kIndexSlots) : 0;
      if (has_runs) read_run_slots(layout.run_slots);
      if (has_indices) read_index_slots(first_bits, layout.index_slots, slice.truncated);
      read_remainders(indices_, indices, layout.remainder_bits);
      read_remainders(runs_, runs, slice.run_shift);
      more = has_indices || has_runs;
    }
  }

  // Slots are as good as random, so these two loops do not branch on them.
  void read_run_slots(int slots) {
    uint64_t bits = bits_.take(slots);
    uint64_t quotient = runs_.carry;
    int count = runs_.quotients;
    for (int slot = 0; slot < slots; ++slot, bits >>= 1) {
      const uint64_t goes_on = bits & 1;
      runs_.values[count] = quotient;
      count += static_cast<int>(goes_on ^ 1);
      quotient = (quotient + 1) & -goes_on;
    }
    runs_.carry = quotient;
    runs_.quotients = count;
  }

  void read_index_slots(uint64_t first_bits, int slots, bool truncated) {
    uint64_t second_bits = bits_.take(std::popcount(first_bits));
    uint64_t quotient = indices_.carry;
    int count = indices_.quotients;
    for (int slot = 0; slot < slots; ++slot, first_bits >>= 1) {
      const uint64_t first = first_bits & 1;
      const uint64_t second = second_bits & first;
      second_bits >>= first;
      quotient += first + second;
      const uint64_t goes_on = second & uint64_t{!truncated};
      indices_.values[count] = quotient;
      count += static_cast<int>(goes_on ^ 1);
      quotient &= -goes_on;
    }
    indices_.carry = quotient;
    indices_.quotients = count;
  }

  void read_remainders(Numbers& numbers, int end, int width) {
    for (int i = numbers.whole; i < end; ++i) {
      numbers.values[i] = numbers.values[i] << width | bits_.take(width);
    }
    numbers.whole = end;
  }

  void append_weights(const Slice& slice) {
    const ChunkLayout layout(slice, alphabet_);
    size_t count = slice.count;
    for (int i = 0; i < layout.run_count; ++i) count += runs_.values[i];
    size_t at = weights_.size();
    if (count > limit_ - at) fault("the weight stream holds more than {} weights", limit_);
    weights_.resize(at + count);

    const uint64_t* run = runs_.values.data();
    if (layout.run_count > slice.count) at += *run++;
    const uint64_t palette_size = alphabet_.palette_size;
    for (int i = 0; i < slice.count; ++i) {
      const uint64_t index = indices_.values[i];
      if (index >> layout.remainder_bits > kMaxQuotient) malformed("has a quotient over 31");
      const uint64_t code =
          index < palette_size ? alphabet_.palette[index] : index - palette_size + alphabet_.offset;
      if ((index | code) >= kCodeCount) malformed("has a weight of more than 9 bits");
      weights_[at++] = static_cast<int16_t>(weight_of(static_cast<int>(code)));
      if (alphabet_.zero_runs) at += *run++;
    }
  }

  BitReader bits_;
  size_t limit_;
  size_t slice_start_ = 0;
  bool has_alphabet_ = false;
  Alphabet alphabet_;
  Numbers indices_, runs_;
  std::vector<int16_t> weights_;
};

}  // namespace

std::vector<int16_t> decompress_weights(ByteSpan stream, size_t limit) {
  return StreamReader(stream, limit).read();
}

}  // namespace tg::ethos_u
