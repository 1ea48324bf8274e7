#include "kernels/finisher.hpp"

#include "base/math.hpp"
#include "kernels/requantiser.hpp"

namespace tg::kernels {
namespace {

int64_t pixels_to_merge(int64_t channels, int64_t lanes) {
  constexpr int64_t kMostChannels = 256;
  // Storing a vector of bytes takes half as long as requantising one of sums.
  const auto cost = [&](int64_t pixels) {
    const int64_t count = pixels * channels;
    return (2 * ceil_div(count, lanes) + ceil_div(count, 4 * lanes)) * Finisher::kPixels / pixels;
  };
  int64_t best = 1;
  for (const int64_t pixels : {2, 3, 4, 6, 8, 12, 24}) {
    if (pixels * channels <= kMostChannels && cost(pixels) * 21 < cost(best) * 20) best = pixels;
  }
  return best;
}

}  // namespace

std::optional<Finisher> Finisher::of(const ConvArithmetic& a, std::span<const int16_t> weights,
                                     int64_t channels, const IntegerKernels& kernels) {
  const DType type = a.output_type;
  if (!a.real && (std::min(a.min, a.max) < lowest(type) || std::max(a.min, a.max) > highest(type)))
    return std::nullopt;
  const int32_t less = type == DType::U8 ? 128 : 0;
  Finisher f;
  f.kernels_ = &kernels;
  f.channels_ = channels;
  f.merged_ = pixels_to_merge(channels, kernels.words.dense.lanes);
  f.job_ = {.type = type, .min = a.min - less, .max = a.max - less};
  const int64_t row = f.merged_ * channels;
  const int64_t padded = round_up(row, Requantiser::kChannels);
  if (a.real) {
    f.job_.real_min = a.real->min;
    f.job_.real_max = a.real->max;
    f.job_.zero_point = a.output_zero_point - less;
    for (int64_t i = 0; i < padded; ++i) {
      f.scales_.push_back(a.real->scales[i % channels]);
      f.shifts_.push_back(a.real->shifts[i % channels]);
    }
  } else {
    f.requantisers_.resize(padded / Requantiser::kChannels);
  }

  // Padding adds zero.
  const int64_t low =
      std::clamp<int64_t>(lowest(a.input_type) - a.input_zero_point, -a.largest_input, 0);
  const int64_t high =
      std::clamp<int64_t>(highest(a.input_type) - a.input_zero_point, 0, a.largest_input);
  const int64_t size = std::ssize(weights) / channels;
  for (int64_t c = 0; c < channels; ++c) {
    int64_t positive = 0;
    int64_t negative = 0;
    for (const int16_t weight : weights.subspan(c * size, size)) {
      positive += std::max<int16_t>(weight, 0);
      negative += std::min<int16_t>(weight, 0);
    }
    const int64_t least = positive * low + negative * high;
    const int64_t span = (positive - negative) * (high - low);
    if (span >= INT32_MAX) return std::nullopt;
    f.weight_sums_.push_back(positive + negative);
    f.least_sums_.push_back(a.real ? 0 : least);
    for (int64_t i = c; !a.real && i < row; i += channels) {
      // An int64 bias from a file may be anything.
      constexpr int64_t kLargestBias = int64_t{1} << 48;
      if (a.bias[c] > kLargestBias || a.bias[c] < -kLargestBias ||
          !fit({least + a.bias[c], span, a.scale[c], a.rounding,
                int64_t{a.output_zero_point} - less, 0, f.job_.min},
               static_cast<int>(i % Requantiser::kChannels),
               f.requantisers_[i / Requantiser::kChannels], f.job_.parts)) {
        return std::nullopt;
      }
    }
  }
  return f;
}

int32_t Finisher::start(int64_t channel, int32_t zero_point) const {
  return static_cast<int32_t>(-least_sums_[channel] - zero_point * weight_sums_[channel]);
}

void Finisher::run(const uint8_t* sums, int64_t pixels, int64_t first, int64_t count,
                   uint8_t* output, int64_t pixel_step) const {
  FinishJob job = job_;
  if (scales_.empty()) {
    job.requantisers = &requantisers_[first / Requantiser::kChannels];
  } else {
    job.scales = &scales_[first];
    job.shifts = &shifts_[first];
  }
  const auto finish = [&](int64_t pixel, int64_t rows, int64_t each) {
    job.sums = sums + pixel * count * kWord;
    job.sums_step = each * count * kWord;
    job.output = output + pixel * pixel_step;
    job.output_step = each * pixel_step;
    job.rows = rows;
    job.count = each * count;
    kernels_->finish(job);
  };
  if (merged_ == 1 || count != channels_ || pixel_step != count * byte_width(job.type))
    return finish(0, pixels, 1);
  const int64_t rows = pixels / merged_;
  if (rows > 0) finish(0, rows, merged_);
  if (rows * merged_ < pixels) finish(rows * merged_, 1, pixels - rows * merged_);
}

}  // namespace tg::kernels
