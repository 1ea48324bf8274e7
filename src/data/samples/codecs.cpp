#include "data/samples/codecs.hpp"

#include <cstdio>
// libjpeg needs <cstdio> first, and its own configuration before its error codes.
#include <jpeglib.h>
// The other libraries need no order.
#include <jerror.h>
#include <spng.h>
#include <webp/demux.h>

#include "base/error.hpp"
#include "base/text.hpp"

#define STBI_ASSERT(condition) TG_ASSERT(condition)
#define STBI_ONLY_BMP
#define STBI_NO_LINEAR
#define STBI_NO_STDIO
#define STB_IMAGE_STATIC
#define STB_IMAGE_IMPLEMENTATION
#include <stb_image.h>

namespace tg {
namespace {

template <class T>
using Owner = std::unique_ptr<T, void (*)(T*)>;

[[noreturn]] void refuse_image(std::string_view reason) {
  bad_input("is a truncated or damaged image ({})", printable(reason));
}

StoredImage blank_image(int64_t height, int64_t width, int channels) {
  if (height <= 0 || width <= 0) refuse_image("it states no size");
  if (width > kMaxImagePixels / height) {
    bad_input("has {} x {} pixels, more than the limit of {}; scale it down", width, height,
              kMaxImagePixels);
  }
  return {{{height, width}, channels, Bytes(height * width * channels)}};
}

[[noreturn]] void refuse_jpeg(j_common_ptr common) {
  const auto* jpeg = reinterpret_cast<j_decompress_ptr>(common);
  const int code = common->err->msg_code;
  if (code == JERR_IMAGE_TOO_BIG) blank_image(jpeg->image_height, jpeg->image_width, 0);
  if (code == JERR_SOF_UNSUPPORTED || code == JERR_BAD_PRECISION)
    bad_input("is a lossless or 12-bit JPEG; save it as a plain one or PNG");
  char reason[JMSG_LENGTH_MAX];
  common->err->format_message(common, reason);
  refuse_image(reason);
}

StoredImage decode_jpeg(ByteSpan contents, int channels) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct jpeg{.err = jpeg_std_error(&errors)};
  errors.error_exit = refuse_jpeg;
  // libjpeg only warns when it makes up pixels. Its other warnings are about harmless quirks.
  errors.emit_message = [](j_common_ptr common, int) {
    const int code = common->err->msg_code;
    if (code == JWRN_JPEG_EOF || code == JWRN_HUFF_BAD_CODE) refuse_jpeg(common);
  };
  jpeg_create_decompress(&jpeg);
  const Owner<jpeg_decompress_struct> owner(&jpeg, jpeg_destroy_decompress);
  // Each scan of a progressive image takes a pass over all pixels, however few bytes it has.
  jpeg_progress_mgr progress{[](j_common_ptr common) {
    if (reinterpret_cast<j_decompress_ptr>(common)->input_scan_number > 500)
      refuse_image("it has more than 500 scans");
  }};
  jpeg.progress = &progress;
  jpeg_mem_src(&jpeg, contents.data(), contents.size());
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xFFFF);
  jpeg_read_header(&jpeg, TRUE);
  StoredImage image = blank_image(jpeg.image_height, jpeg.image_width, channels);
  for (const auto* marker = jpeg.marker_list; marker; marker = marker->next) {
    const std::string_view data = as_text({marker->data, marker->data_length});
    if (data.starts_with("Exif")) image.exif = data;
  }
  if (channels == 0) return image;
  const bool is_cmyk = jpeg.out_color_space == JCS_CMYK;
  if (!is_cmyk) jpeg.out_color_space = channels == 3 ? JCS_EXT_RGB : JCS_EXT_RGBA;
  jpeg_start_decompress(&jpeg);
  Bytes inks(is_cmyk ? 4 * image.size.width : 0);
  for (int64_t y = 0; y < image.size.height; ++y) {
    uint8_t* row = &image.bytes[y * image.size.width * channels];
    uint8_t* decoded = is_cmyk ? inks.data() : row;
    jpeg_read_scanlines(&jpeg, &decoded, 1);
    // Adobe stores inks inverted, so a colour is the product of its ink and black.
    for (size_t at = 0; at < inks.size(); at += 4) {
      for (int c = 0; c < channels; ++c)
        *row++ = c == 3 ? 255 : (inks[at + c] * inks[at + 3] + 127) / 255;
    }
  }
  return image;
}

/// Decodes a PNG's pixels to one of libspng's formats, or with `format` 0 reads only its header.
StoredImage read_png(ByteSpan contents, int format, spng_ihdr& header) {
  const Owner<spng_ctx> png(spng_ctx_new(SPNG_CTX_IGNORE_ADLER32), spng_ctx_free);
  const auto check = [](int error) {
    if (error != 0) refuse_image(spng_strerror(error));
  };
  check(spng_set_png_buffer(png.get(), contents.data(), contents.size()));
  check(spng_set_chunk_limits(png.get(), kMaxImagePixels, 4 * kMaxImagePixels));
  check(spng_get_ihdr(png.get(), &header));
  StoredImage image = blank_image(header.height, header.width, 0);
  if (format == 0) return image;
  size_t bytes = 0;
  check(spng_decoded_image_size(png.get(), format, &bytes));
  image.bytes.resize(bytes);
  const int flags = format == SPNG_FMT_RGBA8 ? SPNG_DECODE_TRNS : 0;
  check(spng_decode_image(png.get(), image.bytes.data(), bytes, format, flags));
  check(spng_decode_chunks(png.get()));
  if (spng_exif exif{}; spng_get_exif(png.get(), &exif) == 0)
    image.exif.assign(exif.data, exif.length);
  return image;
}

