#pragma once

#include <unordered_map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/onnx/builder.hpp"
#include "graph/ops/rescale.hpp"
#include "tosa_schema_generated.h"

// TOSA's integers are plain, and each operator states the zero points that it takes off. Here a
// tensor of 8 or 16 bits has a label: a scale of 1 with a zero point. A Cast changes the label.
// TOSA also keeps each layer's int32 sums apart from their RESCALE. Here the two become one node.
namespace tg::tosa {

using onnx::Builder;

/// What a RESCALE does to its centred input.
struct Finish {
  ops::Rescale op;
  TensorType type;
};

/// An int32 tensor that is a rescaled narrow one, maybe summed along some axes.
struct Widened {
  ValueId narrow;
  ops::Rescaling rescaling;
  Shape summed_axes;
};

/// A tensor of the file as it has been imported.
struct Imported {
  ValueId value = 0;
  std::optional<Widened> widened;
  /// Computes the tensor again with a RESCALE in the same node, unless it cannot.
  std::function<std::optional<ValueId>(const Finish&)> finished;

  Imported(ValueId id = 0) : value(id) {}  // NOLINT(google-explicit-constructor)
};

/// The tensors and shapes that one block declares.
class Declarations {
 public:
  Declarations(const fb::Block& block, onnx::Import& import);

  const fb::Tensor& tensor(std::string_view name) const;
  TensorType type(std::string_view name) const;
  Shape shape_value(std::string_view name) const;
  /// The contents of a constant.
  Tensor contents(std::string_view name) const;
  bool has_contents(std::string_view name) const;

 private:
  std::unordered_map<std::string_view, const fb::Tensor*> tensors_;
  std::unordered_map<std::string_view, const fb::ShapeValue*> shapes_;
};

/// How the readers of a tensor will take its numbers.
struct Label {
  int32_t zero_point = 0;
  bool is_unsigned = false;
};

/// `type` with a label, if it has 8 or 16 bits.
TensorType labelled(TensorType type, Label label = {});
/// Gives a value these numbers and this label.
ValueId cast_to(Builder& builder, ValueId x, const TensorType& encoding);
ValueId without_label(Builder& builder, ValueId x);

/// One operator of the file, whose inputs have been imported.
struct Call {
  const fb::Operator& op;
  const Declarations& declared;
  const std::unordered_map<std::string_view, Imported>& known;
  Builder& builder;
  /// The label for a result that may have any.
  Label wanted;

  size_t count() const { return op.inputs() ? op.inputs()->size() : 0; }
  std::string_view name(size_t index) const;
  const Imported& imported(size_t index) const;
  /// In its declared element type, with any label.
  ValueId x(size_t index = 0) const;
  ValueId plain(size_t index = 0) const { return without_label(builder, x(index)); }
  /// In the encoding of `other`.
  ValueId like(size_t index, ValueId other) const {
    return cast_to(builder, x(index), builder.type(other));
  }
  /// With the zero point that another operand holds.
  ValueId centred(size_t index, size_t zero_point) const;
  /// The numbers of an operand that must be constant.
  Shape constants(size_t index) const;
  /// It is 0 for floats.
  int32_t zero_point(size_t index, bool is_unsigned = false) const;
  /// A shape operand, of this length if one is given.
  Shape shape(size_t index, std::optional<size_t> length = std::nullopt) const;
  TensorType result() const;
  bool is_real() const { return is_float(builder.dtype(x())); }

  template <class Table>
  const Table& attributes() const {
    using Member = fb::Attributes;
    if (!op.attributes() || op.attributes_type() != static_cast<Member>(op.code()))
      bad_input("it lacks its attributes");
    return *static_cast<const Table*>(op.attributes());
  }
  int64_t axis() const;
};

/// Refuses, as bad input, a list of another length.
Shape list_of(const flatbuffers::Vector<int32_t>* list, size_t length, std::string_view what);

/// Applies `reduce`, which takes a maximum or with `takes_least` a minimum, so that NaNs count only
/// where there is nothing else.
ValueId ignoring_nans(Builder& builder, ValueId x, bool takes_least,
                      const std::function<ValueId(ValueId)>& reduce);

/// A layer of sums, given a function that makes it for a Finish. Without one, the sums stay as they
/// are.
Imported with_sums(const Call& call, const std::function<ValueId(const Finish&)>& make,
                   bool takes_channels = true);
/// Labels weights, or a right operand, with the exact scales of a Finish.
ValueId with_exact_scales(Builder& builder, ValueId weights, const Finish& finish);

struct Operator {
  uint32_t code;
  std::string_view name;
  Imported (*import)(const Call&);
  /// Its result has the numbers and the label of its first input.
  bool moves = false;
  /// The operands that hold the zero points of its first two inputs, if it has any.
  std::array<size_t, 2> zero_points{};
};

// The parts of the table, one for each file.
std::span<const Operator> elementwise_operators();
std::span<const Operator> layer_operators();
std::span<const Operator> movement_operators();

}  // namespace tg::tosa
