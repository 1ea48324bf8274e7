#include "litert/graph.hpp"

#include <algorithm>
#include <cstring>
#include <functional>
#include <map>
#include <set>

#include "litert/options.hpp"
#include "tensorglass/error.hpp"

namespace tensorglass::litert {
namespace {

constexpr const char* kEthosU = "ethos-u";
/// An NPU call takes its commands, its constants, two scratch tensors, and then its data.
constexpr size_t kFirstScratch = 2;
constexpr size_t kFirstData = 4;
constexpr const char* kArenaPlan = "OfflineMemoryAllocation";
constexpr size_t kArenaPlanHeader = 3;
constexpr int kSchemaVersion = 3;
constexpr size_t kBufferAlignment = 16;

std::optional<fb::TensorType> file_type(Type type) {
  using enum fb::TensorType;
  static const std::map<Type, fb::TensorType> kTypes = {
      {Type::Float32, FLOAT32}, {Type::Int32, INT32},     {Type::Uint8, UINT8},
      {Type::Int64, INT64},     {Type::Bool, BOOL},       {Type::Int16, INT16},
      {Type::Int8, INT8},       {Type::Float16, FLOAT16}, {Type::Float64, FLOAT64}};
  return kTypes.contains(type) ? std::optional(kTypes.at(type)) : std::nullopt;
}

bool is_plain(const Tensor& tensor) {
  return file_type(tensor.type) && tensor.shape && !tensor.sparsity && !tensor.is_variable &&
         tensor.quantisation.kind <= Quantised::Affine;
}

template <class Wanted, class T>
std::vector<Wanted> copy_of(Array<T>* array) {
  return array ? std::vector<Wanted>(array->items().begin(), array->items().end())
               : std::vector<Wanted>();
}

std::vector<int32_t> read_arena_plan(Context& context) {
  const char* data = nullptr;
  size_t bytes = 0;
  if (context.metadata(&context, kArenaPlan, &data, &bytes) != Status::Ok ||
      bytes / sizeof(int32_t) <= kArenaPlanHeader)
    return {};
  std::vector<int32_t> offsets(bytes / sizeof(int32_t) - kArenaPlanHeader);
  std::memcpy(offsets.data(), data + kArenaPlanHeader * sizeof(int32_t),
              offsets.size() * sizeof(int32_t));
  return offsets;
}

class FileWriter {
 public:
  FileWriter(const Context& context, const TfliteGraph& graph, bool is_resizable)
      : context_(context), graph_(graph), is_resizable_(is_resizable) {
    buffers_.push_back(fb::CreateBuffer(builder_));
  }

  std::vector<int> tensors(const std::vector<int>& ids, bool are_inputs = false) {
    std::vector<int> indices;
    for (const int id : ids) {
      if (id != kLeftOut && indices_.try_emplace(id, std::ssize(tensors_)).second)
        add_tensor(id, are_inputs);
      indices.push_back(id == kLeftOut ? kLeftOut : indices_[id]);
    }
    return indices;
  }

  void add_operator(const TfliteGraph::Original& original, const std::vector<int>& results) {
    const auto code = static_cast<fb::BuiltinOperator>(original.code);
    const bool is_call = code == fb::BuiltinOperator::CUSTOM;
    const std::vector<int> inputs = tensors(original.inputs);
    const std::vector<int> outputs = tensors(results);
    const WrittenOptions options =
        is_call ? WrittenOptions() : write_options(code, original.options, builder_).value();
    operators_.push_back(fb::CreateOperatorDirect(builder_, codes_.size(), &inputs, &outputs,
                                                  options.type, options.table));
    const auto short_code =
        static_cast<int8_t>(std::min(code, fb::BuiltinOperator::PLACEHOLDER_FOR_GREATER_OP_CODES));
    codes_.push_back(
        fb::CreateOperatorCodeDirect(builder_, short_code, is_call ? kEthosU : nullptr, 1, code));
  }

