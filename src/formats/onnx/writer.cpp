#include "formats/onnx/writer.hpp"

#include <algorithm>
#include <protozero/pbf_writer.hpp>
#include <utility>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/hash.hpp"
#include "base/math.hpp"
#include "base/text.hpp"
#include "formats/onnx/open_axes.hpp"
#include "formats/onnx/writer_graph.hpp"
#include "graph/nested.hpp"
#include "graph/ops/trim.hpp"
#include "graph/state.hpp"

namespace tg::onnx {
namespace {

using protozero::pbf_writer;

// Field numbers, from onnx.proto.
enum ModelField { kIrVersion = 1, kProducer = 2, kGraph = 7, kOpsets = 8, kOpsetVersion = 2 };
enum GraphField { kNodes = 1, kGraphName = 2, kInitialisers = 5, kInputs = 11, kOutputs = 12 };
enum NodeField { kNodeInputs = 1, kNodeOutputs = 2, kNodeName = 3, kOpType = 4, kAttributes = 5 };
enum AttributeField {
  kAttributeName = 1,
  kFloat = 2,
  kInt = 3,
  kString = 4,
  kSubgraph = 6,
  kInts = 8,
  kAttributeType = 20
};
enum TensorField {
  kDims = 1,
  kDataType = 2,
  kInt64Data = 7,
  kTensorName = 8,
  kRawData = 9,
  kExternalData = 13,
  kDataLocation = 14
};
enum ValueField {
  kValueName = 1,
  kValueType = 2,
  kTensorType = 1,
  kElementType = 1,
  kShape = 2,
  kAxes = 1,
  kExtent = 1,
  kSymbol = 2
};

enum AttributeType { kIsFloat = 1, kIsInt = 2, kIsString = 3, kIsGraph = 5, kIsInts = 7 };

pbf_writer start_attribute(std::string& bytes, const char* name, AttributeType type) {
  pbf_writer out(bytes);
  out.add_string(kAttributeName, name);
  out.add_int32(kAttributeType, type);
  return out;
}

std::string value_info(const std::string& name, const TensorType& type, const Names& axes) {
  // Built from the inside out, since a nested writer would drop the empty shape of a scalar.
  std::string shape;
  for (size_t i = 0; i < type.shape.size(); ++i) {
    std::string axis;
    const std::string symbol = i < axes.size() ? axes[i] : "";
    if (symbol.empty() && type.shape[i] >= 0) pbf_writer(axis).add_int64(kExtent, type.shape[i]);
    if (!symbol.empty() && symbol != "?") pbf_writer(axis).add_string(kSymbol, symbol);
    pbf_writer(shape).add_message(kAxes, axis);
  }
  std::string tensor;
  pbf_writer(tensor).add_int64(kElementType, element_type_of(type.dtype));
  pbf_writer(tensor).add_message(kShape, shape);
  std::string either;
  pbf_writer(either).add_message(kTensorType, tensor);
  std::string info;
  pbf_writer(info).add_string(kValueName, name);
  pbf_writer(info).add_message(kValueType, either);
  return info;
}

/// Smaller constants stay in the model, since some decide shapes.
constexpr size_t kLeastExternalBytes = 1024;

void add_external(ByteSpan bytes, ExternalData& file, pbf_writer& tensor) {
  enum EntryField { kKey = 1, kValue = 2 };
  // Runtimes map the constants that start on a page.
  constexpr int64_t kPageBytes = 4096;
  const auto [place, is_new] = file.offsets.try_emplace(
      content_hash(bytes), round_up(std::ssize(file.contents), kPageBytes));
  if (is_new) {
    file.contents.resize(place->second);
    append_bytes(file.contents, bytes);
  }
  for (const auto& [key, value] :
       {std::pair("location", file.name), std::pair("offset", std::to_string(place->second)),
        std::pair("length", std::to_string(bytes.size()))}) {
    pbf_writer entry(tensor, kExternalData);
    entry.add_string(kKey, key);
    entry.add_string(kValue, value);
  }
  tensor.add_int32(kDataLocation, 1);
}

}  // namespace

bool needs_external_data(const Graph& graph) {
  // The rest is for nodes and names.
  constexpr int64_t kMostConstantBytes = kMaxFileBytes - (64 << 20);
  int64_t bytes = 0;
  for_each_graph(graph, [&](const Graph& each) {
    for (const Value& value : each.values)
      bytes += value.origin          ? value.origin->type.bytes()
               : value.is_constant() ? value.type.bytes()
                                     : 0;
  });
  return bytes > kMostConstantBytes;
}

WrittenAttribute::WrittenAttribute(const char* name, int64_t value) {
  start_attribute(bytes, name, kIsInt).add_int64(kInt, value);
}

WrittenAttribute::WrittenAttribute(const char* name, float value) {
  start_attribute(bytes, name, kIsFloat).add_float(kFloat, value);
}

WrittenAttribute::WrittenAttribute(const char* name, const char* value) {
  start_attribute(bytes, name, kIsString).add_string(kString, value);
}

WrittenAttribute::WrittenAttribute(const char* name, const Shape& value) {
  pbf_writer out = start_attribute(bytes, name, kIsInts);
  for (const int64_t entry : value) out.add_int64(kInts, entry);
}

WrittenAttribute::WrittenAttribute(const char* name, const EncodedGraph& value) {
  start_attribute(bytes, name, kIsGraph).add_message(kSubgraph, value.bytes);
}

void ChannelsFirst::fields(FieldVisitor& visitor) {
  std::string inner_name(inner->name());
  visitor.field("inner", inner_name);
  inner->clone()->fields(visitor);
}

void ChannelsFirst::evaluate(Tensors, Tensors) const { TG_ASSERT(!obstacle({}, {})); }

int64_t element_type_of(DType type) {
  constexpr int64_t kNumbers[] = {10, 1,  11, 3,  2, 5, 4,
                                  6,  12, 7,  13, 9, 16};  // In the order of DType.
  static_assert(std::size(kNumbers) == static_cast<size_t>(DType::BF16) + 1);
  return kNumbers[static_cast<size_t>(type)];
}

std::string GraphWriter::fresh_name(const std::string& wanted) {
  std::string name = wanted;
  while (name.empty() || !model.names.insert(name).second)
    name = fmt::format("{}_{}", wanted, ++model.renamed);
  return name;
}

void GraphWriter::add_input(const std::string& name, const TensorType& type, const Names& axes) {
  pbf_writer(bytes_).add_message(kInputs, value_info(name, type, axes));
}

void GraphWriter::add_output(const std::string& name, const TensorType& type, const Names& axes) {
  pbf_writer(bytes_).add_message(kOutputs, value_info(name, type, axes));
}

std::string GraphWriter::guard(const std::string& input, const Shape& limit, const Names& axes) {
  layer_ = fmt::format("{} may be at most {}", input, list_text(limit));
  // With one open axis, what lies past its limit is appended in a shape that holds nothing.
  if (std::ranges::count(axes, "") + 1 == std::ssize(axes)) {
    const int64_t axis = std::ranges::find_if_not(axes, &std::string::empty) - axes.begin();
    Shape empty = limit;
    empty[axis] = 0;
    const std::string excess =
        add("Slice", {input, integers({limit[axis]}), integers({INT64_MAX}), integers({axis})});
    return add("Concat", {input, add("Reshape", {excess, integers(empty)}, {{"allowzero", 1}})},
               {{"axis", axis}});
  }
  return add("Reshape", {input, add("Min", {add("Shape", {input}), integers(limit)})});
}

Names GraphWriter::add_node(std::string_view type, const Names& inputs, size_t outputs,
                            const std::vector<WrittenAttribute>& attributes) {
  Names results;
  while (results.size() < outputs)
    results.push_back(fresh_name(fmt::format("{}/{}", layer_, type)));
  // Nodes have names of their own, apart from tensors'; a prefix keeps them apart in our set.
  nodes_.push_back(
      {fresh_name(" " + layer_).substr(1), std::string(type), inputs, results, attributes});
  return results;
}

std::string GraphWriter::constant(const Tensor& tensor) {
  return constant(tensor.type.shape, element_type_of(tensor.type.dtype), tensor.bytes());
}

std::string GraphWriter::constant(const Shape& shape, int64_t element_type, ByteSpan bytes) {
  std::string name = fresh_name(layer_ + "/constant");
  pbf_writer graph(bytes_);
  pbf_writer out(graph, kInitialisers);
  for (const int64_t extent : shape) out.add_int64(kDims, extent);
  out.add_int64(kDataType, element_type);
  out.add_string(kTensorName, name);
  if (model.storage.external && bytes.size() >= kLeastExternalBytes) {
    add_external(bytes, *model.storage.external, out);
    return name;
  }
  if (std::ssize(bytes_) + std::ssize(bytes) >= kMaxFileBytes)
    unsupported("the model passes the {} that one ONNX file holds", size_text(kMaxFileBytes));
  if (!bytes.empty()) out.add_bytes(kRawData, as_text(bytes).data(), bytes.size());
  return name;
}

std::string GraphWriter::scalar(DType type, double value) {
  const Tensor tensor = Tensor::zeros({type});
  tensor.set_doubles({&value, 1});
  return constant(tensor);
}

std::string GraphWriter::integers(const Shape& values) {
  if (list_writer) return list_writer(values);
  // Not as raw bytes: RKNN-Toolkit2 edits such lists in place, and fails on read-only ones.
  std::string name = fresh_name(layer_ + "/constant");
  pbf_writer graph(bytes_);
  pbf_writer out(graph, kInitialisers);
  out.add_int64(kDims, std::ssize(values));
  out.add_int64(kDataType, element_type_of(DType::I64));
  out.add_packed_int64(kInt64Data, values.begin(), values.end());
  out.add_string(kTensorName, name);
  return name;
}

void GraphWriter::need_opset(int64_t opset) {
  if (!model.allows(opset))
    unsupported("it needs opset {}, and the file may have {}", opset, model.storage.opset);
  model.opset = std::max(model.opset, opset);
}

Names GraphWriter::node_types() const {
  Names types;
  for (const WrittenNode& node : nodes_) types.push_back(node.type);
  return types;
}

/// Renames a result of the nodes from `first_node` on, which nothing else reads yet; else copies
/// it.
void GraphWriter::name_result(const std::string& result, const std::string& name,
                              size_t first_node) {
  const auto own = std::span(nodes_).subspan(first_node);
  const bool is_new = std::any_of(own.begin(), own.end(), [&](const WrittenNode& node) {
    return std::count(node.outputs.begin(), node.outputs.end(), result);
  });
  if (!is_new) {
    add("Identity", {result});
    nodes_.back().outputs = {name};
    return;
  }
  for (WrittenNode& node : own) {
    for (Names* list : {&node.inputs, &node.outputs})
      std::replace(list->begin(), list->end(), result, name);
  }
}

Names GraphWriter::add_graph(const Graph& graph, const Names& inputs, const Names& wanted,
                             OpenAxes* open) {
  Names names(graph.values.size());
  Names promised(graph.values.size());
  for (size_t i = 0; i < inputs.size(); ++i) names[graph.inputs[i]] = inputs[i];
  for (size_t i = 0; i < wanted.size(); ++i) promised[graph.outputs[i]] = wanted[i];
  const auto names_of = [&](const std::vector<ValueId>& ids) {
    Names found;
    for (const ValueId id : ids) {
      const Value& value = graph.values[id];
      if (names[id].empty() && value.is_constant())
        names[id] = open ? open->write_constant(id, names) : write_constant(*this, value);
      found.push_back(names[id]);
    }
    return found;
  };
  for (const Node& node : graph.nodes) {
    layer_ = node.layer() + "/operand";
    const Names operands = names_of(node.inputs);
    layer_ = node.layer();
    const size_t first_node = nodes_.size();
    try {
      const Names results = open ? open->write_node(&node - graph.nodes.data(), operands, names)
                                 : write_node(*this, graph, node, operands);
      for (size_t i = 0; i < results.size(); ++i) {
        const ValueId id = node.outputs[i];
        const bool only_passes_on = promised[id].empty() && nodes_.size() == first_node;
        names[id] = only_passes_on         ? results[i]
                    : promised[id].empty() ? fresh_name(graph.values[id].name)
                                           : promised[id];
        if (!only_passes_on) name_result(results[i], names[id], first_node);
      }
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Unsupported) throw;
      if (open) unsupported("at {}, {}", describe(node), error.what());
      model.obstacles.push_back(fmt::format("{}: {}", describe(node), error.what()));
    }
  }
  Names outputs = names_of(graph.outputs);
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (outputs[i] != wanted[i])
      name_result(std::exchange(outputs[i], wanted[i]), wanted[i], nodes_.size());
  }
  return outputs;
}

