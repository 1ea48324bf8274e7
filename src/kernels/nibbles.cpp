#include "kernels/nibbles.hpp"

#include <algorithm>
#include <cmath>

namespace tg::kernels {
namespace {

constexpr float kLargest = 15;

bool add_with_scale(std::span<const float> group, float scale, Nibbles& to) {
  const auto [low, high] = std::ranges::minmax(group);
  const float least = std::rint(low / scale);
  if (!(std::rint(high / scale) - least <= kLargest && std::abs(least) <= 2 * kLargest))
    return false;
  for (const float weight : group) {
    if (std::rint(weight / scale) * scale != weight) return false;
  }
  for (const float weight : group)
    to.values.push_back(static_cast<uint8_t>(std::rint(weight / scale) - least));
  to.least.push_back(least);
  to.scales.push_back(scale);
  return true;
}

/// The group's smallest weight is a small multiple of its scale, rounded once.
bool add_group(std::span<const float> group, Nibbles& to) {
  float smallest = INFINITY;
  for (const float weight : group) {
    if (weight != 0) smallest = std::min(smallest, std::abs(weight));
  }
  if (smallest == INFINITY) smallest = 1;
  for (int steps = 1; steps <= kLargest; ++steps) {
    const float near = smallest / static_cast<float>(steps);
    for (const float scale : {near, std::nextafter(near, 0.0F), std::nextafter(near, INFINITY)}) {
      if (add_with_scale(group, scale, to)) return true;
    }
  }
  return false;
}

}  // namespace

std::optional<Nibbles> Nibbles::of(std::span<const float> weights, int64_t depth) {
  for (const int64_t size : {128, 64, 32, 16}) {
    Nibbles nibbles{size};
    bool fits = true;
    for (int64_t at = 0; fits && at < std::ssize(weights);) {
      const int64_t count = std::min(size, depth - at % depth);
      fits = add_group(weights.subspan(at, count), nibbles);
      at += count;
    }
    if (fits) return nibbles;
  }
  return std::nullopt;
}

}  // namespace tg::kernels
