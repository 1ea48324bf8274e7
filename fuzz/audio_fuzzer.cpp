// Decodes a sound file. Seed it with short WAV files.
#include "base/error.hpp"
#include "data/samples/audio.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    tg::decode_wav({data, size}, 100000);
  } catch (const tg::Error& error) {
    if (error.kind() == tg::ErrorKind::Internal) throw;
  }
  return 0;
}
