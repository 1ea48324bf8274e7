// Reads a .pte file, and decodes and checks the programs of its delegates.
#include "base/error.hpp"
#include "formats/executorch/reader.hpp"
#include "runtime/npu_call.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tg;
  try {
    decode_calls(with_own_target(executorch::read({data, size})), Checks::BoundsOnly);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal) throw;
  }
  return 0;
}
