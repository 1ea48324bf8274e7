#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/tensor.hpp"

namespace tg {

struct Graph;
/// A graph within an operator.
using Subgraph = std::shared_ptr<const Graph>;

using Types = std::span<const TensorType>;
using Tensors = std::span<const Tensor>;

/// The properties that generic code asks of an operator, so that it need not know the operator.
struct Traits {
  /// The operator is linear in input 0. Input 1 holds its weights, and input 2 any bias.
  bool has_weights = false;
  /// The operator's work is sums of products, with weights or between activations.
  bool multiplies = false;
  /// The operator slides a window over, or resamples, the rows and columns of an NHWC image.
  bool is_spatial = false;
  /// Each output element is a real function of the input elements at its position, after
  /// broadcasting.
  bool is_elementwise = false;
  /// The operator changes only the element type or the quantisation.
  bool converts = false;
  /// The output has every element of input 0 once, in another shape or order.
  bool rearranges = false;
  /// The operator copies or pads elements without looking at their values.
  bool only_moves_data = false;
  /// Each output element is an element of an input, or zero. The values may decide which.
  bool selects_stored_numbers = false;
  /// The operator decides by its inputs' values or hands them on, so they must not be rounded.
  bool needs_exact_numbers = false;
  /// The outputs are chosen by ordering or testing the input, so they jump when it changes a
  /// little.
  bool ranks = false;
  /// The operator takes weights that are stored in blocks, as input 1.
  bool takes_blocks = false;
};

/// Sees each attribute of an operator by name, to print it or to set it. Packages store these
/// names: add attributes with a default, and never rename one.
class FieldVisitor {
 public:
  virtual ~FieldVisitor() = default;
  virtual void field(std::string_view name, bool& value) = 0;
  virtual void field(std::string_view name, int64_t& value) = 0;
  virtual void field(std::string_view name, float& value) = 0;
  virtual void field(std::string_view name, std::vector<int64_t>& value) = 0;
  virtual void field(std::string_view name, std::string& value) = 0;  ///< Any bytes.
  /// By default it is seen as an integer that only the same sub-graph has.
  virtual void field(std::string_view name, Subgraph& value);
  virtual void choice(std::string_view name, int& index, std::span<const char* const> names) = 0;

  /// `names` are in the order of the enumerators.
  template <class Enum>
  void field(std::string_view name, Enum& value, std::span<const char* const> names) {
    int index = static_cast<int>(value);
    choice(name, index, names);
    value = static_cast<Enum>(index);
  }
};

/// An operator with its attributes. It is immutable once it is in a graph.
class Op {
 public:
  virtual ~Op() = default;
  virtual std::string_view name() const = 0;
  /// An address that only this class has. Rewrites ask for classes too often for dynamic_cast.
  virtual const void* identity() const = 0;
  virtual std::unique_ptr<Op> clone() const = 0;
  virtual void fields(FieldVisitor&) {}
  virtual Traits traits() const { return {}; }

  /// The outputs' shapes, with the element type and quantisation that they have unless the model
  /// declares others. Attributes and inputs are untrusted: any inconsistency is bad input.
  virtual std::vector<TensorType> infer(Types inputs) const = 0;

  /// Refuses, as bad input, outputs that this operator cannot have. By default their shapes must be
  /// those of infer().
  virtual void verify(Types inputs, Types outputs) const;

  /// For verified types: why evaluate() cannot handle them, or nothing if it can.
  virtual std::optional<std::string> obstacle(Types inputs, Types outputs) const = 0;

  /// The definition of the result, in plain scalar code. Quantised results equal those of TFLite's
  /// reference kernels bit for bit. `outputs` hold zeros; the types have no obstacle. So that
  /// sessions allocate nothing, temporaries are WorkVectors whose sizes and order follow from the
  /// types alone. Sessions run the graphs of If and Loop themselves.
  virtual void evaluate(Tensors inputs, Tensors outputs) const = 0;
};

/// Supplies name(), identity() and clone() to an operator class that has a `kName`.
template <class Self>
class OpBase : public Op {
 public:
  std::string_view name() const final { return Self::kName; }
  const void* identity() const final { return &Self::kName; }
  std::unique_ptr<Op> clone() const final {
    return std::make_unique<Self>(static_cast<const Self&>(*this));
  }
};

/// The one output of an operator on constants. Large weights that are only rearranged stay
/// deferred.
Tensor fold(const Op& op, Tensors inputs, const TensorType& output);

/// A default operator of the given name, or null.
std::unique_ptr<Op> make_op(std::string_view name);

}  // namespace tg
