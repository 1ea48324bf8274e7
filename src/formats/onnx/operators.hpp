#pragma once

#include "formats/onnx/builder.hpp"
#include "formats/onnx/proto.hpp"

namespace tg::onnx {

class Scope;

/// The values of a node's outputs. Optional ones at the end may be missing.
using Results = std::vector<ValueId>;
/// A node's inputs, of which some may be left out.
using Operands = std::vector<std::optional<ValueId>>;

/// One ONNX node with its inputs resolved. What the node must have and lacks is bad input; an input
/// that we need as a constant and that Builder::known() cannot give is Unsupported.
class Call {
 public:
  Call(const NodeProto& node, Operands inputs, int64_t opset, Scope& scope, Builder& builder)
      : node_(node), inputs_(std::move(inputs)), opset_(opset), scope_(scope), builder_(builder) {}

  /// Imports the standard operator `name` with this node's attributes and other inputs.
  Results as(std::string_view name, Operands inputs,
             std::optional<int64_t> opset = std::nullopt) const;
  /// Imports the graph of attribute `name` into `target`: this node's builder, or one within it.
  Results import_graph(std::string_view name, Builder& target, const Results& arguments) const;

  std::string_view type() const { return node_.op_type; }
  size_t input_count() const { return inputs_.size(); }
  bool has_output(size_t index) const {
    return index < node_.outputs.size() && !node_.outputs[index].empty();
  }
  int64_t opset() const { return opset_; }
  int64_t output_count() const { return std::ssize(node_.outputs); }

  bool has_input(size_t index) const { return index < inputs_.size() && inputs_[index]; }
  ValueId input(size_t index) const;
  std::optional<ValueId> optional_input(size_t index) const {
    return has_input(index) ? inputs_[index] : std::nullopt;
  }
  /// At least one.
  std::vector<ValueId> inputs() const;
  /// `role` names the input in messages.
  Tensor constant(size_t index, std::string_view role) const;
  std::vector<int64_t> constant_ints(size_t index, std::string_view role) const;
  /// An input that holds one number.
  double number(size_t index, std::string_view role) const;
  int64_t whole_number(size_t index, std::string_view role) const;
  /// A list that older opsets give as attribute `name` and newer ones as input `index`.
  std::optional<std::vector<int64_t>> list(std::string_view name, size_t index) const;

  // Attributes. Without a fallback they are required.
  bool has(std::string_view name) const;
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = std::nullopt) const;
  bool flag(std::string_view name, bool fallback = false) const;
  float real(std::string_view name, std::optional<float> fallback = std::nullopt) const;
  std::vector<int64_t> integers(std::string_view name) const;
  /// `count` integers, by default all `fallback`.
  std::vector<int64_t> integers(std::string_view name, size_t count, int64_t fallback) const;
  std::vector<float> reals(std::string_view name) const;
  ValueId tensor(std::string_view name) const;
  std::string_view text(std::string_view name) const;
  std::vector<std::string_view> texts(std::string_view name) const;
  /// One of `allowed`, by default the first. Any other is Unsupported.
  std::string_view choice(std::string_view name,
                          std::initializer_list<std::string_view> allowed) const;

 private:
  const Attribute& attribute(std::string_view name, Attribute::Type type) const;

  const NodeProto& node_;
  Operands inputs_;
  int64_t opset_;
  Scope& scope_;
  Builder& builder_;
};

struct Operator {
  std::string_view name;  ///< After its domain, if that is not the standard one.
  Results (*import)(Builder&, const Call&);
  size_t max_inputs;
  /// The attributes that `import` honours or that cannot change the result, between spaces.
  std::string_view attributes;

  bool knows_attribute(std::string_view attribute) const;
};

inline constexpr size_t kAnyCount = SIZE_MAX;

/// Null if we cannot import the operator.
const Operator* find_operator(std::string_view name);

// The parts of the table, one for each file.
std::span<const Operator> constant_operators();
std::span<const Operator> attention_operators();
std::span<const Operator> control_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> normalisation_operators();
std::span<const Operator> quantised_operators();
std::span<const Operator> recurrent_operators();
std::span<const Operator> sampling_operators();
std::span<const Operator> selection_operators();
std::span<const Operator> signal_operators();
std::span<const Operator> elementwise_operators();
std::span<const Operator> movement_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> resize_operators();
std::span<const Operator> window_operators();

/// Whether the importer of an operator heeds Builder::padding(). No other may be given such values.
bool takes_padded_inputs(std::string_view name);

/// a times b, or times the transpose of the matrix b, plus a bias that broadcasts.
ValueId product(Builder& builder, ValueId a, ValueId b, bool b_is_transposed = false,
                std::optional<ValueId> bias = std::nullopt);

/// ONNX's GatherElements.
ValueId gather_elements(Builder& builder, ValueId x, int64_t axis, ValueId indices);

/// Integer convolution without overflow or rounding, of operands less their zero points.
ValueId exact_convolution(Builder& builder, const Call& call, ValueId x, ValueId weights);

/// [N, C, H, W] as [N, H, W, C], and [N, C, W] as [N, 1, W, C].
ValueId to_channels_last(Builder& builder, ValueId x);
/// Moves the channels back to the front, in a tensor of `rank`.
ValueId to_channels_first(Builder& builder, ValueId x, int rank);

}  // namespace tg::onnx
