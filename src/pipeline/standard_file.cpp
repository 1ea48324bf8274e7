#include "pipeline/standard_file.hpp"

#include <algorithm>

#include "backends/vendor/file_form.hpp"
#include "base/error.hpp"
#include "formats/model.hpp"
#include "formats/tflite/writer.hpp"
#include "graph/exact_scales.hpp"
#include "graph/nested.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/widen_halves.hpp"
#include "legalise/litert.hpp"
#include "passes/decompose.hpp"
#include "passes/onnx_form.hpp"
#include "passes/simplify.hpp"

namespace tg::pipeline {

namespace {

/// Turns float weights that the model stores in 8 bits or fewer into a Convert of those numbers.
void dequantise_stored_weights(Graph& graph) {
  // A depthwise layer's few weights are reordered as they are written, and so must stay constants.
  const auto takes_as_weights = [&](int reader, ValueId id) {
    const Node& node = graph.nodes[reader];
    const auto* conv = node.as<ops::Conv>();
    return (node.as<ops::FullyConnected>() || (conv && conv->groups == 1)) && node.inputs[1] == id;
  };
  const Uses uses(graph);
  std::vector<Node> nodes;
  for (ValueId id = 0; id < std::ssize(uses.readers); ++id) {
    const Value value = graph.values[id];
    if (!value.origin || uses.readers[id].empty() ||
        !std::ranges::all_of(uses.readers[id],
                             [&](int reader) { return takes_as_weights(reader, id); }) ||
        value.type.dtype != DType::F32 || value.origin->type.dtype != DType::I8)
      continue;
    const ValueId stored = graph.add_constant(value.name + "/stored", *value.origin);
    graph.values[id] = {value.name, value.type};
    nodes.push_back({std::make_shared<ops::Convert>(), {stored}, {id}, {value.name}});
  }
  graph.nodes.insert(graph.nodes.begin(), nodes.begin(), nodes.end());
}

void refuse_exact_scales(const Graph& model) {
  std::vector<std::string> layers;
  for_each_graph(model, [&](const Graph& graph) {
    for (const Node& node : graph.nodes) {
      if (has_exact_scales(graph, node)) layers.push_back(describe(node));
    }
  });
  refuse_if_any(
      "neither ONNX nor TFLite can hold the integer multipliers or tables of these layers", layers);
}

Bytes file_in(quant::Dialect dialect, Graph graph, const onnx::Storage& storage,
              bool is_quantised) {
  refuse_exact_scales(graph);
  if (dialect == quant::Dialect::Qdq) {
    passes::to_onnx_form(graph);
    return onnx::write(graph, storage);
  }
  to_litert_form(graph, is_quantised);
  dequantise_stored_weights(graph);
  return tflite::write(std::move(graph), tflite::Weights::Packed);
}

/// The other format is named only if it holds the graph.
std::string remedy_for_format(quant::Dialect dialect, const Graph& graph, bool is_quantised) {
  const bool is_onnx = dialect == quant::Dialect::Qdq;
  try {
    file_in(is_onnx ? quant::Dialect::Integer : quant::Dialect::Qdq, graph, {}, is_quantised);
    return fmt::format("A .{} file can hold them. Or replace", is_onnx ? "tflite" : "onnx");
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Unsupported) throw;
    return "Replace";
  }
}

}  // namespace

void to_litert_form(Graph& graph, bool is_quantised) {
  passes::decompose(graph);
  if (is_quantised) widen_computed_halves(graph);
  legalise::legalise_for_litert(graph, is_quantised);
}

Bytes standard_file(const Graph& graph, quant::Dialect dialect, const onnx::Storage& storage,
                    bool is_quantised) try {
  return file_in(dialect, graph, storage, is_quantised);
} catch (const Error& error) {
  if (error.kind() != ErrorKind::Unsupported) throw;
  unsupported("{}\n{} the layers, or cut them off with --outputs if they come last", error.what(),
              remedy_for_format(dialect, graph, is_quantised));
}

Bytes vendor_file(const Graph& graph, const Vendor& vendor, const onnx::Storage& storage) try {
  refuse_exact_scales(graph);
  return vendors::write_file(graph, vendor, storage);
} catch (const Error& error) {
  if (error.kind() != ErrorKind::Unsupported) throw;
  unsupported("{}\nReplace the layers, or cut them off with --outputs if they come last",
              error.what());
}

Graph read_back(const Graph& graph, quant::Dialect dialect, bool is_quantised) try {
  Graph read = read_model("", file_in(dialect, graph, {}, is_quantised));
  passes::simplify(read);
  const bool has_same_signature = read.types(read.inputs) == graph.types(graph.inputs) &&
                                  read.types(read.outputs) == graph.types(graph.outputs);
  return has_same_signature ? read : graph;
} catch (const Error& error) {
  // Writing the file says why, if it cannot be written.
  if (error.kind() == ErrorKind::Internal) throw;
  return graph;
}

}  // namespace tg::pipeline
