#include "backends/ethos_u/weight_plan.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

namespace tg::ethos_u::weight_format {
namespace {

using Weights = std::span<const int16_t>;

/// Enough about some weights to estimate their size under any alphabet.
struct Census {
  explicit Census(Weights weights) : size(std::ssize(weights)) {
    for (const int16_t weight : weights) ++counts[code_of(weight)];
    if (counts[0] == 0) return;
    int64_t run = 0;
    for (const int16_t weight : weights) {
      run = weight == 0 ? run + 1 : 0;
      // A quotient grows whenever the run reaches a multiple of its divisor.
      for (int shift = 0; shift < kRunShifts; ++shift) {
        run_quotients[shift] += (weight == 0) & ((run & ((1 << shift) - 1)) == 0);
      }
    }
  }

  void add(const Census& other) {
    size += other.size;
    for (int code = 0; code < kCodeCount; ++code) counts[code] += other.counts[code];
    for (int shift = 0; shift < kRunShifts; ++shift) {
      run_quotients[shift] += other.run_quotients[shift];
    }
  }

  int64_t distinct() const { return kCodeCount - std::count(counts.begin(), counts.end(), 0U); }

  int64_t size;
  std::array<uint32_t, kCodeCount> counts{};
  std::array<int64_t, kRunShifts> run_quotients{};
};

struct Candidate {
  Alphabet alphabet;
  int fixed_width = 0;  ///< As choose_slices() takes it.
  int64_t bits = 0;     ///< Estimated, as one slice.
};

/// Outside a palette, zero takes the code of minus zero, as in Vela's streams. With an offset of 1,
/// that leaves no index unused.
int direct_code(int code) { return std::max(code, 1); }

int alphabet_bits(const Alphabet& alphabet) {
  return kOffsetBits + kPaletteSizeBits + kWidthBits + alphabet.palette_size * alphabet.width;
}

/// A code that occurs and its count, in one number by which frequent, then small codes sort first.
class Tally {
 public:
  Tally() = default;
  Tally(int code, int64_t count) : key_(code - count * kCodeCount) {}

  int code() const { return static_cast<int>(key_ & (kCodeCount - 1)); }
  int64_t count() const { return (code() - key_) / kCodeCount; }
  bool operator<(const Tally& other) const { return key_ < other.key_; }

