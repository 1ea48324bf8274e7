#pragma once

#include <functional>
#include <unordered_set>

#include "formats/onnx/writer.hpp"

// What the writer's operators use to add ONNX nodes.
namespace tg::onnx {

/// A GraphProto's bytes.
struct EncodedGraph {
  std::string bytes;
};

/// An AttributeProto's bytes.
struct WrittenAttribute {
  WrittenAttribute(const char* name, int64_t value);
  WrittenAttribute(const char* name, int value) : WrittenAttribute(name, int64_t{value}) {}
  WrittenAttribute(const char* name, float value);
  WrittenAttribute(const char* name, const char* value);
  WrittenAttribute(const char* name, const Shape& value);
  WrittenAttribute(const char* name, const EncodedGraph& value);

  std::string bytes;
};

using Names = std::vector<std::string>;

/// What all graphs of one model share.
struct WrittenModel {
  Storage storage;
  int64_t opset = allows(18) ? 18 : storage.opset;
  std::unordered_set<std::string> names;
  int64_t renamed = 0;
  Names obstacles;

  bool allows(int64_t wanted) const { return storage.opset == 0 || wanted <= storage.opset; }
};

/// The number of an element type in TensorProto.DataType.
int64_t element_type_of(DType type);

class OpenAxes;

/// Writes one GraphProto. Tensors are known by name, in this graph and those within it.
class GraphWriter {
 public:
  explicit GraphWriter(WrittenModel& shared) : model(shared) {}

  WrittenModel& model;
  /// If it is set, it stands in for integers().
  std::function<std::string(const Shape&)> list_writer;

  /// `wanted`, or something like it that no tensor has yet.
  std::string fresh_name(const std::string& wanted);
  /// An axis is open if its extent is -1, or if it has a name as in Value::open_axes.
  void add_input(const std::string& name, const TensorType& type, const Names& axes = {});
  void add_output(const std::string& name, const TensorType& type, const Names& axes = {});
  /// Gives `input` through a node that fails if it is larger than `limit`, and is named so.
  std::string guard(const std::string& input, const Shape& limit, const Names& axes);

  /// Adds the nodes of `graph`, whose inputs have the given names, and gives those of its outputs.
  /// Its outputs get `wanted` names where there are any.
  Names add_graph(const Graph& graph, const Names& inputs, const Names& wanted = {},
                  OpenAxes* open = nullptr);

  Names add_node(std::string_view type, const Names& inputs, size_t outputs,
                 const std::vector<WrittenAttribute>& attributes);
  std::string add(std::string_view type, const Names& inputs,
                  const std::vector<WrittenAttribute>& attributes = {}) {
    return add_node(type, inputs, 1, attributes)[0];
  }
  std::string constant(const Tensor& tensor);
  std::string constant(const Shape& shape, int64_t element_type, ByteSpan bytes);
  std::string scalar(DType type, double value);
  std::string integers(const Shape& values);
  /// Throws Unsupported if the file may not have that opset.
  void need_opset(int64_t opset);

  /// The types of the nodes so far.
  Names node_types() const;
  EncodedGraph finish();

 private:
  struct WrittenNode {
    std::string name;
    std::string type;
    Names inputs;
    Names outputs;
    std::vector<WrittenAttribute> attributes;
  };

  void name_result(const std::string& result, const std::string& name, size_t first_node);

  std::string layer_ = "constant";
  std::vector<WrittenNode> nodes_;
  std::string bytes_;  ///< All but the nodes.
};

/// Adds what computes `node`, and gives the names of its outputs. Throws Unsupported if ONNX
/// cannot.
Names write_node(GraphWriter& out, const Graph& graph, const Node& node, const Names& inputs);

/// Adds a constant, and what turns it into its type if it is stored in another.
std::string write_constant(GraphWriter& out, const Value& value);

/// DequantizeLinear of `x`, which has the quantised `type`.
std::string write_dequantise(GraphWriter& out, const std::string& x, const TensorType& type);

}  // namespace tg::onnx
