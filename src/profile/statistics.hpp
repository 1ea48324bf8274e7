#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tensorglass/results.hpp"

// Each of these functions needs at least one value.
namespace tg::profile {

inline double mean(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

/// Gives the standard deviation over the mean.
inline double jitter(const std::vector<double>& times) {
  const double centre = mean(times);
  double squares = 0;
  for (const double time : times) squares += (time - centre) * (time - centre);
  return centre > 0 ? std::sqrt(squares / static_cast<double>(times.size())) / centre : 0;
}

/// Gives the quantile at `share`, with linear interpolation between neighbours.
inline double quantile(std::vector<double> values, double share) {
  std::sort(values.begin(), values.end());
  const double place = share * static_cast<double>(values.size() - 1);
  const auto low = static_cast<size_t>(place);
  return std::lerp(values[low], values[std::min(low + 1, values.size() - 1)],
                   place - static_cast<double>(low));
}

inline tensorglass::Latency latency_of(const std::vector<double>& times) {
  return {quantile(times, 0),    quantile(times, 0.5), mean(times),
          quantile(times, 0.99), quantile(times, 1),   jitter(times)};
}

}  // namespace tg::profile
