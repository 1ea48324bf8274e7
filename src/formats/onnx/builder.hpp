#pragma once

#include <functional>
#include <stdexcept>

#include "formats/model.hpp"
#include "formats/onnx/tensors.hpp"
#include "formats/padding.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/compare.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/unary.hpp"

namespace tg::onnx {

/// Ends the import at once, unlike an obstacle, after which the importer looks for more.
struct PastLimit : std::runtime_error {
  using runtime_error::runtime_error;
};

/// Ends the import with a probe for this value. See ReadOptions::decided.
struct Undecided {
  ValueId id;
};

/// What the builders of a model and of its sub-graphs share.
struct Import {
  const ReadOptions& options;
  TensorDecoder decoder;
  int64_t file_bytes = 0;
  int64_t kept_bytes = 0;
  int64_t computed_bytes = 0;
  int64_t steps = 0;
  /// The counts of NonZero and Compress are decided, where they would be a Padding.
  bool decides_counts = false;
  int64_t noises = 0;  ///< The count of Noise nodes so far, which gives each its own seed.

  /// Counts work against the limit, which bounds what functions and unrolled loops can grow to.
  void spend(int64_t count);
};

/// A shape from a tensor, with the largest extent in place of one that depends on the data.
struct Extents {
  Shape shape;
  std::optional<Padding> padding;
};

/// Appends the nodes that stand for ONNX nodes. A node with constant operands is evaluated at once,
/// which is how shape computations become constants; only quantised weights keep their Convert.
/// Types without a kernel are Unsupported.
class Builder {
 public:
  /// `parent` builds the graph around this one.
  explicit Builder(Import& import, Builder* parent = nullptr) : import_(import), parent_(parent) {}

  Graph& graph() { return graph_; }
  Import& import() const { return import_; }

  /// Names the nodes and values that follow.
  void start_layer(std::string name) { layer_ = std::move(name); }
  const std::string& layer() const { return layer_; }

  ValueId input(std::string name, TensorType type);
  /// A value of `owner`, which is this builder or one around it, as a constant or a new input here.
  ValueId capture(Builder& owner, ValueId id);
  /// The parent's values that became inputs, in their order.
  const std::vector<ValueId>& captured() const { return captured_; }

  /// A constant's memory is freed with its last hold. Nodes hold their operands.
  void hold(ValueId id) { ++facts(id).holds; }
  void release(ValueId id);
  void drop_if_unheld(ValueId id);

  // By value, since adding a node moves the graph's own.
  TensorType type(ValueId id) const { return graph_.type(id); }
  Shape shape(ValueId id) const { return graph_.type(id).shape; }
  int rank(ValueId id) const { return graph_.type(id).rank(); }
  DType dtype(ValueId id) const { return graph_.type(id).dtype; }
  bool is_constant(ValueId id) const { return graph_.values[id].is_constant(); }
  Tensor contents(ValueId id) const { return graph_.values[id].constant(); }

  /// A constant, or the Convert of a quantised one.
  bool is_weights(ValueId id) { return is_constant(id) || dequantised_constant(id); }
  /// For integers that the file holds in under 8 bits: their width. Else 0.
  int narrow_bits(ValueId id) { return facts(id).narrow_bits; }

  // These are in known_values.cpp.
  /// The contents of a value that decides shapes. If small inputs of the model give it, the model
  /// is specialised on their samples. Otherwise Unsupported, with `role` naming the value.
  Tensor known(ValueId id, std::string_view role);
  /// Whether known() needs no more than samples.
  bool is_knowable(ValueId id) { return !facts(id).is_data; }
  /// As known(), but one entry may be the count of a Padding.
  Extents extents(ValueId id, std::string_view role);
  /// How many of some Bool flags are true, as ReadOptions::decided has it.
  int64_t true_count(ValueId flags);
  /// Specialises the model on the one input value that gives `condition` this outcome, if it can.
  bool assume(ValueId condition, bool outcome);

  // These are in padding.cpp.
  std::optional<Padding> padding(ValueId id) { return facts(id).padding; }
  /// Gives the elements of x, and records that only some of them are meant.
  ValueId padded(ValueId x, std::optional<Padding> padding);
  /// All elements of x as an ordinary value.
  ValueId unpadded(ValueId x);
  /// The padded tensor x, with `fill` in the elements that are not meant.
  ValueId masked(ValueId x, double fill);

  /// Counts a constant against the budget. Call it before allocating one of a size that the file
  /// only states.
  void reserve(const TensorType& type);