EncodedGraph GraphWriter::finish() {
  pbf_writer graph(bytes_);
  graph.add_string(kGraphName, fresh_name("graph"));
  for (const WrittenNode& node : nodes_) {
    pbf_writer out(graph, kNodes);
    for (const std::string& name : node.inputs) out.add_string(kNodeInputs, name);
    for (const std::string& name : node.outputs) out.add_string(kNodeOutputs, name);
    out.add_string(kNodeName, node.name);
    out.add_string(kOpType, node.type);
    for (const WrittenAttribute& attribute : node.attributes)
      out.add_message(kAttributes, attribute.bytes);
  }
  return {std::move(bytes_)};
}

OpenFile write_open(std::span<const Graph> graphs, std::span<const Shape> limits,
                    const Storage& storage) {
  const Graph& graph = graphs[0];
  if (has_state(graph)) unsupported("ONNX cannot hold a model's state; write a .tflite file");
  WrittenModel model{storage};
  GraphWriter out(model);
  const auto open = graphs.size() > 1 ? std::make_unique<OpenAxes>(out, graphs) : nullptr;
  const auto axes_of = [&](ValueId id) { return open ? open->axes_of(id) : Names(); };
  const Uses uses(graph);
  Names port_names(graph.values.size());
  const auto ports = [&](const std::vector<ValueId>& ids) {
    Names names;
    for (const ValueId id : ids) {
      if (port_names[id].empty()) port_names[id] = out.fresh_name(graph.values[id].name);
      names.push_back(port_names[id]);
    }
    return names;
  };
  Names inputs = ports(graph.inputs);
  for (size_t i = 0; i < inputs.size(); ++i)
    out.add_input(inputs[i], graph.type(graph.inputs[i]), axes_of(graph.inputs[i]));
  const Names wanted = ports(graph.outputs);
  for (size_t i = 0; i < limits.size(); ++i) {
    if (!open->changes_shape(graph.inputs[i])) continue;
    if (std::ranges::count(wanted, inputs[i]) > 0) unsupported("an input is also an output");
    inputs[i] = out.guard(inputs[i], limits[i], axes_of(graph.inputs[i]));
  }
  const Names outputs = out.add_graph(graph, inputs, wanted, open.get());
  refuse_if_any("these operators cannot be written as ONNX", model.obstacles);
  for (size_t i = 0; i < outputs.size(); ++i) {
    TensorType type = graph.type(graph.outputs[i]);
    const int producer = uses.producer[graph.outputs[i]];
    if (const auto* trim =
            producer == Uses::kNoProducer ? nullptr : graph.nodes[producer].as<ops::Trim>())
      type.shape[trim->axis] = -1;
    out.add_output(outputs[i], type, axes_of(graph.outputs[i]));
  }
  std::string bytes;
  pbf_writer file(bytes);
  file.add_int64(kIrVersion, model.opset < 15   ? 7
                             : model.opset < 19 ? 8
                             : model.opset < 21 ? 9
                                                : 10);
  file.add_string(kProducer, "tensorglass");
  file.add_message(kGraph, out.finish().bytes);
  pbf_writer(file, kOpsets).add_int64(kOpsetVersion, model.opset);
  return {{bytes.begin(), bytes.end()}, open && open->has_tables()};
}

Bytes write(const Graph& graph, const Storage& storage) {
  return write_open({&graph, 1}, {}, storage).bytes;
}

Names written_operators(const Graph& graph, const Node& node, const Storage& storage) {
  WrittenModel model{storage};
  GraphWriter out(model);
  write_node(out, graph, node, Names(node.inputs.size(), "operand"));
  return out.node_types();
}

}  // namespace tg::onnx
