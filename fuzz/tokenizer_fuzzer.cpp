// Reads a tokenizer.json, and encodes and decodes a text with it.
#include "language.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tg;
  using namespace tg::language;
  return survives([&] { use_tokenizer(as_text({data, size})); });
}
