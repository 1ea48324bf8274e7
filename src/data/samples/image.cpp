#include "data/samples/image.hpp"

#include <zlib.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/text.hpp"

namespace {
/// stb lets a PNG's data unpack to any size, whatever the header says. This stops it.
thread_local size_t most_grown_bytes = 0;
}  // namespace

#define STBI_MALLOC(size) std::calloc(size, 1)
#define STBI_REALLOC(old, size) ((size) > most_grown_bytes ? nullptr : std::realloc(old, size))
#define STBI_FREE(block) std::free(block)
#define STBI_ASSERT(condition) TG_ASSERT(condition)
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_NO_LINEAR
#define STBI_NO_STDIO
#define STB_IMAGE_STATIC
#define STB_IMAGE_IMPLEMENTATION
#include <stb_image.h>

namespace tg {
namespace {

constexpr std::string_view kPngMagic = "\x89PNG\r\n\x1a\n";
constexpr std::string_view kJpegMagic = "\xff\xd8\xff";

/// The unsigned number in `width` bytes; 0 past the end.
uint32_t number_at(ByteSpan bytes, size_t at, size_t width, bool big_endian = true) {
  if (at > bytes.size() || width > bytes.size() - at) return 0;
  uint32_t number = 0;
  for (size_t i = 0; i < width; ++i)
    number = number << 8 | bytes[at + (big_endian ? i : width - 1 - i)];
  return number;
}

/// From 1 to 8. Viewers show an image with damaged EXIF data as it is stored, and so do we.
int exif_orientation(ByteSpan tiff) {
  constexpr uint32_t kOrientationTag = 0x112;
  constexpr size_t kEntryBytes = 12;
  const auto number = [&](size_t at, size_t width) {
    return number_at(tiff, at, width, as_text(tiff).starts_with("MM"));
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    const uint32_t value = number(entry + 8, 2);
    if (number(entry, 2) == kOrientationTag && value >= 1 && value <= 8)
      return static_cast<int>(value);
  }
  return 1;
}

/// stb before 2.28 writes past its arrays for a JPEG table of more than 256 codes.
void check_huffman_tables(ByteSpan tables) {
  constexpr size_t kLengths = 16;
  while (!tables.empty()) {
    size_t codes = 0;
    for (size_t length = 1; length <= kLengths; ++length) codes += number_at(tables, length, 1);
    const size_t bytes = 1 + kLengths + codes;
    if (codes > 256 || bytes > tables.size())
      bad_input("is a damaged JPEG image: a Huffman table has {} codes", codes);
    tables = tables.subspan(bytes);
  }
}

const char* what_else(std::string_view text) {
  const auto has = [&](size_t at, std::string_view word) {
    return text.size() >= at && text.substr(at).starts_with(word);
  };
  if (text.empty()) return "is empty";
  if (has(0, "version https://git-lfs")) return "is a Git LFS pointer";
  if (has(8, "WEBP")) return "is a WebP image";
  if (has(4, "ftyp")) return "is a HEIC or AVIF image";
  if (has(0, "GIF8")) return "is a GIF image";
  if (has(0, "BM")) return "is a BMP image";
  if (has(0, "II*") || has(0, {"MM\0*", 4})) return "is a TIFF image";
  return has(0, "<") ? "is a web page or other markup" : "is no image";
}

/// A file whose structure has been checked, and what stb does not tell of it.
class ImageFile {
 public:
  explicit ImageFile(Bytes contents) : contents_(std::move(contents)) {
    if (!is_image(contents_)) bad_input("{}; we read JPEG and PNG", what_else(as_text(contents_)));
    is_png() ? read_png_chunks() : read_jpeg_segments();
    if (stored_.pixels() == 0) bad_input("is a truncated or damaged image: it states no size");
  }

  bool is_png() const { return as_text(contents_).starts_with(kPngMagic); }
  ImageSize size() const {
    return swaps_axes() ? ImageSize{stored_.width, stored_.height} : stored_;
  }

  /// Upright pixels; T is uint8_t or uint16_t.
  template <class T>
  Bytes decode(int channels) const {
    most_grown_bytes = 32 * stored_.pixels() + 2 * contents_.size() + (1 << 20);
    const int length = static_cast<int>(std::min<size_t>(contents_.size(), INT_MAX));
    int width = 0, height = 0, own = 0;
    void* pixels = nullptr;
    if constexpr (sizeof(T) == 1) {
      pixels = stbi_load_from_memory(contents_.data(), length, &width, &height, &own, channels);
    } else {
      pixels = stbi_load_16_from_memory(contents_.data(), length, &width, &height, &own, channels);
    }
    const std::unique_ptr<void, void (*)(void*)> owner(pixels, stbi_image_free);
    if (!pixels || stored_ != ImageSize{height, width}) {
      const char* reason = pixels ? "it states two sizes" : stbi_failure_reason();
      bad_input("is a truncated or damaged image ({})", printable(reason ? reason : "no pixels"));
    }
    return upright(static_cast<const uint8_t*>(pixels), channels * sizeof(T));
  }

  Tensor numbers() {
    if (!is_png()) bad_input("is a JPEG, which does not keep class numbers; save masks as PNG");
    // stb gives only colours, so let each colour be its own index. It checks no checksums.
    for (size_t i = 0; i < palette_.size(); ++i) palette_[i] = static_cast<uint8_t>(i / 3);
    const Bytes rgb = decode<uint16_t>(3);
    // stb stretches values of every depth to the full 16 bits.
    const int stretch = 0xFFFF / ((1 << (palette_.empty() ? std::clamp(depth_, 1, 16) : 8)) - 1);
    Tensor numbers = Tensor::zeros({DType::U16, {size().height, size().width}});
    const uint8_t* pixel = rgb.data();
    for (uint16_t& number : numbers.as<uint16_t>()) {
      if (std::memcmp(pixel, pixel + 2, 4) != 0)
        bad_input("holds colours, not class numbers; save masks as grey or palette PNG");
      number = static_cast<uint16_t>(load<uint16_t>(pixel) / stretch);
      pixel += 6;
    }
    return numbers;
  }