 private:
  int64_t key_;
};

/// The alphabet whose palette is the first `listed` of `tallies`, with the bits of its indices. If
/// an index would not fit the format, the bits are too many for it ever to be tried.
Candidate make_candidate(std::span<const Tally> tallies, int listed) {
  Candidate candidate;
  Alphabet& alphabet = candidate.alphabet;
  alphabet.palette_size = listed == 1 ? 2 : listed;
  const std::span<const Tally> direct = tallies.subspan(listed);
  int widest_listed = 0;
  for (int i = 0; i < listed; ++i) {
    alphabet.palette[i] = static_cast<uint16_t>(tallies[i].code());
    widest_listed = std::max(widest_listed, tallies[i].code());
  }
  int widest_direct = 0;
  alphabet.offset = direct.empty() ? 0 : kMaxOffset;
  for (const Tally& tally : direct) {
    alphabet.offset = std::min(alphabet.offset, direct_code(tally.code()));
    widest_direct = std::max(widest_direct, direct_code(tally.code()));
  }
  const unsigned widest = listed > 0 ? widest_listed : widest_direct;
  alphabet.width = std::max<int>(kMinWidth, std::bit_width(widest));
  if (listed == 0 || direct.empty()) candidate.fixed_width = alphabet.fixed_width();

  const int code_to_index = alphabet.palette_size - alphabet.offset;
  const int last_index = direct.empty() ? listed - 1 : widest_direct + code_to_index;
  candidate.bits = INT64_MAX / 2;
  if (last_index >= kCodeCount) return candidate;

  int64_t count = 0;
  std::array<int64_t, kShifts> quotients{};
  std::array<int64_t, kShifts> nonzero_quotients{};
  for (int i = 0; i < std::ssize(tallies); ++i) {
    const int index = i < listed ? i : direct_code(tallies[i].code()) + code_to_index;
    const int64_t times = tallies[i].count();
    count += times;
#pragma GCC unroll 6
    for (int shift = 0; shift < kShifts; ++shift) {
      quotients[shift] += times * (index >> shift);
      nonzero_quotients[shift] += index >> shift != 0 ? times : 0;
    }
  }
  if (candidate.fixed_width > 0) candidate.bits = count * candidate.fixed_width;
  // A quotient that is too large is left out of account: a short slice can take it.
  for (int shift = 0; shift < kShifts; ++shift) {
    const bool truncated = last_index >> shift <= kMaxTruncatedQuotient;
    const int64_t unary = (truncated ? nonzero_quotients : quotients)[shift];
    candidate.bits = std::min(candidate.bits, count * (1 + shift) + unary);
  }
  return candidate;
}

int64_t run_bits(const Census& census) {
  const int64_t runs = census.size - census.counts[0] + 1;
  int64_t bits = INT64_MAX;
  for (int shift = 0; shift < kRunShifts; ++shift) {
    bits = std::min(bits, runs * (1 + shift) + census.run_quotients[shift]);
  }
  return bits;
}

/// Alphabets for the weights of `census`, the most promising first: with and without zero runs, and
/// with no palette or each of `palette_sizes`, which ascend.
std::vector<Candidate> list_candidates(const Census& census, std::span<const int> palette_sizes) {
  std::array<Tally, kCodeCount> storage;
  auto end = storage.begin();
  for (int code = 0; code < kCodeCount; ++code) {
    *end = {code, census.counts[code]};
    end += census.counts[code] != 0;
  }
  // One more than a palette holds, as zero runs take the zero out.
  const auto sorted_end =
      storage.begin() + std::min<int>(end - storage.begin(), kMaxPaletteSize + 1);
  std::nth_element(storage.begin(), sorted_end, end);
  std::sort(storage.begin(), sorted_end);

  std::vector<Candidate> candidates;
  const auto add_all = [&](bool zero_runs) {
    const std::span<const Tally> tallies(storage.begin(), end);
    const auto add = [&](int listed) {
      Candidate& added = candidates.emplace_back(make_candidate(tallies, listed));
      added.alphabet.zero_runs = zero_runs;
      added.bits += alphabet_bits(added.alphabet) + slice_overhead(zero_runs) +
                    (zero_runs ? run_bits(census) : 0);
    };
    add(0);
    if (census.counts[0] == census.size) return;
    for (const int size : palette_sizes) {
      add(std::min<int>(size, tallies.size()));
      if (size >= std::ssize(tallies)) break;
    }
  };
  add_all(false);
  // Runs cost a bit for each other weight, which few zeros cannot repay.
  if (census.counts[0] > census.size / 16) {
    // Among nothing but zeros the first stays an index, as a slice cannot be empty.
    if (census.counts[0] == census.size) {
      storage[0] = {0, 1};
    } else {
      end = std::remove_if(storage.begin(), end, [](Tally tally) { return tally.code() == 0; });
    }
    add_all(true);
  }
  // Ties are settled here, so that every standard library gives the same stream.
  std::sort(candidates.begin(), candidates.end(), [](const Candidate& a, const Candidate& b) {
    return std::tie(a.bits, a.alphabet.zero_runs, a.alphabet.palette_size) <
           std::tie(b.bits, b.alphabet.zero_runs, b.alphabet.palette_size);
  });
  return candidates;
}

Section make_section(Weights weights, const Candidate& candidate, bool only_zeros) {
  const Alphabet& alphabet = candidate.alphabet;
  std::array<uint16_t, kCodeCount> index_of;
  for (int code = 0; code < kCodeCount; ++code) {
    index_of[code] =
        static_cast<uint16_t>(direct_code(code) + alphabet.palette_size - alphabet.offset);
  }
  for (int i = alphabet.palette_size - 1; i >= 0; --i) {
    index_of[alphabet.palette[i]] = static_cast<uint16_t>(i);
  }

  Section section = {.alphabet = alphabet, .indices = std::vector<uint16_t>(weights.size())};
  if (!alphabet.zero_runs) {
    for (size_t i = 0; i < weights.size(); ++i) section.indices[i] = index_of[code_of(weights[i])];
  } else if (only_zeros) {
    section.alphabet.offset = 0;
    section.indices = {static_cast<uint16_t>(direct_code(0))};
    section.runs = {0, static_cast<uint32_t>(weights.size() - 1)};
  } else {
    section.runs.resize(weights.size() + 1);
    size_t count = 0;
    for (const int16_t weight : weights) {
      section.indices[count] = index_of[code_of(weight)];
      section.runs[count] += weight == 0;
      count += weight != 0;
    }
    section.indices.resize(count);
    section.runs.resize(count + 1);
  }
  section.bits = alphabet_bits(alphabet) + choose_slices(section, candidate.fixed_width);
  return section;
}

/// Codes `weights` under the best single alphabet. Estimates do not see what slices gain, so the
/// alphabets that come close are tried in full.
Section plan_section(Weights weights) {
  constexpr int kPaletteSizes[] = {2, 4, 8, 16, kMaxPaletteSize};
  constexpr int kMostTries = 3;
  const Census census(weights);
  const std::vector<Candidate> candidates = list_candidates(census, kPaletteSizes);
  const bool only_zeros = census.counts[0] == census.size;
  Section best = make_section(weights, candidates[0], only_zeros);
  for (int i = 1; i < std::min<int>(kMostTries, candidates.size()); ++i) {
    if (candidates[i].bits > candidates[0].bits + candidates[0].bits / 8) break;
    Section section = make_section(weights, candidates[i], only_zeros);
    if (section.bits < best.bits) best = std::move(section);
  }
  return best;
}

int64_t estimate_bits(const Census& census) {
  constexpr int kPaletteSizes[] = {kMaxPaletteSize};
  return list_candidates(census, kPaletteSizes).front().bits;
}

/// Whether one half of `weights` makes do with a palette that is clearly too small for them all.
bool changes_palette(Weights weights, const Census& census) {
  constexpr size_t kLeastSize = 64;
  if (weights.size() < kLeastSize || census.distinct() > 2 * kMaxPaletteSize) return false;
  const size_t half = weights.size() / 2;
  const int64_t fewest =
      std::min(Census(weights.first(half)).distinct(), Census(weights.subspan(half)).distinct());
  // With few repeats, a half has fewer values by chance.
  return 4 * fewest <= 3 * census.distinct() && 8 * fewest <= census.size - census.counts[0];
}

/// Weights divided into parts that are each worth an alphabet, as far as estimates tell.
struct Division {
  Census census;
  int64_t bits;
  std::vector<Weights> parts;
};

/// Halves `weights` down to about `leaf_size`, and on the way back joins what is shorter as one.
Division divide(Weights weights, size_t leaf_size) {
  if (weights.size() <= leaf_size) {
    const Census census(weights);
    if (!changes_palette(weights, census)) return {census, estimate_bits(census), {weights}};
  }
  Division division = divide(weights.first(weights.size() / 2), leaf_size);
  const Division second = divide(weights.subspan(weights.size() / 2), leaf_size);
  division.census.add(second.census);
  division.bits += second.bits;
  const int64_t joined_bits = estimate_bits(division.census);
  if (joined_bits <= division.bits) return {division.census, joined_bits, {weights}};
  division.parts.insert(division.parts.end(), second.parts.begin(), second.parts.end());
  return division;
}

struct Part {
  explicit Part(Weights all)
      : weights(all), census(all), bits(all.empty() ? 0 : estimate_bits(census)) {}

