#pragma once

#include <span>
#include <string>
#include <vector>

#include "tensorglass/model.hpp"

// What the plugin for ONNX Runtime and the delegate for LiteRT share.
namespace tensorglass::hosts {

/// The tensors that pass between some nodes and the rest of the graph.
struct Ports {
  std::vector<int> inputs;
  std::vector<int> outputs;
};

/// A model of ours with the contents of a file that a HostGraph has made.
inline Model model_of(const std::string& file, const std::string& name) {
  return Model::from_bytes({file.begin(), file.end()}, name);
}

/// A host runtime's graph. Values and nodes go by their indices, and each has a name of its own.
class HostGraph {
 public:
  struct Value {
    std::string name;
    bool is_constant = false;
    bool is_output = false;
    bool is_open = false;   ///< Its shape is known only when the model runs.
    bool is_index = false;  ///< It has wide integers, which may decide a shape.
    /// Its present shape, if the host lets users resize any input; else empty.
    std::vector<int64_t> shape;
  };

  struct Node {
    enum class Kind : uint8_t {
      Plain,
      Quantise,  ///< The next two only state the encodings of the nodes beside them.
      Dequantise,
      Compiled,  ///< An NPU call, which the host cannot run.
    };

    std::string name;
    std::string op;
    std::vector<int> inputs;  ///< Without those that are left out.
    std::vector<int> outputs;
    Kind kind = Kind::Plain;
    std::string obstacle;  ///< Why the host must keep it, unless empty.
  };

  virtual ~HostGraph() = default;

  /// The contents of a model file with `some` nodes, which ascend, and those inputs and outputs in
  /// that order.
  virtual std::string model(std::span<const int> some, const Ports& ports) const = 0;
  /// Gives what model() does, with all axes open in the inputs that have a Value::shape.
  virtual std::string resizable_model(std::span<const int> some, const Ports& ports) const {
    return model(some, ports);
  }

  /// What `some` nodes read from outside but for constants, and what they give to the outside.
  Ports ports_of(std::span<const int> some) const;
  /// By value: its node, or -1.
  std::vector<int> producers() const;

  std::vector<Value> values;
  std::vector<Node> nodes;  ///< Each after those whose results it reads.
};

}  // namespace tensorglass::hosts
