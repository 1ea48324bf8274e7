#pragma once

#include <schema_generated.h>
#include <functional>
#include <map>

#include "graph/graph.hpp"
#include "graph/ops/bounds.hpp"
#include "graph/ops/window.hpp"

namespace tg::tflite {

// The file format below the meaning of its operators. Only this folder includes this header.

using Code = fb::BuiltinOperator;

/// In place of a tensor index or a ValueId: an optional operand that is left out.
inline constexpr int32_t kAbsent = -1;

inline constexpr std::string_view kFormatName = "tflite";
inline constexpr std::string_view kEthosU = "ethos-u";
inline constexpr std::string_view kDetectionPostProcess = "TFLite_Detection_PostProcess";

/// Metadata of int32s: a version, the count of subgraphs, the count of tensors, and for each tensor
/// its offset in the arena or -1.
inline constexpr std::string_view kArenaPlan = "OfflineMemoryAllocation";
inline constexpr size_t kArenaPlanHeader = 3;

/// Our metadata: a uint32 version, then for each `ethos-u` operator a uint32 size and a layer
/// table.
inline constexpr std::string_view kLayerTables = "TensorglassLayers";
inline constexpr uint32_t kLayerTablesVersion = 1;

/// The clamps that operators can have built in.
inline constexpr std::pair<fb::Activation, ops::Bounds> kActivations[] = {
    {fb::Activation::NONE, {}},
    {fb::Activation::RELU, {.min = 0}},
    {fb::Activation::RELU6, {0, 6}},
    {fb::Activation::RELU_N1_TO_1, {-1, 1}},
};

/// `axis` with the pads that `padding` means for a kernel on `input` elements.
ops::WindowAxis with_padding(ops::WindowAxis axis, fb::Padding padding, int64_t input,
                             int64_t kernel);

fb::TensorType file_type(DType dtype);

/// A list that a file may leave out.
template <class T>
size_t size_of(const flatbuffers::Vector<T>* list) {
  return list ? list->size() : 0;
}
std::vector<int64_t> numbers(const flatbuffers::Vector<int32_t>* list);
std::string text(const flatbuffers::String* string);

struct Operand {
  ValueId value = kAbsent;
  /// Instead of a value: a constant that only the file has, such as a list of axes.
  std::optional<Tensor> constant;
};

Operand int32s(Shape shape, const std::vector<int64_t>& values);
inline Operand int32s(const std::vector<int64_t>& values) {
  return int32s({std::ssize(values)}, values);
}

/// An operator to be written.
struct Operator {
  Code code = Code::CUSTOM;
  int version = 1;
  std::vector<Operand> inputs;
  fb::BuiltinOptions options_type = fb::BuiltinOptions::NONE;
  std::function<flatbuffers::Offset<void>(flatbuffers::FlatBufferBuilder&)> options;
  std::string custom_name;
  Bytes custom_options;
  Bytes mutating_inputs;
  std::vector<TensorType> intermediates;
  /// The two of IF or WHILE, in the order of their options. The writer numbers them.
  std::vector<Graph> subgraphs;
  /// If not empty, instead of the node's. kAbsent is an unused one like the input at that place.
  std::vector<ValueId> outputs;

  /// `values` are the table's fields in order, all of them.
  template <class Table, class... Fields, class... Values>
  void set_options(flatbuffers::Offset<Table> (*create)(flatbuffers::FlatBufferBuilder&, Fields...),
                   Values... values) {
    options_type = fb::BuiltinOptionsTraits<Table>::enum_value;
    options = [=](flatbuffers::FlatBufferBuilder& builder) {
      return create(builder, static_cast<Fields>(values)...).Union();
    };
  }

  /// A builtin's name, such as "CONV_2D", or a custom operator's own.
  std::string name() const;
};

/// A file whose tables are known to lie within it. Its accessors check indices, as bad input.
class FileReader {
 public:
  /// `bytes` must outlive this.
  explicit FileReader(ByteSpan bytes);
  FileReader(const FileReader&) = delete;

