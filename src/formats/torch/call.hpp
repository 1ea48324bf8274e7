#pragma once

#include <set>
#include <variant>

#include "formats/onnx/operators.hpp"
#include "formats/torch/archive.hpp"

// ATen's operators are imported with ONNX's builder, and where they are alike, as ONNX's operators.
namespace tg::torch {

using onnx::Builder;
using onnx::Results;

/// A Python number. A bool is an integer.
struct Number {
  double real = 0;
  std::optional<int64_t> integer;

  static Number of(int64_t value) { return {static_cast<double>(value), value}; }
};

/// What the names of one graph stand for.
class Names {
 public:
  virtual ~Names() = default;
  virtual ValueId tensor(const std::string& name) = 0;
  virtual Number number(const std::string& name) = 0;
  /// The element type that the file states for a tensor.
  virtual DType declared_dtype(const std::string& name) = 0;
};

using OnnxAttribute =
    std::pair<std::string_view, std::variant<int64_t, float, Shape, std::string_view>>;

/// One node. Its arguments go by the names of ATen's schema, and the file leaves out those that
/// have their default. One that is missing and has no fallback is bad input.
class Call {
 public:
  Call(const Json& node, Names& names, Builder& with);

  Builder& builder;
  /// For "torch.ops.aten.add_.Tensor", these are "aten.add_" and "Tensor".
  std::string type;
  std::string overload;

  /// Whether the argument is given, and is not None.
  bool has(std::string_view name) const;
  bool is_tensor(std::string_view name) const;
  /// The name of the argument at a position.
  std::string_view name_at(size_t index) const;

  /// The first argument.
  ValueId x() const { return tensor(name_at(0)); }
  ValueId tensor(std::string_view name) const;
  std::optional<ValueId> optional_tensor(std::string_view name) const;
  onnx::Operands optional_tensors(std::string_view name) const;
  /// At least one.
  Results tensors(std::string_view name) const;
  /// A tensor or a number, as a tensor of that type.
  ValueId operand(std::string_view name, DType dtype) const;
  /// The same, in the type of the first result, to which PyTorch has promoted the operands.
  ValueId operand(std::string_view name) const { return operand(name, result_dtype()); }
  ValueId promoted_x() const { return operand(name_at(0)); }
  DType result_dtype() const;

  Number number(std::string_view name) const;
  double real(std::string_view name, std::optional<double> fallback = std::nullopt) const;
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = std::nullopt) const;
  bool flag(std::string_view name, bool fallback = false) const;
  /// Empty if the argument is missing. A single number gives a list of one.
  std::vector<Number> numbers(std::string_view name) const;
  Shape integers(std::string_view name) const;
  /// `count` integers, of which one may stand for all.
  Shape integers(std::string_view name, size_t count, int64_t fallback) const;
  std::string text(std::string_view name, const std::string& fallback = "") const;
  /// An axis of the first argument, counted from the start. A scalar has one axis here.
  int64_t axis(std::string_view name, std::optional<int64_t> fallback = std::nullopt) const;

  /// Imports a standard ONNX operator.
  Results onnx(std::string_view name, onnx::Operands inputs,
               const std::vector<OnnxAttribute>& attributes = {}, size_t outputs = 1) const;
  ValueId onnx_value(std::string_view name, onnx::Operands inputs,
                     const std::vector<OnnxAttribute>& attributes = {}) const {
    return onnx(name, std::move(inputs), attributes)[0];
  }

  /// Says that these arguments cannot change the result.
  void ignore(std::initializer_list<std::string_view> names) const;
  /// Refuses, as unsupported, an argument that the importer has not looked at.
  void finish() const;

 private:
  /// The Argument's one member, or null for None.
  const Json* find(std::string_view name) const;
  const Json& required(std::string_view name) const;
  Number number_of(const Json& value) const;

  const Json& node_;
  Names& names_;
  /// The arguments' names. One that has none goes by its position.
  std::vector<std::string> arguments_;
  mutable std::set<std::string, std::less<>> seen_;
};

/// Whether a result shares its memory with the first argument, so that changes to one show in both.
enum class Aliasing : uint8_t {
  None,
  View,
  /// It is a view unless it has to copy, which strides and types decide.
  ViewIfPossible,
};

struct Operator {
  /// Names between spaces. Without a namespace they are ATen's. The forms that end in _ or in _copy
  /// need no entry.
  std::string_view names;
  Results (*import)(const Call&);
  Aliasing aliasing = Aliasing::None;
};

// The parts of the table, one for each file.
std::span<const Operator> elementwise_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> layer_operators();
std::span<const Operator> movement_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> window_operators();

/// Evaluates an operator on sizes and other numbers. Nothing if it is none of those.
std::optional<Number> evaluate_number(const Call& call);

[[noreturn]] void refuse_training();

/// An int64 constant of that shape, with each element's position in row-major order.
ValueId positions_in(Builder& builder, const Shape& shape);
/// Gives x with its elements at `positions` replaced by `values`, which are broadcast to those.
ValueId overwritten(Builder& builder, ValueId x, ValueId positions, ValueId values,
                    bool adds = false);
/// A constant of that shape and type, with one number throughout.
ValueId full(Builder& builder, const TensorType& type, Number number);

}  // namespace tg::torch
