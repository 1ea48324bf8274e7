// Any bytes as a TFLite model: read, evaluated if small, written, and read again.

#include "evaluation.hpp"
#include "formats/tflite/reader.hpp"
#include "formats/tflite/writer.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tg;
  const ByteSpan file(data, size);
  Graph graph;
  if (succeeds([&] { graph = tflite::read(file, tflite::input_shapes(file, {})); }) &&
      evaluate_if_quick(graph))
    succeeds([&] { tflite::read(tflite::write(graph)); });
  return 0;
}