  /// A stream's addresses rely on where the model's compiler has put the tensors.
  void add_arena_plan(const std::vector<int32_t>& offsets) {
    std::vector<int32_t> words{0, 1, static_cast<int32_t>(tensors_.size())};
    words.resize(kArenaPlanHeader + tensors_.size(), -1);
    for (const auto& [id, index] : indices_) {
      if (id < std::ssize(offsets)) words[kArenaPlanHeader + index] = offsets[id];
    }
    metadata_.push_back(fb::CreateMetadataDirect(
        builder_, kArenaPlan, add_buffer(words.data(), words.size() * sizeof(int32_t))));
  }

  std::string finish(const std::vector<int>& inputs, const std::vector<int>& outputs) {
    const std::vector subgraphs{
        fb::CreateSubGraphDirect(builder_, &tensors_, &inputs, &outputs, &operators_)};
    fb::FinishModelBuffer(
        builder_, fb::CreateModelDirect(builder_, kSchemaVersion, &codes_, &subgraphs, nullptr,
                                        &buffers_, nullptr, &metadata_));
    return {reinterpret_cast<const char*>(builder_.GetBufferPointer()), builder_.GetSize()};
  }

 private:
  uint32_t add_buffer(const void* data, size_t bytes) {
    constexpr size_t kRoomForTables = size_t{64} << 20;
    if (builder_.GetSize() + bytes > FLATBUFFERS_MAX_BUFFER_SIZE - kRoomForTables)
      throw Error(ErrorKind::Unsupported, "the model's constants take more than 2 GiB");
    builder_.ForceVectorAlignment(bytes, 1, kBufferAlignment);
    buffers_.push_back(fb::CreateBuffer(
        builder_, builder_.CreateVector(static_cast<const uint8_t*>(data), bytes)));
    return buffers_.size() - 1;
  }

  void add_tensor(int id, bool is_input) {
    const Tensor& tensor = context_.tensors[id];
    flatbuffers::Offset<fb::QuantizationParameters> quantisation;
    if (const Affine* affine =
            tensor.quantisation.kind == Quantised::Affine ? tensor.quantisation.affine : nullptr) {
      const auto scales = copy_of<float>(affine->scales);
      auto zero_points = copy_of<int64_t>(affine->zero_points);
      // LiteRT keeps one zero point where all channels have the same.
      if (zero_points.size() == 1) zero_points.resize(scales.size(), zero_points[0]);
      quantisation = fb::CreateQuantizationParametersDirect(builder_, nullptr, nullptr, &scales,
                                                            &zero_points, 0, 0, affine->axis);
    }
    const bool has_data = graph_.values[id].is_constant && tensor.bytes > 0;
    const uint32_t buffer = has_data ? add_buffer(tensor.data, tensor.bytes) : 0;
    auto shape = copy_of<int>(tensor.shape);
    auto open_shape = copy_of<int>(is_input ? nullptr : tensor.open_shape);
    if (is_input && is_resizable_ && !graph_.values[id].shape.empty()) {
      // Converters write a dynamic axis as -1.
      open_shape.assign(shape.size(), -1);
      shape.assign(shape.size(), 1);
    }
    tensors_.push_back(fb::CreateTensorDirect(
        builder_, &shape, file_type(tensor.type).value(), buffer, graph_.values[id].name.c_str(),
        quantisation, false, 0, open_shape.empty() ? nullptr : &open_shape, true));
  }