  /// Takes the first `count` weights of the part that follows, if the two become shorter.
  bool take_from(Part& next, size_t count) {
    Census grown = census;
    grown.add(Census(next.weights.first(count)));
    const int64_t grown_bits = estimate_bits(grown);
    const Part rest(next.weights.subspan(count));
    if (grown_bits + rest.bits > bits + next.bits) return false;
    weights = {weights.data(), weights.size() + count};
    census = grown;
    bits = grown_bits;
    next = rest;
    return true;
  }

  Weights weights;
  Census census;
  int64_t bits;
};

/// Halving cuts at arbitrary places. This joins neighbours, or moves the cut between them on to the
/// first value that is new.
std::vector<Weights> mend_cuts(std::span<const Weights> parts) {
  std::vector<Weights> mended;
  Part part(parts.front());
  for (const Weights weights : parts.subspan(1)) {
    Part next(weights);
    if (part.take_from(next, weights.size())) continue;
    const auto is_new = [&](int weight) { return part.census.counts[code_of(weight)] == 0; };
    const size_t known = std::find_if(weights.begin(), weights.end(), is_new) - weights.begin();
    if (known > 0 && known < weights.size()) part.take_from(next, known);
    mended.push_back(std::exchange(part, next).weights);
  }
  mended.push_back(part.weights);
  return mended;
}

}  // namespace

std::vector<Section> plan_sections(std::span<const int16_t> weights) {
  if (weights.empty()) return {};
  std::vector<Section> whole;
  const int64_t whole_bits = whole.emplace_back(plan_section(weights)).bits;
  const Division division = divide(weights, std::clamp<size_t>(weights.size() / 8, 128, 1024));
  if (division.parts.size() == 1 || division.bits > whole_bits + whole_bits / 32) return whole;

  std::vector<Section> sections;
  int64_t bits = 0;
  for (const Weights part : mend_cuts(division.parts)) {
    bits += sections.emplace_back(plan_section(part)).bits;
  }
  return bits < whole_bits ? std::move(sections) : std::move(whole);
}

}  // namespace tg::ethos_u::weight_format
