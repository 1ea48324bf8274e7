#include "quant/compress/coarsening.hpp"

#include <algorithm>
#include <cmath>

namespace tg::quant {

void Coarsening::clear_zeros(std::span<int8_t> stored) const {
  if (is_pruned.empty() && is_dropped.empty()) return;
  for (int64_t weight = 0; weight < std::ssize(stored); ++weight) {
    if (is_zero(weight)) stored[weight] = 0;
  }
}

void Coarsening::widen(std::vector<double>& least) const {
  least.resize(std::max(least.size(), steps.size()));
  for (size_t channel = 0; channel < steps.size(); ++channel)
    least[channel] = std::max(least[channel], steps[channel]);
}

float Coarsening::shrunk(float weight, int64_t channel, float scale, float innovation) const {
  if (worths.empty()) return weight;
  // An error of one step costs as much as this many bits.
  const double stiffness = worths[channel] * innovation * scale * scale;
  const double size = std::abs(weight) / scale - bits_per_step / (2 * stiffness);
  if (!(size > 0.5 + bits_per_sign / (2 * stiffness))) return 0;
  return std::copysign(static_cast<float>(size) * scale, weight);
}

}  // namespace tg::quant
