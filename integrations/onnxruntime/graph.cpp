#include "onnxruntime/graph.hpp"

#include <algorithm>
#include <cstring>
#include <memory>
#include <protozero/pbf_writer.hpp>

#include "onnxruntime/departures.hpp"

namespace tensorglass::ort {
namespace {

using protozero::pbf_writer;

// The numbers of onnx.proto's fields and enumerators.
namespace model_field {
enum : uint8_t { kIrVersion = 1, kGraph = 7, kOpset = 8, kOpsetDomain = 1, kOpsetVersion = 2 };
}
namespace graph_field {
enum : uint8_t { kNode = 1, kInitialiser = 5, kInput = 11, kOutput = 12 };
}
namespace node_field {
enum : uint8_t { kInput = 1, kOutput = 2, kName = 3, kOperator = 4, kAttribute = 5, kDomain = 7 };
}
namespace attribute_field {
enum : uint8_t {
  kName = 1,
  kFloat = 2,
  kInt = 3,
  kString = 4,
  kTensor = 5,
  kFloats = 7,
  kInts = 8,
  kStrings = 9,
  kType = 20
};
}
namespace tensor_field {
enum : uint8_t { kExtents = 1, kElement = 2, kName = 8, kRawData = 9 };
}
namespace info_field {
enum : uint8_t {
  kName = 1,
  kType = 2,
  kTensorType = 1,
  kElement = 1,
  kShape = 2,
  kAxis = 1,
  kExtent = 1
};
}
enum Element : uint8_t {
  kFloat32 = 1,
  kInt32 = 6,
  kInt64 = 7,
  kText = 8,
  kFloat16 = 10,
  kFloat64 = 11,
  kBfloat16 = 16
};
constexpr int kIrVersion = 10;
/// ONNX's numbers for the values of AttributeType.
constexpr int kAttributeTypes[] = {0, 2, 7, 1, 6, 3, 8, 5, 4};

template <class Item, class Object, class Fill>
std::vector<Item> list_of(const Object* object, size_t count, const Fill& fill) {
  std::vector<Item> items(count);
  if (count > 0) fill(object, items.data(), count);
  return items;
}

std::vector<int64_t> extents_of(const TensorType* type) {
  return list_of<int64_t>(type, kRank(type), kExtents);
}

/// Gives null for a sequence, a map, or a value of unknown type.
const TensorType* tensor_type_of(const ValueInfo* info) {
  const TypeInfo* type = nullptr;
  if (Status* status = kValueType.try_to(info, &type)) kReleaseStatus(status);
  return type ? kAsTensorType(type) : nullptr;
}

using OwnedType = std::unique_ptr<TensorType, decltype(kReleaseTensorType)>;

void write_tensor(pbf_writer to, const std::string& name, const Value* tensor) {
  const OwnedType type(kTypeOfValue(tensor));
  for (const int64_t extent : extents_of(type.get())) to.add_int64(tensor_field::kExtents, extent);
  to.add_int32(tensor_field::kElement, kElementType(type.get()));
  to.add_string(tensor_field::kName, name);
  if (const size_t bytes = kByteSize(tensor); bytes > 0)
    to.add_bytes(tensor_field::kRawData, static_cast<const char*>(kData(tensor)), bytes);
}

std::string attribute_bytes(const Attribute* attribute, AttributeType type) {
  // ONNX Runtime returns a failure even when it is only asked for the size.
  size_t size = 0;
  if (Status* status = kReadAttribute.try_to(attribute, type, nullptr, 0, &size))
    kReleaseStatus(status);
  std::string bytes(size, '\0');
  if (size > 0) kReadAttribute(attribute, type, bytes.data(), size, &size);
  return bytes;
}

template <class Number>
std::vector<Number> numbers_in(const std::string& bytes) {
  std::vector<Number> numbers(bytes.size() / sizeof(Number));
  if (!numbers.empty()) std::memcpy(numbers.data(), bytes.data(), numbers.size() * sizeof(Number));
  return numbers;
}

void write_attribute(pbf_writer to, const Attribute* attribute) {
  using enum AttributeType;
  const AttributeType type = kAttributeType(attribute);
  if (type == Graph) throw std::runtime_error("it holds graphs of its own");
  if (type <= Undefined || type > Tensor)
    throw std::runtime_error("it has an attribute of an unknown kind");
  to.add_string(attribute_field::kName, kAttributeName(attribute));
  to.add_int32(attribute_field::kType, kAttributeTypes[static_cast<int>(type)]);
  if (type == Tensor) {
    const std::unique_ptr<Value, decltype(kReleaseValue)> tensor(kAttributeTensor(attribute));
    return write_tensor({to, attribute_field::kTensor}, "", tensor.get());
  }
  const std::string bytes = attribute_bytes(attribute, type);
  if (type == Int || type == Ints) {
    for (const int64_t number : numbers_in<int64_t>(bytes))
      to.add_int64(type == Int ? attribute_field::kInt : attribute_field::kInts, number);
  } else if (type == Float || type == Floats) {
    for (const float number : numbers_in<float>(bytes))
      to.add_float(type == Float ? attribute_field::kFloat : attribute_field::kFloats, number);
  } else if (type == String) {
    to.add_string(attribute_field::kString, bytes.c_str());
  } else {
    for (size_t at = 0; at < bytes.size(); at += std::strlen(&bytes[at]) + 1)
      to.add_string(attribute_field::kStrings, &bytes[at]);
  }
}

void write_input(pbf_writer to, const std::string& name, const TensorType* type) {
  // A nested writer drops a message that is empty, as are a scalar's shape and an open axis.
  std::string shape;
  for (const int64_t extent : extents_of(type)) {
    std::string axis;
    if (extent >= 0) pbf_writer(axis).add_int64(info_field::kExtent, extent);
    pbf_writer(shape).add_message(info_field::kAxis, axis);
  }
  to.add_string(info_field::kName, name);
  pbf_writer outer(to, info_field::kType);
  pbf_writer inner(outer, info_field::kTensorType);
  inner.add_int32(info_field::kElement, kElementType(type));
  inner.add_message(info_field::kShape, shape);
}

std::map<std::string, int64_t> opsets_of(const Graph* graph) {
  std::vector<const char*> domains(kOpsetCount(graph));
  std::vector<int64_t> versions(domains.size());
  kOpsets(graph, domains.data(), versions.data(), domains.size());
  std::map<std::string, int64_t> opsets;
  for (size_t i = 0; i < domains.size(); ++i) opsets[domains[i]] = versions[i];
  return opsets;
}

NodeFacts::Input facts_of(const ValueInfo* info) {
  constexpr size_t kShortBytes = 64;
  const TensorType* type = info ? tensor_type_of(info) : nullptr;
  if (!type) return {};
  const auto element = kElementType(type);
  NodeFacts::Input input{
      true,
      element == kFloat32 || element == kFloat16 || element == kFloat64 || element == kBfloat16,
      extents_of(type)};
  const Value* constant = element == kFloat32 && kIsConstant(info) ? kInitialiser(info) : nullptr;
  if (const size_t bytes = constant ? kByteSize(constant) : 0; bytes > 0 && bytes <= kShortBytes)
    input.numbers = numbers_in<float>({static_cast<const char*>(kData(constant)), bytes});
  return input;
}

NodeFacts facts_of(const Node* node, int64_t opset) {
  NodeFacts facts{kOperator(node), opset};
  for (const ValueInfo* info : inputs_of(node)) facts.inputs.push_back(facts_of(info));
  for (const Attribute* attribute :
       list_of<const Attribute*>(node, kAttributeCount(node), kAttributes)) {
    const AttributeType type = kAttributeType(attribute);
    if (type == AttributeType::Int || type == AttributeType::Ints)
      facts.integers[kAttributeName(attribute)] =
          numbers_in<int64_t>(attribute_bytes(attribute, type));
    if (type == AttributeType::String) {
      const std::string bytes = attribute_bytes(attribute, type);
      facts.words[kAttributeName(attribute)] = bytes.substr(0, bytes.find('\0'));
    }
  }
  return facts;
}

}  // namespace

std::vector<const ValueInfo*> inputs_of(const Node* node) {
  return list_of<const ValueInfo*>(node, kInputCount(node), kInputs);
}

std::vector<const ValueInfo*> outputs_of(const Node* node) {
  return list_of<const ValueInfo*>(node, kOutputCount(node), kOutputs);
}

std::vector<int64_t> shape_of(const Value* tensor) {
  return extents_of(OwnedType(kTypeOfValue(tensor)).get());
}

OnnxGraph::OnnxGraph(const Graph* graph)
    : originals(list_of<const ort::Node*>(graph, kNodeCount(graph), kNodes)),
      opsets_(opsets_of(graph)) {
  for (const ort::Node* original : originals) add(original);
}

int OnnxGraph::id_of(const ValueInfo* info) {
  const auto [known, is_new] = ids_.try_emplace(kValueName(info), std::ssize(values));
  if (!is_new) return known->second;
  infos_.push_back(info);
  Value& value = values.emplace_back(Value{known->first, kIsConstant(info), kIsGraphOutput(info)});
  if (const TensorType* type = tensor_type_of(info)) {
    const std::vector<int64_t> extents = extents_of(type);
    // An unknown rank reads as 0.
    value.is_open = extents.empty() || std::ranges::min(extents) < 0;
    value.is_index = kElementType(type) == kInt32 || kElementType(type) == kInt64;
  }
  return known->second;
}

void OnnxGraph::add(const ort::Node* original) {
  Node& node = nodes.emplace_back(Node{kNodeName(original), kOperator(original)});
  pbf_writer proto(protos_.emplace_back());
  const auto take = [&](const std::vector<const ValueInfo*>& infos, uint8_t field,
                        std::vector<int>& ids) {
    for (const ValueInfo* info : infos) {
      proto.add_string(field, info ? values[ids.emplace_back(id_of(info))].name : "");
      const TensorType* type = info ? tensor_type_of(info) : nullptr;
      if (info && (!type || kElementType(type) == kText))
        node.obstacle = "it has an operand that is no tensor of numbers";
    }
  };
  take(inputs_of(original), node_field::kInput, node.inputs);
  take(outputs_of(original), node_field::kOutput, node.outputs);
  if (node.name.empty()) node.name = node.outputs.empty() ? node.op : values[node.outputs[0]].name;
  if (node_names_.contains(node.name)) node.name += "#" + std::to_string(nodes.size());
  node_names_.insert(node.name);
  if (node.op == "QuantizeLinear" && !node.inputs.empty()) node.kind = Node::Kind::Quantise;
  if (node.op == "DequantizeLinear") node.kind = Node::Kind::Dequantise;
  if (const char* provider = kProviderOfNode(original); provider && *provider)
    node.obstacle = std::string(provider) + " has taken it";
  proto.add_string(node_field::kName, node.name);
  proto.add_string(node_field::kOperator, node.op);
  proto.add_string(node_field::kDomain, kDomain(original));
  try {
    for (const Attribute* attribute :
         list_of<const Attribute*>(original, kAttributeCount(original), kAttributes))
      write_attribute({proto, node_field::kAttribute}, attribute);
  } catch (const std::runtime_error& error) {
    node.obstacle = error.what();
  }
  if (node.obstacle.empty() && std::string_view(kDomain(original)).empty())
    node.obstacle = departure(facts_of(original, opsets_[""]));
}

std::string OnnxGraph::model(std::span<const int> some, const hosts::Ports& ports) const {
  std::string file;
  pbf_writer model(file);
  model.add_int64(model_field::kIrVersion, kIrVersion);
  for (const auto& [domain, version] : opsets_) {
    pbf_writer opset(model, model_field::kOpset);
    opset.add_string(model_field::kOpsetDomain, domain);
    opset.add_int64(model_field::kOpsetVersion, version);
  }
  pbf_writer graph(model, model_field::kGraph);
  std::set<int> written;
  for (const int index : some) {
    graph.add_message(graph_field::kNode, protos_[index]);
    for (const int id : nodes[index].inputs) {
      if (values[id].is_constant && written.insert(id).second)
        write_tensor({graph, graph_field::kInitialiser}, values[id].name, kInitialiser(infos_[id]));
    }
  }
  for (const int id : ports.inputs)
    write_input({graph, graph_field::kInput}, values[id].name, tensor_type_of(infos_[id]));
  for (const int id : ports.outputs)
    pbf_writer(graph, graph_field::kOutput).add_string(info_field::kName, values[id].name);
  graph.commit();
  return file;
}

}  // namespace tensorglass::ort
