#pragma once

#include <string_view>

#include "formats/input_shapes.hpp"

// The messages of onnx.proto, as far as we use them. Views point into the file's contents.
namespace tg::onnx {

/// A TensorProto, left encoded until a node needs its values.
struct EncodedTensor {
  std::string_view name;
  std::string_view message;
};

struct GraphProto;

struct Attribute {
  std::string_view name;
  /// AttributeProto.AttributeType. Writers may leave out a value that is zero, but not its type.
  enum class Type : uint8_t {
    Undefined,
    Float,
    Int,
    String,
    Tensor,
    Graph,
    Floats,
    Ints,
    Strings,
    Other
  };
  Type type = Type::Undefined;
  float real = 0;
  int64_t integer = 0;
  std::string_view bytes;  ///< A string, or an encoded tensor.
  std::vector<float> reals;
  std::vector<int64_t> integers;
  std::vector<std::string_view> strings;
  std::shared_ptr<const GraphProto> graph;
  /// Within a function: the attribute of the calling node that gives the value.
  std::string_view reference;
};

struct NodeProto {
  std::string_view name;
  std::string_view op_type;
  std::string_view domain;
  std::string_view overload;
  std::vector<std::string_view> inputs;  ///< An empty name stands for an input left out.
  std::vector<std::string_view> outputs;
  std::vector<Attribute> attributes;
  /// The names that its sub-graphs take from outside.
  std::vector<std::string_view> captured;
};

struct ValueInfo {
  std::string_view name;
  int64_t element_type = 0;  ///< TensorProto.DataType; 0 for a sequence, a map or no type.
  std::optional<std::vector<DeclaredAxis>> axes;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<EncodedTensor> initialisers;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<ValueInfo> inner_values;
  bool has_sparse_initialisers = false;
};

struct FunctionProto {
  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  std::optional<int64_t> opset;
  std::vector<Attribute> defaults;
  GraphProto body;
};

struct ModelProto {
  std::optional<int64_t> opset;  ///< The version of the standard operators.
  GraphProto graph;
  std::vector<FunctionProto> functions;
};

inline bool is_standard_domain(std::string_view domain) {
  return domain.empty() || domain == "ai.onnx";
}

ModelProto parse_model(ByteSpan contents);

}  // namespace tg::onnx
