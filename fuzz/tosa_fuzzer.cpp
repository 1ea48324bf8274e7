// Any bytes as a TOSA model: read, and evaluated if small.

#include "evaluation.hpp"
#include "formats/tosa/reader.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tg;
  Graph graph;
  if (succeeds([&] { graph = tosa::read({data, size}); })) evaluate_if_quick(graph);
  return 0;
}
