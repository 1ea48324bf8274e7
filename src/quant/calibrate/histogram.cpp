#include "quant/calibrate/histogram.hpp"

#include <cmath>
#include <numeric>

#include "quant/scheme.hpp"

namespace tg::quant {
namespace {

constexpr int kLevels = 256;
/// What the percentile leaves out on each side.
constexpr double kTail = 1e-4;

}  // namespace

void Histogram::add(std::span<const float> numbers) {
  const float per_unit = kBins / range_.width();
  if (!std::isnormal(per_unit)) return;
  counts_.resize(kBins);
  for (const float number : numbers) {
    // NaN goes to the first bin, and does not count.
    const float place =
        std::min<float>(kBins - 1, std::max(0.0F, (number - range_.min) * per_unit));
    counts_[static_cast<int>(place)] += std::abs(number) > 0;
  }
}

void Histogram::add(const Histogram& other) {
  counts_.resize(std::max(counts_.size(), other.counts_.size()));
  for (size_t i = 0; i < other.counts_.size(); ++i) counts_[i] += other.counts_[i];
}

int64_t Histogram::count() const {
  return std::accumulate(counts_.begin(), counts_.end(), int64_t{0});
}

Range Histogram::range_of(Span span) const {
  const float width = range_.width() / kBins;
  return Range{range_.min + width * static_cast<float>(span.first),
               range_.max - width * static_cast<float>(kBins - span.end)}
      .with_zero();
}

Range Histogram::filled() const {
  Span span{0, static_cast<int>(counts_.size())};
  while (span.first < span.end && counts_[span.first] == 0) ++span.first;
  while (span.first < span.end && counts_[span.end - 1] == 0) --span.end;
  return span.first < span.end ? range_of(span) : Range{};
}

Histogram::Span Histogram::percentile() const {
  const double tail = kTail * static_cast<double>(count());
  Span span;
  for (int64_t cut = 0; span.end > 1 && static_cast<double>(cut += counts_[span.end - 1]) < tail;)
    --span.end;
  for (int64_t cut = 0;
       span.first + 1 < span.end && static_cast<double>(cut += counts_[span.first]) < tail;)
    ++span.first;
  return span;
}

double Histogram::squared_error(Span span, Scales scales) const {
  const Encoding encoding = activation_encoding(range_of(span), DType::I8, scales);
  const Range held = Range::held_by(encoding.type({}));
  const double rounding = double{encoding.quant.scale()} * encoding.quant.scale() / 12;
  double error = 0;
  for (int bin = 0; bin < kBins; ++bin) {
    const float middle = range_.min + range_.width() * (static_cast<float>(bin) + 0.5F) / kBins;
    const double cut = middle - held.clamp(middle);
    error += static_cast<double>(counts_[bin]) * (rounding + cut * cut);
  }
  return error;
}

/// The KL divergence of the clipped counts from those that are left when each level spreads its own
/// evenly over the bins that have any.
double Histogram::divergence(Span span) const {
  const int bins = span.end - span.first;
  if (bins < kLevels) return INFINITY;
  std::vector<double> clipped(counts_.begin() + span.first, counts_.begin() + span.end);
  const double inside = std::accumulate(clipped.begin(), clipped.end(), 0.0);
  clipped.front() += std::accumulate(counts_.begin(), counts_.begin() + span.first, 0.0);
  clipped.back() += std::accumulate(counts_.begin() + span.end, counts_.end(), 0.0);
  const double all = std::accumulate(clipped.begin(), clipped.end(), 0.0);
  if (inside == 0) return INFINITY;
  double sum = 0;
  for (int level = 0; level < kLevels; ++level) {
    const int first = level * bins / kLevels;
    const int end = (level + 1) * bins / kLevels;
    const auto own = counts_.begin() + span.first;
    const auto used =
        std::count_if(&clipped[first], clipped.data() + end, [](double n) { return n > 0; });
    const double each =
        std::max(std::accumulate(own + first, own + end, 0.0), 0.5) / static_cast<double>(used);
    for (int bin = first; bin < end; ++bin) {
      if (clipped[bin] > 0) sum += clipped[bin] * std::log(clipped[bin] / all / (each / inside));
    }
  }
  return sum;
}

/// Moves each end in turn towards zero, by a few per cent at a time.
template <class Cost>
Histogram::Span Histogram::minimise(const Cost& cost) const {
  constexpr int kTries = 64;
  constexpr double kShrink = 0.94;
  const double zero = -range_.min / range_.width() * kBins;
  Span best;
  double least = cost(best);
  const auto consider = [&](Span span) {
    const double found = span.end > span.first ? cost(span) : INFINITY;
    if (found < least) best = span, least = found;
  };
  const auto first_at = [&](int i) { return static_cast<int>(zero - zero * std::pow(kShrink, i)); };
  const auto end_at = [&](int i) {
    return std::min(static_cast<int>(std::ceil(zero + (kBins - zero) * std::pow(kShrink, i))),
                    kBins);
  };
  // With a symmetric scale, one end alone may change nothing.
  for (int i = 1; i < kTries; ++i) consider({first_at(i), end_at(i)});
  for (int i = 0; i < kTries && range_.max > 0; ++i) consider({best.first, end_at(i)});
  for (int i = 0; i < kTries && range_.min < 0; ++i) consider({first_at(i), best.end});
  return best;
}

Range Histogram::choose(RangeMethod method, Scales scales) const {
  if (counts_.empty() || method == RangeMethod::MinMax) return range_;
  if (method == RangeMethod::Percentile) return range_of(percentile());
  if (method == RangeMethod::Kl)
    return range_of(minimise([&](Span span) { return divergence(span); }));
  return range_of(minimise([&](Span span) { return squared_error(span, scales); }));
}

}  // namespace tg::quant
