// Reads a language model's package, with its checksum made right, and runs its model.
#include "language.hpp"
#include "language/files/package.hpp"
#include "runtime/sections.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tg;
  using namespace tg::language;
  return survives([&] {
    const auto file = std::make_shared<Bytes>(data, data + size);
    seal_sections(*file);
    ThreadPool pool(1);
    use_model(read_package(std::make_shared<const MappedFile>(file)), pool);
  });
}
