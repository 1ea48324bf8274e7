#include "quant/scheme.hpp"

#include <cmath>

#include "base/error.hpp"
#include "base/math.hpp"
#include "graph/ops/convert.hpp"

namespace tg::quant {
namespace {

/// Scales stay so far above zero that the product of two is still a normal float.
constexpr double kLeastScale = 1e-18;
/// Half of int32 is for the bias, and half for the sum of products.
constexpr double kHalfAccumulator = 0x1p30;
/// Half of the 40 bits' range in which NPUs add up int16.
constexpr double kHalfWideAccumulator = 0x1p38;
/// Below this, a requantisation multiplier would underflow.
constexpr double kLeastMultiplier = 0x1p-28;
/// Adding this and taking it away again rounds a small float to a whole number, in vectors.
constexpr float kRounder = 0x1.8p23F;

float nearest_within(float number, float least, float most) {
  return std::min(std::max(number, least), most) + kRounder - kRounder;
}

float legal_scale(double scale, Scales scales) {
  scale = std::max(scale, kLeastScale);
  // A scale that is a power of two but for the rounding of floats must not double.
  return static_cast<float>(
      scales == Scales::PowerOfTwo ? std::exp2(std::ceil(std::log2(scale) - 1e-6)) : scale);
}

double half_accumulator(const TensorType& input) {
  return input.dtype == DType::I16 ? kHalfWideAccumulator : kHalfAccumulator;
}

/// With few bits it pays to clip the largest weights: the step with the least squared error.
double finest_step(std::span<const float> weights, int largest) {
  constexpr int kNeverClips = 63;
  const Range range{std::ranges::min(weights), std::ranges::max(weights)};
  const auto top = static_cast<float>(largest);
  const float whole = range.peak() / top;
  if (largest >= kNeverClips || whole < kLeastScale) return whole;
  float best = whole;
  double least_error = INFINITY;
  for (int percent = 100; percent >= 40; percent -= 5) {
    const float step = whole * static_cast<float>(percent) / 100;
    double error = 0;
    for (const float weight : weights) {
      const float miss = weight - nearest_within(weight / step, -top, top) * step;
      error += miss * miss;
    }
    if (error < least_error) best = step, least_error = error;
  }
  return best;
}

/// Below this scale, a channel's bias or sum could overflow, or its multiplier underflow.
double least_safe_scale(std::span<const float> weights, float bias, const LayerScales& layer) {
  if (!layer.input.quant) return 0;
  double magnitudes = 0;
  for (const float weight : weights) magnitudes += std::abs(weight);
  const double input_scale = layer.input.quant->scale();
  return std::max({std::abs(bias) / (input_scale * half_accumulator(layer.input)),
                   magnitudes * UINT8_MAX / kHalfAccumulator,
                   kLeastMultiplier * layer.output_scale / input_scale});
}

}  // namespace

DType dtype_of(Precision precision) {
  TG_ASSERT(is_integer(precision));
  return precision == Precision::Int8    ? DType::I8
         : precision == Precision::Uint8 ? DType::U8
                                         : DType::I16;
}

Encoding activation_encoding(Range range, DType dtype, Scales scales) {
  range = range.with_zero();
  // Any scale holds a tensor of zeros. A tiny one would overflow the multiplier before it.
  if (range.width() == 0) range.max = 1;
  const bool is_wide = dtype == DType::I16;
  const bool is_centred = is_wide || scales != Scales::Asymmetric;
  const double steps_up = is_wide ? INT16_MAX : INT8_MAX;
  const double step = is_centred ? std::max(range.max / steps_up, -range.min / (steps_up + 1))
                                 : (double{range.max} - range.min) / UINT8_MAX;
  const float scale = legal_scale(step, scales);
  const int64_t zero_point = is_centred ? (dtype == DType::U8 ? -INT8_MIN : 0)
                                        : lowest(dtype) - std::lround(range.min / double{scale});
  return {dtype, Quantisation::per_tensor(scale, static_cast<int32_t>(zero_point))};
}

Tensor encode(const Tensor& tensor, const Encoding& encoding) {
  const Tensor result = Tensor::zeros(encoding.type(tensor.type.shape));
  ops::store_reals(Reals(tensor), result);
  return result;
}

Tensor round_trip(const Tensor& tensor, const Encoding& encoding) {
  const float scale = encoding.quant.scale();
  const float inverse = 1 / scale;
  const auto least = static_cast<float>(lowest(encoding.dtype) - encoding.quant.zero_point());
  const auto most = static_cast<float>(highest(encoding.dtype) - encoding.quant.zero_point());
  const Tensor result = Tensor::from_floats(tensor.type.shape, Reals(tensor));
  // As two loops it vectorises.
  for (float& number : result.as<float>())
    number = std::min(std::max(number * inverse, least), most);
  for (float& number : result.as<float>()) number = (number + kRounder - kRounder) * scale;
  return result;
}

WeightGrid::WeightGrid(const Tensor& weights, std::span<const float> bias, const LayerScales& layer,
                       const Scheme& scheme, int bits)
    : depth_(weights.type.shape.back()), group_size_(scheme.group_size) {
  const Reals numbers(weights);
  const auto is_finite = [](float number) { return std::isfinite(number); };
  if (!std::ranges::all_of(numbers, is_finite) || !std::ranges::all_of(bias, is_finite))
    bad_input("its weights or bias hold NaN or an infinity");
  const int64_t channels = weights.type.shape[0];
  const int64_t run = std::ssize(numbers) / channels;
  // The scales of groups this small would take more room than they save.
  if (scheme.weights == Granularity::PerGroup && depth_ < kSmallestGroup) bits = 8;
  largest_ = (1 << (bits - 1)) - 1;
  const int most_multiple = std::min(INT8_MAX / largest_, 16);
  if (scheme.weights == Granularity::PerGroup && most_multiple > 1) {
    groups_per_tap_ = ceil_div(depth_, group_size_);
    groups_ = run / depth_ * groups_per_tap_;
  }
  const bool is_shared = scheme.weights == Granularity::PerTensor;
  const double shared_step = is_shared ? finest_step(numbers, largest_) : 0;
  std::vector<float>& scales = encoding_.quant.scales;
  for (int64_t channel = 0; channel < channels; ++channel) {
    const std::span<const float> own = numbers.subspan(channel * run, run);
    std::vector<double> group_steps;
    for (int64_t group = 0; group < groups_; ++group) {
      const int64_t first = group % groups_per_tap_ * group_size_;
      group_steps.push_back(finest_step(own.subspan(group / groups_per_tap_ * depth_ + first,
                                                    std::min(group_size_, depth_ - first)),
                                        largest_));
    }
    const double step = is_shared     ? shared_step
                        : groups_ > 0 ? std::ranges::max(group_steps) / most_multiple
                                      : finest_step(own, largest_);
    scales.push_back(legal_scale(std::max({step, least_safe_scale(own, bias[channel], layer),
                                           layer.least.empty() ? 0 : layer.least[channel]}),
                                 scheme.scales));
    for (const double group_step : group_steps) {
      multiples_.push_back(static_cast<uint8_t>(
          std::clamp<double>(std::round(group_step / scales.back()), 1, most_multiple)));
    }
  }
  if (is_shared) scales = {std::ranges::max(scales)};
  encoding_.quant.zero_points.resize(scales.size());
}

int8_t WeightGrid::nearest(float real, int64_t channel, int64_t index) const {
  const auto multiple =
      static_cast<float>(groups_ > 0 ? multiples_[channel * groups_ + group_of(index)] : 1);
  const auto top = static_cast<float>(largest_);
  const float step = encoding_.quant.scale(channel) * multiple;
  return static_cast<int8_t>(nearest_within(real / step, -top, top) * multiple);
}

Tensor WeightGrid::round(const Tensor& weights) const {
  const Reals numbers(weights);
  const Tensor result = Tensor::zeros(encoding_.type(weights.type.shape));
  const std::span<int8_t> stored = result.as<int8_t>();
  const int64_t run = std::ssize(numbers) / weights.type.shape[0];
  for (int64_t channel = 0; channel < weights.type.shape[0]; ++channel) {
    for (int64_t i = 0; i < run; ++i)
      stored[channel * run + i] = nearest(numbers[channel * run + i], channel, i);
  }
  return result;
}

Tensor encode_bias(std::span<const float> bias, const TensorType& input,
                   const Quantisation& weights) {
  const float input_scale = input.quant->scale();
  const double most = 2 * half_accumulator(input) - 1;
  Quantisation encoding = weights;
  for (float& scale : encoding.scales) scale *= input_scale;
  std::ranges::fill(encoding.zero_points, 0);
  std::vector<int64_t> steps;
  for (int64_t channel = 0; channel < std::ssize(bias); ++channel) {
    const double exact = bias[channel] / (double{input_scale} * weights.scale(channel));
    steps.push_back(std::llround(std::clamp(exact, -most, most)));
  }
  const DType dtype = input.dtype == DType::I16 ? DType::I64 : DType::I32;
  return Tensor::from_ints({dtype, {std::ssize(bias)}, std::move(encoding)}, steps);
}

}  // namespace tg::quant
