// Opens a package, parses every plan, and decodes and checks its NPU programs.
// Seed it with the model.tgx of small models, compiled with several shapes and plans.
#include "base/error.hpp"
#include "runtime/npu_call.hpp"
#include "runtime/sections.hpp"
#include "runtime/shapes.hpp"

namespace {

using namespace tg;

/// The strict checks rightly take time by the size of the tensors.
bool is_quick(const Graph& whole) {
  int64_t bytes = 0;
  for_each_graph(whole, [&](const Graph& graph) {
    for (const Value& value : graph.values) bytes += value.type.bytes();
  });
  return bytes < 4 << 20;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Bytes file(data, data + size);
  // No mutation would get past the checksum.
  seal_sections(file);
  try {
    const std::shared_ptr<const Bundle> bundle = Bundle::from_bytes(std::move(file));
    for (size_t index = 0; index < bundle->size(); ++index) {
      TG_ASSERT(choose_variant(*bundle, bundle->input_shapes(index), true) <= index);
      for (Plan& plan : bundle->variant(index).plans) {
        const Checks checks = is_quick(plan.graph) ? Checks::Strict : Checks::BoundsOnly;
        decode_calls({std::move(plan.graph), bundle->target()}, checks);
      }
    }
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal) throw;
  }
  return 0;
}
