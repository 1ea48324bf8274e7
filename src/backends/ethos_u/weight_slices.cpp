#include <algorithm>

#include "backends/ethos_u/weight_plan.hpp"
#include "base/math.hpp"

namespace tg::ethos_u::weight_format {
namespace {

constexpr int kLanes = std::tuple_size_v<CodingBits>;
constexpr int kMaxSliceCount = (1 << kCountBits) - 1;

std::array<CodingBits, kCodeCount> tabulate_index_bits() {
  std::array<CodingBits, kCodeCount> table;
  for (int index = 0; index < kCodeCount; ++index) {
    table[index].fill(kCannotCode);
    for (int shift = 0; shift < kShifts; ++shift) {
      const int quotient = index >> shift;
      if (quotient <= kMaxQuotient)
        table[index][shift] = static_cast<int16_t>(quotient + 1 + shift);
      if (quotient <= kMaxTruncatedQuotient) {
        table[index][kShifts + shift] = static_cast<int16_t>(std::min(quotient + 1, 2) + shift);
      }
    }
  }
  return table;
}

/// A shortest path through blocks of indices. Its states are the pairs of a run shift and a coding;
/// staying in one is free, and changing starts a slice.
class SliceSearch {
 public:
  SliceSearch(const Section& section, int fixed_width)
      : section_(section),
        fixed_width_(fixed_width),
        count_(std::ssize(section.indices)),
        // In a short stream every bit counts, and there is time to look closely.
        block_size_(std::clamp<int64_t>(count_ / 256, 2, 8)),
        run_shifts_(section.alphabet.zero_runs ? kRunShifts : 1),
        overhead_(static_cast<int16_t>(slice_overhead(section.alphabet.zero_runs))),
        bits_(overhead_) {
    steps_.reserve(ceil_div(count_, block_size_));
    for (int64_t first = 0; first < count_; first += block_size_) {
      add_block(first, std::min(first + block_size_, count_));
    }
  }

  int64_t bits() const { return bits_; }

  std::vector<Slice> slices() const {
    std::vector<Slice> slices;
    for (int64_t end = count_; end > 0;) {
      const Step& last = steps_[(end - 1) / block_size_];
      const int64_t first = last.first_block * block_size_;
      for (; end > first; end -= slices.back().count) {
        slices.push_back(
            {.count = static_cast<int>(std::min<int64_t>(end - first, kMaxSliceCount)),
             .index_shift = last.coding == kFixedCoding ? kFixedWidth : last.coding % kShifts,
             .truncated = last.coding / kShifts == 1,
             .run_shift = section_.alphabet.zero_runs ? last.run_shift : kNoRuns});
      }
    }
    std::reverse(slices.begin(), slices.end());
    slices.front().sets_alphabet = true;
    return slices;
  }

 private:
  /// The last slice of the best path up to the end of a block.
  struct Step {
    int32_t first_block;
    uint8_t run_shift, coding;
  };

  CodingBits bits_of_indices(int64_t first, int64_t end) const {
    CodingBits bits{};
    for (int64_t i = first; i < end; ++i) {
      const CodingBits& more = table_[section_.indices[i]];
      for (int lane = 0; lane < kLanes; ++lane) bits[lane] += more[lane];
    }
    if (fixed_width_ > 0) bits[kFixedCoding] = static_cast<int16_t>(fixed_width_ * (end - first));
    return bits;
  }

  /// Adds what the runs cost at best to the total, and returns what each shift costs on top.
  std::array<int16_t, kRunShifts> charge_runs(int64_t first, int64_t end) {
    std::array<int16_t, kRunShifts> extra{};
    if (!section_.alphabet.zero_runs) return extra;
    std::array<int64_t, kRunShifts> bits{};
    for (int64_t i = first == 0 ? 0 : first + 1; i <= end; ++i) {
      for (int shift = 0; shift < kRunShifts; ++shift) {
        bits[shift] += (section_.runs[i] >> shift) + 1 + shift;
      }
    }
    const int64_t least = *std::min_element(bits.begin(), bits.end());
    bits_ += least;
    for (int shift = 0; shift < kRunShifts; ++shift) {
      extra[shift] = static_cast<int16_t>(std::min<int64_t>(bits[shift] - least, kCannotCode));
    }
    return extra;
  }

  void add_block(int64_t first, int64_t end) {
    const auto block = static_cast<int32_t>(steps_.size());
    const CodingBits indices = bits_of_indices(first, end);
    const std::array<int16_t, kRunShifts> runs = charge_runs(first, end);
    const int16_t best_before = best_;
    const int16_t overhead = overhead_;
    int16_t best = INT16_MAX;
    int best_shift = 0;
    for (int shift = 0; shift < run_shifts_; ++shift) {
      int16_t least = INT16_MAX;
      for (int lane = 0; lane < kLanes; ++lane) {
        const auto behind = static_cast<int16_t>(costs_[shift][lane] - best_before);
        first_blocks_[shift][lane] = behind > overhead ? block : first_blocks_[shift][lane];
        const auto cost =
            static_cast<int16_t>(std::min(behind, overhead) + indices[lane] + runs[shift]);
        costs_[shift][lane] = cost;
        least = std::min(least, cost);
      }
      if (least < best) best_shift = shift;
      best = std::min(best, least);
    }
    const CodingBits& costs = costs_[best_shift];
    const auto coding = std::find(costs.begin(), costs.end(), best) - costs.begin();
    steps_.push_back({first_blocks_[best_shift][coding], static_cast<uint8_t>(best_shift),
                      static_cast<uint8_t>(coding)});
    best_ = best;
    bits_ += best;
  }

  const std::array<CodingBits, kCodeCount>& table_ = index_bits();
  const Section& section_;
  int fixed_width_;
  int64_t count_;
  int64_t block_size_;
  int run_shifts_;
  int16_t overhead_;
  int64_t bits_;

  // For each state, the best path that ends in it: its bits, counted from those of the best path
  // one block earlier so that they stay small, and where its last slice starts.
  std::array<CodingBits, kRunShifts> costs_{};
  std::array<std::array<int32_t, kLanes>, kRunShifts> first_blocks_{};
  int16_t best_ = 0;
  std::vector<Step> steps_;
};

}  // namespace

const std::array<CodingBits, kCodeCount>& index_bits() {
  static const std::array<CodingBits, kCodeCount> table = tabulate_index_bits();
  return table;
}

int64_t choose_slices(Section& section, int fixed_width) {
  const SliceSearch search(section, fixed_width);
  section.slices = search.slices();
  return search.bits();
}

}  // namespace tg::ethos_u::weight_format
