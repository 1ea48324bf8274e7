// Reads a safetensors file, and each of its tensors.
#include "language.hpp"
#include "language/files/safetensors.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tg;
  using namespace tg::language;
  return survives([&] {
    ThreadPool pool(1);
    for (const auto& [name, stored] : read_safetensors({data, size})) {
      if (!stored) continue;
      stored->widened();
      if (stored->shape.size() == 2) stored->matrix(stored->shape[0], std::identity(), false, pool);
    }
  });
}
