#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

// Each of these needs at least one value.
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

/// Gives the value that this share of `values` does not exceed, between neighbours where need be.
inline double quantile(std::vector<double> values, double share) {
  std::sort(values.begin(), values.end());
  const double place = share * static_cast<double>(values.size() - 1);
  const auto low = static_cast<size_t>(place);
  return std::lerp(values[low], values[std::min(low + 1, values.size() - 1)],
                   place - static_cast<double>(low));
}

}  // namespace tg::profile
