#pragma once

#include "quant/calibrate/range.hpp"
#include "quant/recipe.hpp"

// How ranges and float constants become scales and integers.
namespace tg::quant {

/// The integers that stand for a float tensor.
struct Encoding {
  DType dtype;
  Quantisation quant;

  TensorType type(Shape shape) const { return {dtype, std::move(shape), quant}; }
  bool operator==(const Encoding&) const = default;
};

/// For an integer precision.
DType dtype_of(Precision precision);

/// Int8, uint8 or int16 over `range`, widened so that zero is exact. The scale is never 0, and
/// int16 has no zero point.
Encoding activation_encoding(Range range, DType dtype, Scales scales);

/// `tensor` in `encoding`, saturating.
Tensor encode(const Tensor& tensor, const Encoding& encoding);

/// The float32 numbers that come back from `encoding`, which has one scale.
Tensor round_trip(const Tensor& tensor, const Encoding& encoding);

/// What a layer's weights are rounded for.
struct LayerScales {
  TensorType input;
  float output_scale;
  /// If given, by output channel: the least scale at which the target's sums do not saturate.
  std::vector<double> least;
};

/// The numbers that a layer's weights may take, as int8 with scales along the first axis or one for
/// all. A group's scale is a whole multiple of its channel's, so groups need nothing of the
/// hardware.
class WeightGrid {
 public:
  /// Scales are wider where the bias or the sum of products could otherwise overflow, and never 0.
  /// Weights or a bias that are not finite are bad input.
  WeightGrid(const Tensor& weights, std::span<const float> bias, const LayerScales& layer,
             const Scheme& scheme, int bits);

  const Encoding& encoding() const { return encoding_; }
  /// The stored number nearest to `real`, for weight `index` of an output channel.
  int8_t nearest(float real, int64_t channel, int64_t index) const;
  /// All weights, each rounded to its nearest.
  Tensor round(const Tensor& weights) const;

 private:
  int64_t group_of(int64_t index) const {
    return index / depth_ * groups_per_tap_ + index % depth_ / group_size_;
  }

  Encoding encoding_{DType::I8};
  int largest_;
  int64_t depth_;
  int64_t group_size_;
  int64_t groups_per_tap_ = 1;
  int64_t groups_ = 0;              ///< In a channel; 0 without groups.
  std::vector<uint8_t> multiples_;  ///< By channel, then group.
};

/// In units of the input's scale times the weights': int32, or int64 for an int16 input.
Tensor encode_bias(std::span<const float> bias, const TensorType& input,
                   const Quantisation& weights);

}  // namespace tg::quant
