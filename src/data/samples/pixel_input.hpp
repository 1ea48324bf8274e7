#pragma once

#include "data/samples/resize.hpp"

namespace tg {

/// How a tensor holds one image.
struct ImageLayout {
  ImageSize size;
  int64_t channels = 1;
  bool is_channels_first = false;
};

/// Whether an axis of this extent can be grey, RGB or RGBA.
inline bool counts_colours(int64_t extent) { return extent == 1 || extent == 3 || extent == 4; }

/// For [H, W], [C, H, W] and [H, W, C], the last two with or without a leading 1.
std::optional<ImageLayout> image_layout(const Shape& shape);

/// Turns pixels into the values of one input.
class PixelInput {
 public:
  /// Refuses, as bad input, a type that is no image and preprocessing that does not fit it.
  PixelInput(TensorType type, const Preprocessing& preprocessing);

  const ImageLayout& layout() const { return layout_; }

  /// `image` has the layout's size and channels, with red first.
  Tensor convert(const Image& image) const;

  /// A sentence if the pixels' range comes out far from that of a quantised input.
  const std::optional<std::string>& warning() const { return warning_; }

 private:
  std::vector<double> stored_values(const Preprocessing& preprocessing);

  TensorType type_;
  ImageLayout layout_;
  bool is_bgr_;
  std::optional<std::string> warning_;
  /// What is stored, by the input's channel and the pixel's value.
  Tensor table_;
};

}  // namespace tg
