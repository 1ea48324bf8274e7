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
    const auto mapped = std::make_shared<const MappedFile>(file);
    const auto on_cpu = [](Package package, ThreadPool& own) {
      return cpu::Executor(std::move(package.graph), own);
    };
    use_model(
        has_section(*file, kCompiledSection) ? read_compiled(mapped, on_cpu) : read_package(mapped),
        pool);
  });
}
