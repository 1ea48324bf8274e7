#include "data/samples/resize.hpp"

#include <algorithm>
#include <cmath>

namespace tg {
namespace {

using Resize = Preprocessing::Resize;

/// The weights of consecutive source pixels, which sum to 1. There are none for padding.
struct Taps {
  int64_t first = 0;
  std::vector<float> weights;
};

/// For each of the `input` positions along one axis.
std::vector<Taps> taps_along(int64_t source, int64_t scaled, int64_t offset, int64_t input) {
  const double step = static_cast<double>(source) / static_cast<double>(scaled);
  const double reach = std::max(step, 1.0);
  std::vector<Taps> all(input);
  for (int64_t at = std::max<int64_t>(offset, 0); at < std::min(input, offset + scaled); ++at) {
    const double centre = (static_cast<double>(at - offset) + 0.5) * step;
    Taps& taps = all[at];
    taps.first = std::max<int64_t>(std::llround(centre - reach), 0);
    float sum = 0;
    for (int64_t i = taps.first; i < std::min<int64_t>(std::llround(centre + reach), source); ++i) {
      const double distance = std::abs(static_cast<double>(i) + 0.5 - centre);
      sum += taps.weights.emplace_back(std::max(1 - distance / reach, 0.0));
    }
    for (float& weight : taps.weights) weight /= sum;
  }
  return all;
}

}  // namespace

Framing place(ImageSize picture, ImageSize input, const Preprocessing& preprocessing) {
  Framing placed{picture, input, input};
  const auto with_height = [&](int64_t height, int64_t rounding) {
    return ImageSize{height,
                     std::max<int64_t>((picture.width * height + rounding) / picture.height, 1)};
  };
  const auto with_width = [&](int64_t width, int64_t rounding) {
    return ImageSize{std::max<int64_t>((picture.height * width + rounding) / picture.width, 1),
                     width};
  };
  const bool is_wider = picture.width * input.height >= input.width * picture.height;
  if (preprocessing.resize == Resize::Letterbox) {
    placed.scaled = is_wider ? with_width(input.width, picture.width / 2)
                             : with_height(input.height, picture.height / 2);
    placed.top = (input.height - placed.scaled.height) / 2;
    placed.left = (input.width - placed.scaled.width) / 2;
  } else if (preprocessing.resize == Resize::Crop) {
    // As in torchvision, the longer side is rounded down and the margin to even.
    const std::optional<int64_t> side = preprocessing.shorter_side;
    const bool fixes_height = side ? picture.width >= picture.height : is_wider;
    placed.scaled = fixes_height ? with_height(side.value_or(input.height), 0)
                                 : with_width(side.value_or(input.width), 0);
    placed.top = std::llrint(static_cast<double>(input.height - placed.scaled.height) / 2);
    placed.left = std::llrint(static_cast<double>(input.width - placed.scaled.width) / 2);
  }
  return placed;
}

Image resize(const Image& picture, const Framing& placement, uint8_t pad) {
  const auto& [source, scaled, input, top, left] = placement;
  const int64_t channels = picture.channels;
  const std::vector<Taps> rows = taps_along(source.height, scaled.height, top, input.height);
  const std::vector<Taps> columns = taps_along(source.width, scaled.width, left, input.width);
  Image result{input, channels, Bytes(input.pixels() * channels, pad)};
  std::vector<float> line(source.width * channels);
  for (int64_t y = 0; y < input.height; ++y) {
    if (rows[y].weights.empty()) continue;
    std::fill(line.begin(), line.end(), 0.0F);
    const uint8_t* from = &picture.bytes[rows[y].first * line.size()];
    for (const float weight : rows[y].weights) {
      for (float& sum : line) sum += weight * static_cast<float>(*from++);
    }
    for (int64_t x = 0; x < input.width; ++x) {
      const auto& [first, weights] = columns[x];
      for (int64_t channel = 0; channel < channels && !weights.empty(); ++channel) {
        float sum = 0.5F;  // Starting at a half makes the cast round.
        for (int64_t i = 0; i < std::ssize(weights); ++i)
          sum += weights[i] * line[(first + i) * channels + channel];
        result.bytes[(y * input.width + x) * channels + channel] =
            static_cast<uint8_t>(std::min(sum, 255.0F));
      }
    }
  }
  return result;
}

}  // namespace tg
