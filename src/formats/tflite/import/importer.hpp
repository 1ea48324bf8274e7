#pragma once

#include "base/error.hpp"
#include "formats/padding.hpp"
#include "formats/tflite/file.hpp"
#include "formats/tflite/import/variables.hpp"
#include "graph/ops/binary.hpp"

namespace tg::tflite {

/// What an Importer needs of the file around its operator.
class Surroundings {
 public:
  virtual ~Surroundings() = default;
  virtual ByteSpan custom_options(const fb::Operator& op) const = 0;
  virtual std::vector<TensorType> intermediates(const fb::Operator& op) const = 0;
  virtual bool is_state(ValueId id) const = 0;
  virtual Variables& variables() = 0;
  /// For the values whose size depends on the data.
  virtual std::map<ValueId, Padding>& paddings() = 0;
  /// Adds to `graph` what a subgraph computes from `arguments`, and returns its results.
  virtual std::vector<ValueId> call(int64_t subgraph, Graph& graph,
                                    const std::vector<ValueId>& arguments) = 0;
  /// Imports into a `graph` that holds only that subgraph, and so takes over its memory plan.
  virtual std::vector<ValueId> branch(int64_t subgraph, Graph& graph,
                                      const std::vector<ValueId>& arguments) = 0;
  /// Whether a subgraph's output at `place` is its input at that place.
  virtual bool passes_on(int64_t subgraph, size_t place) const = 0;
};

/// Turns one operator of a file into nodes. Whatever throws Unsupported here makes the
/// reader take the nodes back and carry the operator along as ops::Foreign.
class Importer {
 public:
  /// `results` has the declared name and type of each output. Folding constants draws on
  /// `fold_budget`, in bytes, and stops when that is spent.
  Importer(Graph& graph, const fb::Operator& op, Code code, std::vector<ValueId> inputs,
           std::vector<Value> results, int64_t& fold_budget, Surroundings& surroundings);

  Code code() const { return code_; }
  Graph& graph() const { return graph_; }
  const fb::Operator& source() const { return op_; }
  Surroundings& surroundings() const { return surroundings_; }
  size_t input_count() const { return inputs_.size(); }
  size_t output_count() const { return results_.size(); }
  bool has_input(size_t index) const { return index < inputs_.size() && inputs_[index] != kAbsent; }
  ValueId input(size_t index) const;
  TensorType type(ValueId id) const { return graph_.type(id); }
  TensorType input_type(size_t index) const { return type(input(index)); }
  const TensorType& declared_output(size_t index = 0) const { return results_[index].type; }

  /// The numbers in an input that decides shapes, which must be constant.
  std::vector<int64_t> ints(size_t index) const;
  /// The integers of an input that must have `count` of them.
  std::vector<int64_t> ints(size_t index, size_t count) const;

  /// The options, or null if the file has none.
  template <class T>
  const T* optional_options() const {
    const bool matches = op_.builtin_options_type() == fb::BuiltinOptionsTraits<T>::enum_value;
    return matches ? static_cast<const T*>(op_.builtin_options()) : nullptr;
  }
  template <class T>
  const T& options() const {
    if (!optional_options<T>()) bad_input("it lacks its options");
    return *optional_options<T>();
  }

  ValueId constant(Tensor tensor);
  /// Adds a step towards a result.
  ValueId add(const Op& op, std::vector<ValueId> operands);
  /// Adds a step whose result has the encoding of `like`.
  ValueId add(const Op& op, std::vector<ValueId> operands, const TensorType& like);
  /// One stored number.
  ValueId scalar(double value, DType dtype);
  /// The int32 numbers from 0 in this shape. They draw on the budget for folding.
  ValueId iota(Shape shape);
  /// Draws on that budget for a constant whose size the file only states.
  void reserve(const TensorType& type);
  ValueId binary(ops::Binary::Kind kind, ValueId a, ValueId b);
  ValueId reshape(ValueId value, Shape shape);
  ValueId slice(ValueId value, int axis, int64_t start, int64_t count, int64_t step = 1);
  ValueId transpose(ValueId value, std::vector<int64_t> order);
  /// Adds the node that gives the next output, in its declared encoding.
  void finish(const Op& op, std::vector<ValueId> operands);
  /// Makes `value`, in this shape, the next output.
  void finish_copy(ValueId value, Shape shape);
  /// Adds a node that has any number of outputs, of the inferred types, and returns those.
  std::vector<ValueId> add_many(const Op& op, std::vector<ValueId> operands);
  /// Makes a value that add_many() has just given the next output.
  void finish_as(ValueId value);

  const std::vector<ValueId>& outputs() const { return outputs_; }

  std::optional<Padding> padding(ValueId id) const;
  /// Makes the first `count` rows of `value` the next output. `count` is an int64 scalar.
  void finish_rows(ValueId value, ValueId count);

 private:
  class PaddedBuilder;

  ValueId emit(const Op& op, std::vector<ValueId> operands, const Value* result);
  /// As emit(), for operands of which some are padded.
  ValueId emit_padded(const Op& op, std::vector<ValueId> operands, const Value* result);
  /// As emit(), but it takes padded operands at their largest size.
  ValueId emit_whole(const Op& op, std::vector<ValueId> operands, const Value* result);
  bool should_fold(const Node& node) const;
  const std::string& layer() const;

  Graph& graph_;
  const fb::Operator& op_;
  Code code_;
  std::vector<ValueId> inputs_;
  std::vector<Value> results_;
  std::vector<ValueId> outputs_;
  int64_t& fold_budget_;
  Surroundings& surroundings_;
};

/// An axis that may count from the end, as one of `rank` axes.
int64_t resolve_axis(int64_t axis, int64_t rank);

/// For coordinates [..., n] in the first n axes of `shape`: the int32 numbers [...] of those rows.
ValueId row_numbers(Importer& in, ValueId coordinates, const Shape& shape);

/// Whether the operator's import is right for inputs whose size depends on the data. That of the
/// others may put such a size into a constant.
bool follows_padding(Code code);

/// Unsupported for an activation that is no clamp.
ops::Bounds bounds_of(fb::Activation activation);

template <class T>
T of_kind(typename T::Kind kind) {
  T op;
  op.kind = kind;
  return op;
}

/// Each is false if the operator is not of its group.
bool import_arithmetic(Importer& in);
bool import_movement(Importer& in);
bool import_indexing(Importer& in);
bool import_logic(Importer& in);
bool import_comparison(Importer& in);
bool import_recurrent(Importer& in);
bool import_control(Importer& in);
/// A quantised SCATTER_ND that adds nothing up only moves rows, which an NPU can do.
bool import_constant_scatter(Importer& in);
/// The next functions make operators that a TFLite file cannot hold as they were.
bool import_selection(Importer& in);
bool is_selection(Code code);
/// A complex tensor is two inputs or two outputs here: its real and its imaginary part.
bool import_spectrum(Importer& in);
bool import_custom(Importer& in, std::string_view name);

}  // namespace tg::tflite