  const fb::Model& model() const { return *model_; }
  const fb::SubGraph& subgraph(int64_t index) const;
  static const fb::Tensor& tensor(const fb::SubGraph& subgraph, int64_t index);
  /// A list of tensor indices, charged for the values that they become.
  std::vector<int64_t> indices(const flatbuffers::Vector<int32_t>* list) const;
  std::string tensor_name(const fb::SubGraph& subgraph, int64_t index) const;
  /// Calls `visit` with each operator and its label, which errors get too.
  void for_each_operator(
      const fb::SubGraph& subgraph,
      const std::function<void(const fb::Operator&, const std::string&)>& visit) const;
  ByteSpan custom_options(const fb::Operator& op) const;
  ByteSpan buffer(uint32_t index) const;
  std::optional<ByteSpan> metadata(std::string_view name) const;

  /// Why a Graph cannot hold the tensor.
  std::optional<std::string> obstacle(const fb::Tensor& tensor) const;
  /// For a tensor without an obstacle. INT4 is int8, and COMPLEX64 the float32 of one part.
  TensorType type(const fb::Tensor& tensor) const;

  /// Only the code, the version and the custom name.
  Operator identify(const fb::Operator& op) const;
  /// Whether copy() can copy the options without knowing their meaning.
  static bool has_plain_options(const fb::Operator& op);
  /// All of `op`. Its inputs are tensor indices.
  Operator copy(const fb::SubGraph& subgraph, const fb::Operator& op) const;

  /// Counts `bytes` as copied out of the file. Tables can share their contents, so a small file
  /// could stand for a huge one: past a multiple of its size, this refuses as bad input.
  void charge(size_t bytes) const;

 private:
  ByteSpan range(uint64_t offset, uint64_t size) const;
  void copy_options(const fb::Operator& op, Operator& result) const;

  Bytes aligned_;
  ByteSpan bytes_;
  const fb::Model* model_ = nullptr;
  mutable size_t charged_ = 0;
};

/// The tensor indices of a subgraph's inputs and outputs.
struct Ports {
  std::vector<int32_t> inputs;
  std::vector<int32_t> outputs;
};

/// Builds a file. Tensors and operators go into its first subgraph, except within add_subgraph().
class FileWriter {
 public:
  FileWriter();

  /// Nibbles is for an int8 constant that fits them.
  enum class Holding : uint8_t { Plain, State, Nibbles };
  int32_t add_tensor(const Value& value, Holding holding = Holding::Plain);
  /// A tensor for VAR_HANDLE to give.
  int32_t add_resource(const std::string& name);
  /// Returns the index of a further subgraph, to which `fill` adds.
  int32_t add_subgraph(const std::function<Ports()>& fill);
  int32_t subgraph_count() const { return static_cast<int32_t>(subgraphs_.size()); }
  /// Gives each tensor its value's arena offset, if any value has one.
  void add_arena_plan();
  /// `inputs` are tensor indices, and stand for those of `op`.
  void add_operator(const Operator& op, const std::vector<int32_t>& inputs,
                    const std::vector<int32_t>& outputs);
  void add_metadata(std::string_view name, ByteSpan contents);
  Bytes finish(const std::vector<int32_t>& inputs, const std::vector<int32_t>& outputs);

 private:
  uint32_t add_buffer(ByteSpan contents);
  flatbuffers::Offset<flatbuffers::Vector<uint8_t>> add_aligned(ByteSpan contents);

  flatbuffers::FlatBufferBuilder builder_;
  std::vector<flatbuffers::Offset<fb::Tensor>> tensors_;
  int32_t subgraph_ = 0;  ///< The subgraph that is being filled.
  std::vector<std::vector<int32_t>> arena_offsets_ =
      std::vector<std::vector<int32_t>>(1);  ///< By subgraph and tensor; -1 for none.
  std::vector<flatbuffers::Offset<fb::SubGraph>> subgraphs_;
  std::vector<flatbuffers::Offset<fb::Buffer>> buffers_;
  std::vector<flatbuffers::Offset<fb::OperatorCode>> codes_;
  std::vector<flatbuffers::Offset<fb::Operator>> operators_;
  std::vector<flatbuffers::Offset<fb::Metadata>> metadata_;
  std::map<std::tuple<Code, int, std::string>, uint32_t> code_indices_;
  /// By contents, and whether they are packed.
  std::map<std::pair<std::shared_ptr<TensorBytes>, bool>, uint32_t> buffer_indices_;
};

/// The payload of an ops::Foreign is a file that holds just that operator. Of its inputs, only
/// which are absent is kept.
std::string to_payload(const Operator& op);
Operator from_payload(const std::string& payload);

}  // namespace tg::tflite
