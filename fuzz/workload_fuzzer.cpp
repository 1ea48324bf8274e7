// Parses and verifies the scheduler's text form. Seed it with what `--dump-after lower` prints.
#include "base/error.hpp"
#include "compiler/workload_text.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    // A dump leaves its blobs out, so each number stands for that many times 16 zeros.
    const auto zeros = [](int64_t number) {
      return std::make_shared<tg::TensorBytes>(16 * (number & 0xFF));
    };
    to_text(tg::compiler::parse_workload(tg::as_text({data, size}), zeros));
  } catch (const tg::Error& error) {
    if (error.kind() == tg::ErrorKind::Internal) throw;
  }
  return 0;
}
