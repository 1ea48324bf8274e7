#pragma once

#include <algorithm>
#include <limits>

#include "graph/tensor.hpp"

namespace tg::quant {

/// Numbers of this size stand in for infinities, in masks and padding.
inline constexpr float kHuge = 1e30F;

/// The least and the greatest of some numbers. At first it holds none.
struct Range {
  static constexpr float kInfinity = std::numeric_limits<float>::infinity();

  float min = kInfinity;
  float max = -kInfinity;

  static Range everything() { return {-kInfinity, kInfinity}; }
  /// Leaves out NaN and huge numbers.
  static Range of(const Tensor& tensor);
  /// What a type with one scale can hold.
  static Range held_by(const TensorType& type);

  void include(const Range& other) {
    min = std::min(min, other.min);
    max = std::max(max, other.max);
  }
  bool is_empty() const { return min > max; }
  float peak() const { return is_empty() ? 0 : std::max(-min, max); }
  float width() const { return is_empty() ? 0 : max - min; }
  /// Widened to hold 0, as every encoding must.
  Range with_zero() const { return {std::min(min, 0.0F), std::max(max, 0.0F)}; }
  /// For a positive factor.
  Range times(float factor) const { return {min * factor, max * factor}; }
  float clamp(float number) const { return std::min(std::max(number, min), max); }
  /// With both ends brought into `limits`.
  Range within(const Range& limits) const {
    return is_empty() || limits.is_empty() ? *this : Range{limits.clamp(min), limits.clamp(max)};
  }
  bool operator==(const Range&) const = default;
};

/// By ValueId. Only float inputs and float results of nodes have one.
using Ranges = std::vector<Range>;

/// A tensor's real numbers, without a copy if they are float32.
class Reals : public std::span<const float> {
 public:
  explicit Reals(const Tensor& tensor);
  Reals(const Reals&) = delete;

 private:
  std::shared_ptr<TensorBytes> storage_;
  std::vector<float> converted_;
};

}  // namespace tg::quant
