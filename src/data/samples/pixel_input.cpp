#include "data/samples/pixel_input.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"

namespace tg {
namespace {

constexpr int64_t kLevels = 256;
constexpr int64_t kMaxShorterSide = 1 << 16;

/// A number for each channel.
std::vector<double> per_channel(const std::vector<double>& given, double otherwise,
                                int64_t channels, const char* flag) {
  if (given.size() <= 1) return std::vector(channels, given.empty() ? otherwise : given[0]);
  if (std::ssize(given) != channels)
    bad_input("has {} channels, but {} has {} numbers", channels, flag, given.size());
  return given;
}

void check_shorter_side(const Preprocessing& preprocessing, ImageSize input) {
  if (!preprocessing.shorter_side) return;
  if (preprocessing.resize != Preprocessing::Resize::Crop)
    bad_input("--shorter-side goes with --resize crop");
  const int64_t least = std::max(input.height, input.width);
  if (*preprocessing.shorter_side < least || *preprocessing.shorter_side > kMaxShorterSide) {
    bad_input("has {} x {} pixels, so --shorter-side must be from {} to {}", input.width,
              input.height, least, kMaxShorterSide);
  }
}

template <class T>
void look_up(const Tensor& table, const Image& image, const ImageLayout& layout, bool is_bgr,
             const Tensor& result) {
  const int64_t pixels = layout.size.pixels();
  const int64_t channels = layout.channels;
  for (int64_t channel = 0; channel < channels; ++channel) {
    const T* values = &table.as<T>()[channel * kLevels];
    const uint8_t* from = &image.bytes[is_bgr && channel < 3 ? 2 - channel : channel];
    T* to = &result.as<T>()[layout.is_channels_first ? channel * pixels : channel];
    const int64_t step = layout.is_channels_first ? 1 : channels;
    for (int64_t i = 0; i < pixels; ++i) to[i * step] = values[from[i * channels]];
  }
}

}  // namespace

std::optional<ImageLayout> image_layout(const Shape& shape) {
  if (std::count(shape.begin(), shape.end(), 0) > 0) return std::nullopt;
  if (shape.size() == 2 && shape[0] > 1) return ImageLayout{{shape[0], shape[1]}};
  if (shape.size() != 3 && (shape.size() != 4 || shape[0] != 1)) return std::nullopt;
  const Shape axes(shape.end() - 3, shape.end());
  const bool may_be_last = counts_colours(axes[2]);
  if (counts_colours(axes[0]) && (!may_be_last || (shape.size() == 3 && axes[0] == 1)))
    return ImageLayout{{axes[1], axes[2]}, axes[0], true};
  if (may_be_last) return ImageLayout{{axes[0], axes[1]}, axes[2], false};
  return std::nullopt;
}

PixelInput::PixelInput(TensorType type, const Preprocessing& preprocessing)
    : type_(std::move(type)) {
  const std::optional<ImageLayout> layout = image_layout(type_.shape);
  if (!layout || type_.dtype == DType::Bool) {
    bad_input(
        "is {}, but an image needs [1, C, H, W] or [1, H, W, C] with 1, 3 or 4 channels; give the "
        "samples as .npy",
        describe(type_));
  }
  layout_ = *layout;
  is_bgr_ = preprocessing.bgr && layout_.channels > 1;
  check_shorter_side(preprocessing, layout_.size);
  table_ = Tensor::zeros({type_.dtype, {layout_.channels, kLevels}});
  table_.set_doubles(stored_values(preprocessing));
}

std::vector<double> PixelInput::stored_values(const Preprocessing& preprocessing) {
  const int64_t channels = layout_.channels;
  std::vector<double> values;
  if (!preprocessing.normalises()) {
    if (type_.quant && byte_width(type_.dtype) > 1)
      bad_input("is quantised to {}, so it needs --mean and --std", dtype_name(type_.dtype));
    for (int64_t i = 0; i < channels * kLevels; ++i)
      values.push_back(static_cast<double>(i % kLevels - (type_.dtype == DType::I8 ? 128 : 0)));
    return values;
  }
  if (!is_float(type_.dtype) && !type_.quant)
    bad_input("takes pixels as plain {}, so --mean and --std cannot apply",
              dtype_name(type_.dtype));
  const std::vector<double> mean = per_channel(preprocessing.mean, 0, channels, "--mean");
  const std::vector<double> deviation = per_channel(preprocessing.deviation, 1, channels, "--std");
  for (int64_t i = 0; i < channels * kLevels; ++i) {
    const int64_t channel = i / kLevels;
    if (!std::isfinite(mean[channel]) || !std::isnormal(deviation[channel]))
      bad_input("--mean and --std must be finite numbers, and --std not 0");
    values.push_back((static_cast<double>(i % kLevels) - mean[channel]) / deviation[channel]);
  }
  if (!type_.quant) return values;

  if (type_.quant->is_per_axis()) bad_input("has several scales; give the samples as .npy");
  const double scale = type_.quant->scale();
  const double zero = type_.quant->zero_point();
  const double low = (static_cast<double>(lowest(type_.dtype)) - zero) * scale;
  const double high = (static_cast<double>(highest(type_.dtype)) - zero) * scale;
  const auto [least, most] = std::ranges::minmax(values);
  const double margin = (high - low) / 4;
  if (least < low - margin || most > high + margin || most - least < margin) {
    warning_ = fmt::format(
        "--mean and --std give values from {:.4g} to {:.4g}, but the input is quantised for {:.4g} "
        "to {:.4g}; without them, pixels fill that range",
        least, most, low, high);
  }
  for (double& value : values) value = std::round(value / scale) + zero;
  return values;
}

Tensor PixelInput::convert(const Image& image) const {
  TG_ASSERT(image.size == layout_.size && image.channels == layout_.channels);
  Tensor result = Tensor::zeros(type_);
  const int width = byte_width(type_.dtype);
  const auto fill = width == 1   ? look_up<uint8_t>
                    : width == 2 ? look_up<uint16_t>
                    : width == 4 ? look_up<uint32_t>
                                 : look_up<uint64_t>;
  fill(table_, image, layout_, is_bgr_, result);
  return result;
}

}  // namespace tg
