#pragma once

#include <functional>
#include <map>

#include "base/file.hpp"
#include "data/samples/arrays.hpp"
#include "graph/graph.hpp"
#include "tensorglass/custom_operator.hpp"

namespace tg {

struct ReadOptions {
  /// Shapes by input name, from --shape.
  std::map<std::string, Shape> shapes;
  /// The data that the model will run on. It gives the open axes that `shapes` does not, and the
  /// values of inputs that decide shapes.
  const std::vector<NamedArray>* samples = nullptr;
  /// In place of `samples`: the height and width of the images that it will run on.
  Shape image_size;
  /// Told of each assumption that the reader makes.
  std::function<void(const std::string&)> note;
  tensorglass::CustomOperators custom_operators;
  /// The tensors at which the caller will cut the model, if any. What comes after them need not be
  /// supported.
  std::vector<std::string> outputs;
  /// Which of a TFLite model's entry points to read; by default the first.
  std::string signature;
  /// Carries along, as they are, the TFLite operators that we can compute but not write again.
  bool keeps_builtins = false;
  /// The board's file must take its inputs just as the model does. A model whose inputs
  /// lie in memory in another order than that of their axes is then declined.
  bool keeps_ports = false;
  /// If the contents are this file's, large weights stay in it until they are first read.
  std::shared_ptr<const MappedFile> file;
  /// The model will only run on the host's CPU, so block-quantised weights can stay in blocks.
  bool is_for_host = false;
  /// Unless it is 0, the past keys and values of attention are not read from the model's inputs,
  /// but kept as state with room for this many positions.
  int64_t cached_positions = 0;
  /// If it is set, shapes may come from the data, and these are the integers that have been found
  /// to decide them, in the order in which the model needs them. While one is missing, the graph
  /// is a probe, whose only output gives it.
  std::optional<std::vector<Shape>> decided;
};

inline constexpr std::string_view kProbeOutput = "(decides shapes)";

inline bool is_probe(const Graph& graph) {
  return graph.outputs.size() == 1 && graph.values[graph.outputs[0]].name == kProbeOutput;
}

/// The verified graph of an ONNX or TFLite file, told apart by their contents. Errors name `path`.
Graph read_model(const std::string& path, ByteSpan contents, const ReadOptions& options = {});

/// The deployment that alone can run the NPU calls of such a file; empty if the format leaves that
/// open.
std::string_view runtime_of(ByteSpan contents);

}  // namespace tg
