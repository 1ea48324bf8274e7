#pragma once

#include "quant/calibrate/range.hpp"
#include "quant/recipe.hpp"

namespace tg::quant {

/// Counts numbers in bins of equal width. Zeros are left out, since every encoding holds them.
class Histogram {
 public:
  static constexpr int kBins = 2048;

  /// Numbers beyond `range`, which holds 0, count as its ends.
  explicit Histogram(Range range) : range_(range) {}

  void add(std::span<const float> numbers);
  void add(const Histogram& other);

  /// From the first bin that has a number to the last.
  Range filled() const;
  /// Counts the numbers that are not zero.
  int64_t count() const;

  /// The range for 8 bits by one method, other than Measured.
  Range choose(RangeMethod method, Scales scales) const;

 private:
  /// The bins from `first` to before `end`.
  struct Span {
    int first = 0;
    int end = kBins;
  };

  Range range_of(Span span) const;
  Span percentile() const;
  double squared_error(Span span, Scales scales) const;
  double divergence(Span span) const;
  template <class Cost>
  Span minimise(const Cost& cost) const;

  Range range_;
  std::vector<int64_t> counts_;  ///< Empty until something is added.
};

}  // namespace tg::quant
