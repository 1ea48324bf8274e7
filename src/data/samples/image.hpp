#pragma once

#include <string>

#include "graph/tensor.hpp"

// JPEG, PNG, WebP and BMP files, told apart by their contents and turned upright as their EXIF data
// says. Errors name the file. All functions are safe to call from several threads.
namespace tg {

/// Larger images are refused from their header.
inline constexpr int64_t kMaxImagePixels = int64_t{1} << 26;

struct ImageSize {
  int64_t height = 0;
  int64_t width = 0;

  int64_t pixels() const { return height * width; }
  bool operator==(const ImageSize&) const = default;
};

/// Rows of pixels, each with a byte for each channel.
struct Image {
  ImageSize size;
  int64_t channels = 0;
  Bytes bytes;
};

/// The first 12 bytes of a file are enough to tell.
bool is_image(ByteSpan contents);

/// Without decoding the pixels.
ImageSize read_image_size(const std::string& path);

/// With 1 (grey), 3 (RGB) or 4 (RGBA) `channels`, whatever the file has. Alpha is dropped, not
/// blended, and 16-bit values keep their upper byte.
Image read_image(const std::string& path, int channels);

/// The stored numbers of a grey or palette PNG, as uint16[height, width].
Tensor read_png_numbers(const std::string& path);

}  // namespace tg
