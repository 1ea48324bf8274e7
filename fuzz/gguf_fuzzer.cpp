// Reads a GGUF file, and runs its model.
#include "language.hpp"
#include "language/files/gguf.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tg;
  using namespace tg::language;
  return survives([&] {
    ThreadPool pool(1);
    use_model(read_gguf(MappedFile(std::make_shared<const Bytes>(data, data + size)), pool), pool);
  });
}
