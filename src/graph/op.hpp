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

/// A box within a tensor.
struct Region {
  Shape start;
  Shape size;

  static Region whole(const Shape& shape) { return {Shape(shape.size(), 0), shape}; }
  bool operator==(const Region&) const = default;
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
  virtual std::unique_ptr<Op> clone() const = 0;
  virtual void fields(FieldVisitor&) {}

  /// The outputs' shapes, with the element type and quantisation that they have unless the model
  /// declares others. Attributes and inputs are untrusted: any inconsistency is bad input.
  virtual std::vector<TensorType> infer(Types inputs) const = 0;

  /// Refuses, as bad input, outputs that this operator cannot have. By default their shapes must be
  /// those of infer().
  virtual void verify(Types inputs, Types outputs) const;

  /// For verified types: why evaluate() cannot handle them, or nothing if it can.
  virtual std::optional<std::string> obstacle(Types inputs, Types outputs) const = 0;

  /// The part of input `index` that `output`, a region of the first output, depends on. By default
  /// all of it.
  virtual Region input_region(Types inputs, int index, const Region& output) const;

  /// The definition of the result, in plain scalar code. Quantised results equal those of TFLite's
  /// reference kernels bit for bit. `outputs` hold zeros; the types have no obstacle. So that
  /// sessions allocate nothing, temporaries are WorkVectors whose sizes and order follow from the
  /// types alone. Sessions run the graphs of If and Loop themselves.
  virtual void evaluate(Tensors inputs, Tensors outputs) const = 0;
};

/// Supplies name() and clone() to an operator class that has a `kName`.
template <class Self>
class OpBase : public Op {
 public:
  std::string_view name() const final { return Self::kName; }
  std::unique_ptr<Op> clone() const final {
    return std::make_unique<Self>(static_cast<const Self&>(*this));
  }
};

/// A default operator of the given name, or null.
std::unique_ptr<Op> make_op(std::string_view name);

}  // namespace tg