 private:
  bool swaps_axes() const { return orientation_ >= 5; }

  void set_size(int64_t height, int64_t width) {
    if (height > 0 && width > kMaxImagePixels / height) {
      bad_input("has {} x {} pixels, more than the limit of {}; scale it down", width, height,
                kMaxImagePixels);
    }
    stored_ = {height, width};
  }

  void read_png_chunks() {
    constexpr size_t kFraming = 12;  // Length, type and checksum.
    for (size_t at = kPngMagic.size();;) {
      const size_t length = number_at(contents_, at, 4);
      if (at + kFraming + length > contents_.size()) bad_input("is a truncated PNG image");
      const std::string_view type = as_text(contents_).substr(at + 4, 4);
      const std::span<uint8_t> data(&contents_[at + 8], length);
      const bool is_critical = (type[0] & 0x20) == 0;
      if (is_critical &&
          crc32_z(0, &contents_[at + 4], length + 4) != number_at(contents_, at + 8 + length, 4)) {
        bad_input("is a damaged PNG image: its {} chunk fails its checksum", quote(type));
      }
      if (type == "IEND") return;
      if (type == "IHDR") {
        set_size(number_at(data, 4, 4), number_at(data, 0, 4));
        depth_ = static_cast<int>(number_at(data, 8, 1));
        is_indexed_ = number_at(data, 9, 1) == 3;
      }
      if (type == "PLTE" && is_indexed_) palette_ = data;
      if (type == "eXIf") orientation_ = exif_orientation(data);
      at += kFraming + length;
    }
  }

  void read_jpeg_segments() {
    constexpr std::string_view kExif("Exif\0\0", 6);
    constexpr int kHuffmanTables = 0xC4, kEnd = 0xD9, kApp1 = 0xE1;
    for (size_t at = 2; at + 4 <= contents_.size();) {
      const int marker = contents_[at + 1];
      // Padding, coded pixels, and the restart markers among them.
      if (contents_[at] != 0xFF || marker == 0xFF || marker == 0 || marker >> 3 == 0xD0 >> 3) {
        ++at;
        continue;
      }
      const size_t length = number_at(contents_, at + 2, 2);
      if (marker == kEnd) return;
      if (length < 2 || at + 2 + length > contents_.size())
        bad_input("is a truncated or damaged image: a segment has a wrong length");
      const ByteSpan data = ByteSpan(contents_).subspan(at + 4, length - 2);
      if (marker == kHuffmanTables) check_huffman_tables(data);
      if (marker == kApp1 && as_text(data).starts_with(kExif))
        orientation_ = exif_orientation(data.subspan(kExif.size()));
      // Of the markers 0xC0 to 0xCF, three are tables and the others start a frame.
      if (marker >> 4 == 0xC && marker != kHuffmanTables && marker != 0xC8 && marker != 0xCC) {
        if (marker > 0xC2 || number_at(data, 0, 1) != 8)
          bad_input(
              "is a lossless, arithmetic-coded or 12-bit JPEG; save it as a plain one or PNG");
        set_size(number_at(data, 1, 2), number_at(data, 3, 2));
      }
      at += 2 + length;
    }
  }

  Bytes upright(const uint8_t* stored, size_t pixel_bytes) const {
    if (orientation_ == 1) return {stored, stored + stored_.pixels() * pixel_bytes};
    // Whether the stored columns, and the stored rows, are taken from their far end.
    const bool mirrors = orientation_ == 2 || orientation_ == 3 || orientation_ >= 7;
    const bool flips =
        orientation_ == 3 || orientation_ == 4 || orientation_ == 6 || orientation_ == 7;
    Bytes result(stored_.pixels() * pixel_bytes);
    uint8_t* to = result.data();
    for (int64_t y = 0; y < size().height; ++y) {
      for (int64_t x = 0; x < size().width; ++x, to += pixel_bytes) {
        int64_t row = swaps_axes() ? x : y;
        int64_t column = swaps_axes() ? y : x;
        if (flips) row = stored_.height - 1 - row;
        if (mirrors) column = stored_.width - 1 - column;
        std::copy_n(stored + (row * stored_.width + column) * pixel_bytes, pixel_bytes, to);
      }
    }
    return result;
  }

  Bytes contents_;
  ImageSize stored_;
  int orientation_ = 1;
  int depth_ = 8;
  bool is_indexed_ = false;
  std::span<uint8_t> palette_;
};

template <class Body>
auto with_image(const std::string& path, const Body& body) {
  Bytes contents = read_unkept_file(path);
  return in_context([&] { return printable(path); },
                    [&] {
                      ImageFile file(std::move(contents));
                      return body(file);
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

bool is_image(ByteSpan contents) {
  return as_text(contents).starts_with(kPngMagic) || as_text(contents).starts_with(kJpegMagic);
}

ImageSize read_image_size(const std::string& path) {
  return with_image(path, [](const ImageFile& file) { return file.size(); });
}

Image read_image(const std::string& path, int channels) {
  return with_image(path, [&](const ImageFile& file) {
    Bytes bytes = file.decode<uint8_t>(std::max(channels, 3));
    return Image{file.size(), channels, channels == 1 ? to_grey(bytes) : std::move(bytes)};
  });
}

Tensor read_png_numbers(const std::string& path) {
  return with_image(path, [](ImageFile& file) { return file.numbers(); });
}

}  // namespace tg
