// Decodes an image in each way that samples and masks are read. Seed it with small images.
#include "base/error.hpp"
#include "data/samples/codecs.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    const tg::ImageDecoder decode = tg::find_decoder({data, size});
    if (!decode || decode({data, size}, 0).size.pixels() > 50000) return 0;
    for (const int channels : {3, 4}) decode({data, size}, channels);
    tg::decode_png_numbers({data, size});
  } catch (const tg::Error& error) {
    if (error.kind() == tg::ErrorKind::Internal) throw;
  }
  return 0;
}
