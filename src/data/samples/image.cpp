#include "data/samples/image.hpp"

#include <libexif/exif-data.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "data/samples/codecs.hpp"

namespace tg {
namespace {

/// From 1 to 8. Viewers show an image with damaged EXIF data as it is stored, and so do we.
int exif_orientation(std::string block) {
  if (block.empty()) return 1;
  if (!block.starts_with("Exif")) block.insert(0, "Exif\0\0", 6);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(
      exif_data_new_from_data(as_bytes(block).data(), block.size()), exif_data_unref);
  const ExifEntry* entry =
      exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (!entry || entry->size < 2) return 1;
  const int value = exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
  return value >= 1 && value <= 8 ? value : 1;
}

Image upright(StoredImage stored) {
  const int orientation = exif_orientation(stored.exif);
  const auto [height, width] = stored.size;
  const int64_t channels = stored.channels;
  if (orientation == 1) return {stored.size, channels, std::move(stored.bytes)};
  const bool swaps_axes = orientation >= 5;
  // These say whether the stored columns, and the stored rows, are taken from their far end.
  const bool mirrors = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool flips = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image image{swaps_axes ? ImageSize{width, height} : stored.size, channels,
              Bytes(height * width * channels)};
  uint8_t* to = image.bytes.data();
  for (int64_t y = 0; y < image.size.height && channels > 0; ++y) {
    for (int64_t x = 0; x < image.size.width; ++x, to += channels) {
      int64_t row = swaps_axes ? x : y;
      int64_t column = swaps_axes ? y : x;
      if (flips) row = height - 1 - row;
      if (mirrors) column = width - 1 - column;
      std::copy_n(&stored.bytes[(row * width + column) * channels], channels, to);
    }
  }
  return image;
}

const char* what_else(std::string_view text) {
  const auto has = [&](size_t at, std::string_view word) {
    return text.size() >= at && text.substr(at).starts_with(word);
  };
  if (text.empty()) return "is empty";
  if (has(0, "version https://git-lfs")) return "is a Git LFS pointer";
  if (has(4, "ftyp")) return "is a HEIC or AVIF image";
  if (has(0, "GIF8")) return "is a GIF image";
  if (has(0, "II*") || has(0, {"MM\0*", 4})) return "is a TIFF image";
  return has(0, "<") ? "is a web page or other markup" : "is no image";
}

template <class Decode>
Image read_upright(const std::string& path, const Decode& decode) {
  const Bytes contents = read_unkept_file(path);
  return in_context([&] { return printable(path); },
                    [&] {
                      if (!is_image(contents))
                        bad_input("{}; we read JPEG, PNG, WebP and BMP",
                                  what_else(as_text(contents)));
                      return upright(decode(contents));
                    });
}

/// By the weights of ITU-R BT.601.
Bytes to_grey(const Bytes& rgb) {
  Bytes grey(rgb.size() / 3);
  for (size_t i = 0; i < grey.size(); ++i)
    grey[i] = (299 * rgb[3 * i] + 587 * rgb[3 * i + 1] + 114 * rgb[3 * i + 2] + 500) / 1000;
  return grey;
}

}  // namespace

bool is_image(ByteSpan contents) { return find_decoder(contents) != nullptr; }

ImageSize read_image_size(const std::string& path) {
  return read_upright(path, [](ByteSpan file) { return find_decoder(file)(file, 0); }).size;
}

Image read_image(const std::string& path, int channels) {
  Image image = read_upright(
      path, [&](ByteSpan file) { return find_decoder(file)(file, std::max(channels, 3)); });
  if (channels == 1) return {image.size, 1, to_grey(image.bytes)};
  return image;
}

Tensor read_png_numbers(const std::string& path) {
  const Image image = read_upright(path, decode_png_numbers);
  Tensor numbers = Tensor::zeros({DType::U16, {image.size.height, image.size.width}});
  std::memcpy(numbers.as<uint16_t>().data(), image.bytes.data(), image.bytes.size());
  return numbers;
}

}  // namespace tg