  const Context& context_;
  const TfliteGraph& graph_;
  bool is_resizable_;
  flatbuffers::FlatBufferBuilder builder_;
  std::map<int, int> indices_;  ///< Maps each value to its tensor index in the file.
  std::vector<flatbuffers::Offset<fb::Tensor>> tensors_;
  std::vector<flatbuffers::Offset<fb::Buffer>> buffers_;
  std::vector<flatbuffers::Offset<fb::OperatorCode>> codes_;
  std::vector<flatbuffers::Offset<fb::Operator>> operators_;
  std::vector<flatbuffers::Offset<fb::Metadata>> metadata_;
};

}  // namespace

TfliteGraph::TfliteGraph(Context& context) : context_(context) {
  std::set<std::string> names;
  for (const Tensor& tensor : std::span(context.tensors, context.tensor_count)) {
    std::string name = tensor.name ? tensor.name : "";
    if (name.empty() || !names.insert(name).second) name += "#" + std::to_string(values.size());
    const auto open_shape = copy_of<int>(tensor.open_shape);
    values.push_back({.name = name,
                      .is_constant = tensor.allocation == Allocation::ReadOnly &&
                                     (tensor.data || tensor.bytes == 0),
                      .is_open = std::ranges::count(open_shape, -1) > 0,
                      .is_index = tensor.type == Type::Int32 || tensor.type == Type::Int64});
  }
  Ints* plan = nullptr;
  if (context.execution_plan(&context, &plan) != Status::Ok)
    throw Error(ErrorKind::Fault, "LiteRT gives no execution plan");
  for (const int number : copy_of<int>(plan)) add(number);
  // The model's outputs show only once nodes are being replaced. Until then they are what no node
  // reads.
  for (const Node& node : nodes) {
    for (const int id : node.inputs) values[id].is_output = false;
    for (const int id : node.outputs) values[id].is_output = true;
  }
  if (std::ranges::count(nodes, Node::Kind::Compiled, &Node::kind) > 0) {
    arena_offsets_ = read_arena_plan(context);
    return;
  }
  for (size_t id = 0; id < values.size(); ++id)
    values[id].shape = copy_of<int64_t>(context.tensors[id].shape);
}

void TfliteGraph::add(int number) {
  litert::Node* original = nullptr;
  Registration* registration = nullptr;
  if (context_.node_at(&context_, number, &original, &registration) != Status::Ok)
    throw Error(ErrorKind::Fault, "LiteRT does not give node " + std::to_string(number));
  const auto code = static_cast<fb::BuiltinOperator>(registration->code);
  const bool is_custom = code == fb::BuiltinOperator::CUSTOM && registration->custom_name;
  Node& node = nodes.emplace_back(
      Node{.op = is_custom ? registration->custom_name : fb::EnumNameBuiltinOperator(code),
           .outputs = copy_of<int>(original->outputs)});
  const std::vector<int> inputs = copy_of<int>(original->inputs);
  originals.push_back({number, registration->code, inputs, original->options});
  if (is_custom && node.op == kEthosU) node.kind = Node::Kind::Compiled;
  const auto is_known = [&](int id) { return id >= 0 && id < std::ssize(values); };
  const auto check = [&](int id) {
    if (!is_known(id) || !is_plain(context_.tensors[id]))
      node.obstacle =
          "it has a tensor that is sparse, holds state, or has a type that Tensorglass lacks";
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] != kLeftOut) check(inputs[i]);
    const bool is_scratch =
        node.kind == Node::Kind::Compiled && i >= kFirstScratch && i < kFirstData;
    const bool is_empty = node.kind == Node::Kind::Compiled && i < kFirstScratch &&
                          is_known(inputs[i]) && context_.tensors[inputs[i]].bytes == 0;
    if (is_known(inputs[i]) && !is_scratch && !is_empty) node.inputs.push_back(inputs[i]);
  }
  std::ranges::for_each(node.outputs, check);
  std::erase_if(node.outputs, std::not_fn(is_known));
  node.name = node.outputs.empty() ? "#" + std::to_string(number) : values[node.outputs[0]].name;
  flatbuffers::FlatBufferBuilder trial;
  if (node.kind != Node::Kind::Compiled && !write_options(code, original->options, trial))
    node.obstacle = "the delegate does not take " +
                    (node.op.empty() ? "operator " + std::to_string(registration->code) : node.op);
}

std::string TfliteGraph::model(std::span<const int> some, const hosts::Ports& ports) const {
  return file(some, ports, false);
}

std::string TfliteGraph::resizable_model(std::span<const int> some,
                                         const hosts::Ports& ports) const {
  return file(some, ports, true);
}

std::string TfliteGraph::file(std::span<const int> some, const hosts::Ports& ports,
                              bool is_resizable) const {
  FileWriter file(context_, *this, is_resizable);
  const std::vector<int> inputs = file.tensors(ports.inputs, true);
  for (const int index : some) file.add_operator(originals[index], nodes[index].outputs);
  const std::vector<int> outputs = file.tensors(ports.outputs);
  if (!arena_offsets_.empty()) file.add_arena_plan(arena_offsets_);
  return file.finish(inputs, outputs);
}

}  // namespace tensorglass::litert
