// Reads a TOSA file.
#include "base/error.hpp"
#include "formats/tosa/reader.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    tg::tosa::read({data, size});
  } catch (const tg::Error& error) {
    if (error.kind() == tg::ErrorKind::Internal) throw;
  }
  return 0;
}
