#pragma once

#include <functional>
#include <map>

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
  /// Called whenever a large part of the file has been copied.
  std::function<void()> copied;
};

/// The verified graph of an ONNX or TFLite file, told apart by their contents. Errors name `path`.
Graph read_model(const std::string& path, ByteSpan contents, const ReadOptions& options = {});

/// The deployment that alone can run the NPU calls of such a file; empty if the format leaves that
/// open.
std::string_view runtime_of(ByteSpan contents);

}  // namespace tg
