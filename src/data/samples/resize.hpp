#pragma once

#include "data/samples/image.hpp"
#include "tensorglass/preprocessing.hpp"

namespace tg {

using tensorglass::Preprocessing;

/// Where a picture lies in a model's input.
struct Framing {
  ImageSize picture;
  ImageSize scaled;
  ImageSize input;
  /// The position of the scaled picture's corner: negative where it is cropped, positive where it
  /// is padded.
  int64_t top = 0;
  int64_t left = 0;
};

Framing place(ImageSize picture, ImageSize input, const Preprocessing& preprocessing);

/// `picture` as the input sees it, with `pad` around it. The filter is bilinear, and widens as the
/// picture shrinks. That is what Pillow and torchvision do in training; stb's resizer treats the
/// edges otherwise.
Image resize(const Image& picture, const Framing& placement, uint8_t pad);

}  // namespace tg
