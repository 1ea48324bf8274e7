#pragma once

#include "data/samples/image.hpp"

// The libraries that decode images. A damaged file, or one over kMaxImagePixels, is bad input.
namespace tg {

/// An image as its file stores it, before it is turned upright.
struct StoredImage : Image {
  std::string exif;
};

/// `channels` is 3 for RGB or 4 for RGBA. With 0, only the size and the EXIF data are wanted.
using ImageDecoder = StoredImage (*)(ByteSpan contents, int channels);

/// The decoder for a file that starts with `contents`, or null.
ImageDecoder find_decoder(ByteSpan contents);

/// The numbers that a grey or palette PNG stores, as two channels: the bytes of a uint16.
StoredImage decode_png_numbers(ByteSpan contents);

}  // namespace tg
