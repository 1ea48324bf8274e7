// Reads an ONNX model and, if it is small enough to be quick, runs it and stores it as text.
// Seed it with small models, such as those that tests/outside/support/onnx_cases.py generates.
#include "base/error.hpp"
#include "formats/onnx/reader.hpp"
#include "graph/ops/loop.hpp"
#include "graph/text.hpp"

namespace {

using namespace tg;

/// Loops may rightly take long under the sanitizers, and so may large tensors.
bool is_quick(const Graph& graph) {
  int64_t elements = 0;
  for (const Value& value : graph.values) elements += value.type.elements();
  for (const Node& node : graph.nodes) {
    if (node.as<ops::Loop>()) return false;
    for (const Subgraph& inner : subgraphs(*node.op)) {
      if (!is_quick(*inner)) return false;
    }
  }
  return elements < 50000;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    const Graph graph = onnx::read({data, size});
    if (!is_quick(graph)) return 0;
    Blobs blobs;
    to_text(graph, blobs);
    std::vector<Tensor> inputs;
    for (const ValueId id : graph.inputs) inputs.push_back(Tensor::zeros(graph.type(id)));
    evaluate(graph, inputs);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal) throw;
  }
  return 0;
}