StoredImage decode_png(ByteSpan contents, int channels) {
  // EXIF data may follow the pixels, and libspng reaches it only by decoding them.
  const bool needs_pixels = channels > 0 || as_text(contents).find("eXIf") != std::string::npos;
  const int format = channels == 4 ? SPNG_FMT_RGBA8 : SPNG_FMT_RGB8;
  spng_ihdr header{};
  StoredImage image = read_png(contents, needs_pixels ? format : 0, header);
  image.channels = channels;
  return image;
}

StoredImage decode_webp(ByteSpan contents, int channels) {
  const WebPData data{contents.data(), contents.size()};
  const Owner<WebPDemuxer> webp(WebPDemux(&data), WebPDemuxDelete);
  if (!webp) refuse_image("its WebP chunks are incomplete");
  if (WebPDemuxGetI(webp.get(), WEBP_FF_FORMAT_FLAGS) & ANIMATION_FLAG)
    bad_input("is an animation; save one frame of it");
  StoredImage image = blank_image(WebPDemuxGetI(webp.get(), WEBP_FF_CANVAS_HEIGHT),
                                  WebPDemuxGetI(webp.get(), WEBP_FF_CANVAS_WIDTH), channels);
  if (WebPChunkIterator exif{}; WebPDemuxGetChunk(webp.get(), "EXIF", 1, &exif))
    image.exif = as_text({exif.chunk.bytes, exif.chunk.size});
  const auto decode = channels == 4 ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
  if (channels > 0 && !decode(data.bytes, data.size, image.bytes.data(), image.bytes.size(),
                              static_cast<int>(image.size.width * channels))) {
    refuse_image("its WebP pixels cannot be decoded");
  }
  return image;
}

StoredImage decode_bmp(ByteSpan contents, int channels) {
  // stb would take zeros for what a truncated file lacks, so its reads past the end are refused.
  constexpr stbi_io_callbacks kReader{
      [](void* from, char* to, int wanted) {
        auto& rest = *static_cast<std::string_view*>(from);
        const size_t count = rest.copy(to, wanted);
        rest.remove_prefix(count);
        if (count == 0) rest = {};
        return static_cast<int>(count);
      },
      [](void* from, int count) {
        auto& rest = *static_cast<std::string_view*>(from);
        rest.remove_prefix(std::min<size_t>(count, rest.size()));
      },
      [](void* from) -> int { return static_cast<std::string_view*>(from)->empty(); }};
  int width = 0, height = 0, own = 0;
  std::string_view rest = as_text(contents);
  if (!stbi_info_from_callbacks(&kReader, &rest, &width, &height, &own))
    bad_input("is a damaged or compressed BMP; save it as a plain one or PNG");
  StoredImage image = blank_image(std::abs(int64_t{height}), width, channels);
  if (channels == 0) return image;
  rest = as_text(contents);
  const Owner<void> pixels(
      stbi_load_from_callbacks(&kReader, &rest, &width, &height, &own, channels), stbi_image_free);
  if (!pixels || !rest.data()) refuse_image(pixels ? "it ends early" : stbi_failure_reason());
  std::memcpy(image.bytes.data(), pixels.get(), image.bytes.size());
  return image;
}

}  // namespace

ImageDecoder find_decoder(ByteSpan contents) {
  const std::string_view text = as_text(contents);
  if (text.starts_with("\x89PNG\r\n\x1a\n")) return decode_png;
  if (text.starts_with("\xff\xd8\xff")) return decode_jpeg;
  if (text.starts_with("RIFF") && text.substr(0, 12).ends_with("WEBP")) return decode_webp;
  return text.starts_with("BM") ? decode_bmp : nullptr;
}

StoredImage decode_png_numbers(ByteSpan contents) {
  if (find_decoder(contents) != decode_png)
    bad_input("is no PNG, so it may not keep class numbers; save masks as PNG");
  spng_ihdr header{};
  const StoredImage packed = read_png(contents, SPNG_FMT_PNG, header);
  constexpr int kSamplesByColourType[] = {1, 0, 3, 1, 2, 0, 4};
  const int samples = kSamplesByColourType[header.color_type], depth = header.bit_depth;
  StoredImage numbers{{packed.size, 2, Bytes(2 * packed.size.pixels())}, packed.exif};
  for (int64_t y = 0; y < packed.size.height; ++y) {
    const uint8_t* row = &packed.bytes[y * (packed.bytes.size() / header.height)];
    for (int64_t x = 0; x < packed.size.width; ++x) {
      const auto sample = [&](int index) -> uint16_t {
        const int64_t bit = (x * samples + index) * depth;
        if (depth == 16) return load<uint16_t>(row + bit / 8);
        return row[bit / 8] >> (8 - depth - bit % 8) & ((1 << depth) - 1);
      };
      if (samples >= 3 && (sample(0) != sample(1) || sample(0) != sample(2)))
        bad_input("holds colours, not class numbers; save masks as grey or palette PNG");
      store(&numbers.bytes[2 * (y * packed.size.width + x)], sample(0));
    }
  }
  return numbers;
}

}  // namespace tg
