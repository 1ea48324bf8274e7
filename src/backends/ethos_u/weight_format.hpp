#pragma once

#include <array>
#include <bit>
#include <cstdint>

// A weight stream is a series of slices and then an end marker, packed from the low bit up.
//
// A weight's *code* is twice its magnitude, plus one if it is negative. An Alphabet maps codes to
// *indices*, and a slice holds indices in a Golomb-Rice code: a unary quotient and a remainder of
// `shift` bits. With zero runs, each index is followed by the number of zeros after that weight,
// coded likewise, and a slice that sets an alphabet also has a run before its first index.
//
// A slice's header has these fields:
//
//     run shift: 3   count - 1: 15   index shift: 3   truncated: 1   sets an alphabet: 1
//     and for an alphabet,  offset: 5   palette size - 1 (0: none): 5   width - 2: 3   the palette
//
// Its body is a series of chunks. A chunk holds a fixed number of unary slots for indices, for runs
// or for both, and then the remainders of the quotients that the chunk before it completed. A run's
// slot is one bit: add one, or end. An index's slot has a second bit if its first is set, and adds
// their sum; it ends the quotient unless that is 2. First bits come before the runs' slots, second
// bits after them. Slots left over at the end of a slice are zero.
namespace tg::ethos_u::weight_format {

inline constexpr int kShiftBits = 3;
inline constexpr int kCountBits = 15;
inline constexpr int kOffsetBits = 5;
inline constexpr int kPaletteSizeBits = 5;
inline constexpr int kWidthBits = 3;
inline constexpr int kSliceHeaderBits = 2 * kShiftBits + kCountBits + 2;

inline constexpr int kMaxRunShift = 3;
inline constexpr int kNoRuns = 6;     ///< In place of the run shift.
inline constexpr int kEndMarker = 7;  ///< In place of the run shift; ones fill up its byte.
inline constexpr int kMaxIndexShift = 5;
inline constexpr int kFixedWidth = 7;  ///< In place of the index shift: remainders alone.

inline constexpr int kCodeCount = 512;  ///< Codes and indices are below this.
inline constexpr int kMaxQuotient = 31;
inline constexpr int kMaxTruncatedQuotient = 2;
inline constexpr int kMaxOffset = 31;
inline constexpr int kMaxPaletteSize = 32;
inline constexpr int kMinWidth = 2;
inline constexpr int kIndexSlots = 12;
inline constexpr int kStreamAlignment = 16;

constexpr int code_of(int weight) { return weight < 0 ? 1 - 2 * weight : 2 * weight; }
constexpr int weight_of(int code) { return code % 2 != 0 ? -(code / 2) : code / 2; }

/// The first indices stand for the palette's codes, and the later ones for the codes from `offset`.
struct Alphabet {
  bool zero_runs = false;
  int offset = 0;
  int palette_size = 0;   ///< Never 1.
  int width = kMinWidth;  ///< Bits of a palette entry or, without any, of a fixed-width index.
  std::array<uint16_t, kMaxPaletteSize> palette{};

  int fixed_width() const {
    return palette_size == 0 ? width : static_cast<int>(std::bit_width(palette_size - 1U));
  }
};

struct Slice {
  int count = 0;           ///< Of indices.
  int index_shift = 0;     ///< Or kFixedWidth.
  bool truncated = false;  ///< Every slot ends its quotient.
  int run_shift = kNoRuns;
  bool sets_alphabet = false;
};

/// What the chunks of a slice look like.
struct ChunkLayout {
  ChunkLayout(const Slice& slice, const Alphabet& alphabet)
      : has_quotients(slice.index_shift != kFixedWidth),
        remainder_bits(has_quotients ? slice.index_shift : alphabet.fixed_width()),
        index_slots(remainder_bits > kMaxIndexShift ? 8 : kIndexSlots),
        run_slots(slice.run_shift == kMaxRunShift ? 8 : 12),
        index_count(slice.count),
        run_count(alphabet.zero_runs ? slice.count + (slice.sets_alphabet ? 1 : 0) : 0) {}

  /// Whether the next chunk has slots of that kind, once so many quotients are complete. Whichever
  /// kind is ahead pauses.
  bool has_indices(int indices, int runs) const {
    return indices < index_count && (run_count == 0 || indices - runs < 8);
  }
  bool has_runs(int indices, int runs) const { return runs < run_count && runs <= indices; }

  bool has_quotients;
  int remainder_bits;
  int index_slots, run_slots;
  int index_count, run_count;
};

}  // namespace tg::ethos_u::weight_format
