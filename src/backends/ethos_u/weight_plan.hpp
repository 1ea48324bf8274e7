#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "backends/ethos_u/weight_format.hpp"

// The compressor's choices: where alphabets change, and how each slice is coded. It keeps to the
// values that Vela's encoders give each field, as those are known to work on silicon.
namespace tg::ethos_u::weight_format {

/// Weights that share an alphabet, ready to be written.
struct Section {
  Alphabet alphabet;
  std::vector<uint16_t> indices;
  std::vector<uint32_t> runs;  ///< With zero runs: before the first index, and after each.
  std::vector<Slice> slices;
  int64_t bits = 0;  ///< Estimated, as the spare slots of each slice are not counted exactly.
};

/// Searches for a short encoding of `weights`.
std::vector<Section> plan_sections(std::span<const int16_t> weights);

/// The codings of a slice's indices are numbered: each shift, each shift truncated, fixed width.
inline constexpr int kShifts = kMaxIndexShift + 1;
inline constexpr int kFixedCoding = 2 * kShifts;
inline constexpr int kRunShifts = kMaxRunShift + 1;

/// Bits under each coding. The spare lanes make loops over it whole vectors.
using CodingBits = std::array<int16_t, 16>;

/// The bits of what a coding cannot hold: more than any detour around it costs.
inline constexpr int16_t kCannotCode = 1000;

/// For each index, its bits under the Golomb-Rice codings; kCannotCode in the other lanes.
const std::array<CodingBits, kCodeCount>& index_bits();

/// What a slice costs beyond its indices and runs: its header, and on average half a chunk's slots.
constexpr int slice_overhead(bool zero_runs) { return kSliceHeaderBits + (zero_runs ? 10 : 5); }

/// Divides a section's indices into the slices that take the fewest bits, and returns those bits.
/// `fixed_width` is 0 if some index is too large for the fixed-width coding.
int64_t choose_slices(Section& section, int fixed_width);

}  // namespace tg::ethos_u::weight_format
