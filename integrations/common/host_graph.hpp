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
    bool is_open = false;   ///< The value's shape is known only when the model runs.
    bool is_index = false;  ///< The value has wide integers, which may decide a shape.
    /// The value's present shape, if the host lets users resize any input. Otherwise it is empty.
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
    std::vector<int> inputs;  ///< Omitted optional operands are not listed.
    std::vector<int> outputs;
    Kind kind = Kind::Plain;
    std::string obstacle;  ///< Why the host must keep the node, unless empty.
  };

  virtual ~HostGraph() = default;

  /// Gives a model file with the nodes `some`, which are in ascending order, and with the inputs
  /// and outputs of `ports` in their order.
  virtual std::string model(std::span<const int> some, const Ports& ports) const = 0;
  /// Gives what model() does, with all axes open in the inputs that have a Value::shape.
  virtual std::string resizable_model(std::span<const int> some, const Ports& ports) const {
    return model(some, ports);
  }

  /// Finds the values that the nodes `some` read from other nodes, constants apart, and those that
  /// they give to other nodes.
  Ports ports_of(std::span<const int> some) const;
  /// Gives the node that produces each value, or -1.
  std::vector<int> producers() const;

  std::vector<Value> values;
  std::vector<Node> nodes;  ///< The nodes are in topological order.
};

}  // namespace tensorglass::hosts