  ValueId constant(Tensor tensor);
  /// From a TensorProto.
  ValueId decode(std::string_view message);
  /// A constant whose element i, in row-major order, is `element(i)`.
  ValueId table(const TensorType& type, const std::function<double(int64_t)>& element);
  /// 0, 1, ... up to before `count`, as int64 with `trailing` more axes of extent 1.
  ValueId iota(int64_t count, int64_t trailing = 0);
  ValueId filled(const TensorType& type, double value);
  /// An int64 scalar.
  ValueId integer(int64_t value);
  ValueId integers(const std::vector<int64_t>& values);
  /// A scalar of the element type of `like`, which must be able to hold it.
  ValueId scalar(double value, ValueId like);

  /// The output has the inferred type unless one is declared.
  ValueId add(const Op& op, std::vector<ValueId> operands,
              std::optional<TensorType> declared = std::nullopt);

  /// For any number of outputs. Such nodes are never evaluated here, and take no padded values.
  std::vector<ValueId> add_node(const Op& op, std::vector<ValueId> operands,
                                std::optional<std::vector<TensorType>> declared = std::nullopt);

  ValueId compare(ops::Compare::Kind kind, ValueId a, ValueId b);
  ValueId select(ValueId condition, ValueId a, ValueId b);
  ValueId gather(ValueId x, int64_t axis, ValueId indices);
  /// Adds elements of `value` along one axis.
  ValueId pad(ValueId x, int64_t axis, int64_t before, int64_t after, double value = 0);
  ValueId binary(ops::Binary::Kind kind, ValueId a, ValueId b);
  ValueId unary(ops::Unary::Kind kind, ValueId x, float alpha = 0, float beta = 0);
  ValueId clamp(ValueId x, ops::Bounds bounds);
  ValueId reduce(ops::Reduce::Kind kind, ValueId x, std::vector<int64_t> axes, bool keep_axes);
  ValueId concat(std::vector<ValueId> parts, int64_t axis);
  ValueId slice(ValueId x, int64_t axis, int64_t start, int64_t size, int64_t step = 1);
  /// Along `axis`, `count` elements, of which number i is number `source(i)` of x.
  ValueId pick(ValueId x, int64_t axis, int64_t count,
               const std::function<int64_t(int64_t)>& source);

  // The next functions add no node where nothing would change.
  ValueId reshape(ValueId x, Shape shape);
  ValueId transpose(ValueId x, std::vector<int64_t> order);
  ValueId cast(ValueId x, DType dtype, std::optional<Quantisation> quant = std::nullopt);
  ValueId broadcast(ValueId x, const Shape& shape);
  ValueId times(ValueId x, double factor);
  ValueId plus(ValueId x, double term);
  /// Moves one axis to another place.
  ValueId move_axis(ValueId x, int64_t from, int64_t to);
  /// Inserts an axis of extent 1.
  ValueId unsqueeze(ValueId x, int64_t axis);
  /// Element `index` along `axis`, which vanishes.
  ValueId at(ValueId x, int64_t axis, int64_t index);

 private:
  struct Facts {
    std::optional<size_t> producer;
    std::optional<ValueId> outer;  ///< For a captured input: the parent's value.
    std::optional<Padding> padding;
    std::optional<int64_t> most;  ///< For the count of a Padding: the padded extent.
    std::shared_ptr<TensorBytes> known;
    int holds = 0;
    int narrow_bits = 0;
    bool is_data = true;  ///< False for what constants and small inputs give.
  };

  Facts& facts(ValueId id);
  const Node* producer(ValueId id);
  const Node* dequantised_constant(ValueId id);
  ValueId rearrange(const Op& op, ValueId x);
  std::shared_ptr<TensorBytes> evaluate_known(ValueId id, std::string_view role);
  std::shared_ptr<TensorBytes> specialise(ValueId input, std::string_view role);
  std::optional<std::vector<ValueId>> entries(ValueId id, int depth);
  ValueId fixed_entries(ValueId id);
  Shape decide(ValueId id, std::string_view role);
  ValueId add_padded(const Op& op, std::vector<ValueId> operands,
                     const std::optional<TensorType>& declared);

  Import& import_;
  Builder* parent_;
  Graph graph_;
  std::vector<Facts> facts_;
  std::vector<ValueId> captured_;
  std::map<ValueId, ValueId> captures_;
  std::string layer_;
  std::map<ValueId, Shape> decided_;
  std::map<ValueId, int64_t> true_counts_;
};

/// The product of the extents from axis `first` up to before `end`, by default all later ones.
int64_t span_count(const Shape& shape, int64_t first, std::optional<int64_t> end = std::nullopt);

/// first, first + 1, ... up to before `end`.
std::vector<int64_t> axes_from(int64_t first, int64_t end);

/// ONNX counts negative axes from the end. One outside the rank is bad input.
int64_t normal_axis(int64_t axis, int64_t rank);
/// Also refuses an axis that is repeated.
std::vector<int64_t> normal_axes(std::vector<int64_t> axes, int64_t rank);

}  // namespace tg::onnx
