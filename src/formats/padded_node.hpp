#pragma once

// Carries sizes that depend on the data through the graph's operators, for all importers.

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "formats/padding.hpp"
#include "graph/ops/arg_max.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/compare.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/non_zero.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/transpose.hpp"

namespace tg {

/// Adds one operator on operands of which some are padded. The Builder is an importer's, and has
/// the functions of onnx::Builder that are used here. A padded axis is at least 2 long.
template <class Builder>
class PaddedNode {
 public:
  PaddedNode(Builder& builder, const Op& op, std::vector<ValueId> operands,
             std::optional<TensorType> declared)
      : builder_(builder), op_(op), operands_(std::move(operands)), declared_(std::move(declared)) {
    for (const ValueId id : operands_) paddings_.push_back(builder.padding(id));
  }

  ValueId add() {
    const std::string_view name = op_.name();
    for (const std::string_view each :
         {"Binary", "Cast", "Clamp", "Compare", "Convert", "Select", "Unary"}) {
      if (name == each) return elementwise();
    }
    if (const auto* op = dynamic_cast<const ops::Gather*>(&op_)) return gather(op->axis);
    if (const auto* op = dynamic_cast<const ops::Concat*>(&op_)) return concat(op->axis);
    if (std::any_of(paddings_.begin() + 1, paddings_.end(), [](const auto& each) { return each; }))
      decline();
    const Padding padding = *paddings_[0];
    if (const auto* op = dynamic_cast<const ops::Reshape*>(&op_))
      return reshape(op->shape, padding);
    if (const auto* op = dynamic_cast<const ops::Reduce*>(&op_)) return reduce(*op, padding);
    if (const auto* op = dynamic_cast<const ops::Slice*>(&op_)) return slice(*op, padding);
    if (const auto* op = dynamic_cast<const ops::Transpose*>(&op_)) {
      return result(
          {std::find(op->order.begin(), op->order.end(), padding.axis) - op->order.begin(),
           padding.count});
    }
    if (const auto* op = dynamic_cast<const ops::ArgMax*>(&op_)) {
      if (op->axis == padding.axis)
        return builder_.add(op_, {builder_.masked(operands_[0], -HUGE_VAL)});
      return result({padding.axis - (op->axis < padding.axis), padding.count});
    }
    if ((name != "FullyConnected" && name != "Softmax") ||
        padding.axis == builder_.rank(operands_[0]) - 1)
      decline();
    return result(padding);
  }

 private:
  [[noreturn]] static void decline() {
    unsupported(
        "it cannot work along an axis whose size depends on the data in this way; cut the model "
        "before it with --outputs");
  }

  static int64_t span_count(const Shape& shape, int64_t first, int64_t end = -1) {
    return element_count(
        std::span(shape).subspan(first, (end < 0 ? std::ssize(shape) : end) - first));
  }

  ValueId result(Padding padding) {
    for (ValueId& id : operands_) id = builder_.unpadded(id);
    return builder_.padded(builder_.add(op_, operands_, declared_), padding);
  }

  ValueId elementwise() {
    int rank = 0;
    for (const ValueId id : operands_) rank = std::max(rank, builder_.rank(id));
    std::optional<Padding> common;
    int64_t extent = 0;
    for (size_t i = 0; i < operands_.size(); ++i) {
      if (!paddings_[i]) continue;
      common = {paddings_[i]->axis + rank - builder_.rank(operands_[i]), paddings_[i]->count};
      extent = builder_.shape(operands_[i])[paddings_[i]->axis];
    }
    for (size_t i = 0; i < operands_.size(); ++i) {
      const int64_t axis = common->axis - (rank - builder_.rank(operands_[i]));
      const int64_t own = axis < 0 ? 1 : builder_.shape(operands_[i])[axis];
      if (paddings_[i] ? paddings_[i]->axis != axis || own != extent : own != 1) decline();
      if (!paddings_[i] || paddings_[i]->count == common->count) continue;
      // The counts are equal, or one of them is 1 and broadcasts.
      const ValueId count = paddings_[i]->count;
      const ValueId is_one =
          builder_.compare(ops::Compare::Kind::Equal, count, builder_.integer(1));
      common->count = builder_.select(is_one, common->count, count);
    }
    for (size_t i = 0; i < operands_.size(); ++i) {
      if (paddings_[i] && paddings_[i]->count != common->count)
        operands_[i] = with_last_repeated(i, extent);
    }
    // What is not meant must not be divided by.
    const auto* binary = dynamic_cast<const ops::Binary*>(&op_);
    const bool divides = binary && (binary->kind == ops::Binary::Kind::Div ||
                                    binary->kind == ops::Binary::Kind::Mod ||
                                    binary->kind == ops::Binary::Kind::Remainder);
    if (divides && !is_float(builder_.dtype(operands_[1])))
      operands_[1] = builder_.masked(operands_[1], 1);
    return result(*common);
  }

  ValueId with_last_repeated(size_t operand, int64_t extent) {
    const Padding padding = *paddings_[operand];
    const ValueId last = builder_.plus(padding.count, -1);
    const ValueId indices = builder_.binary(ops::Binary::Kind::Min, builder_.iota(extent), last);
    return builder_.padded(
        builder_.gather(builder_.unpadded(operands_[operand]), padding.axis, indices), padding);
  }

  ValueId gather(int64_t axis) {
    const std::optional<Padding> data = paddings_[0];
    const std::optional<Padding> picks = paddings_[1];
    const int index_rank = builder_.rank(operands_[1]);
    operands_[1] = builder_.masked(operands_[1], 0);
    if (data && data->axis != axis) {
      if (picks) decline();
      return result({data->axis + (axis < data->axis ? index_rank - 1 : 0), data->count});
    }
    if (data) {
      const ValueId index = builder_.cast(operands_[1], DType::I64);
      const ValueId is_negative =
          builder_.compare(ops::Compare::Kind::Less, index, builder_.integer(0));
      operands_[1] = builder_.select(
          is_negative, builder_.binary(ops::Binary::Kind::Add, index, data->count), index);
    }
    if (picks) return result({axis + picks->axis, picks->count});
    return builder_.gather(builder_.unpadded(operands_[0]), axis, operands_[1]);
  }

  ValueId concat(int64_t axis) {
    const Padding first =
        **std::find_if(paddings_.begin(), paddings_.end(), [](const auto& each) { return each; });
    std::vector<ValueId> is_meant;
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < operands_.size(); ++i) {
      if (paddings_[i] ? paddings_[i]->axis != first.axis : first.axis != axis) decline();
      if (first.axis >= builder_.rank(operands_[i])) decline();
      const int64_t extent = builder_.shape(operands_[i])[first.axis];
      least = std::min(least, extent);
      operands_[i] = builder_.unpadded(operands_[i]);
      if (first.axis != axis) continue;
      const ValueId count = paddings_[i] ? paddings_[i]->count : builder_.integer(extent);
      is_meant.push_back(builder_.compare(ops::Compare::Kind::Less, builder_.iota(extent), count));
    }
    if (first.axis != axis) {
      // The counts are equal, so the least bound holds for all.
      for (ValueId& id : operands_) id = builder_.slice(id, first.axis, 0, least);
      return result(first);
    }
    const std::vector<ValueId> kept =
        builder_.add_node(ops::NonZero{}, {builder_.concat(is_meant, 0)});
    return builder_.padded(builder_.gather(builder_.add(op_, operands_), axis, kept[0]),
                           Padding{axis, kept[1]});
  }

  /// The padded axis may merge with later ones, or be split from them.
  ValueId reshape(const Shape& to, Padding padding) {
    const Shape from = builder_.shape(operands_[0]);
    if (element_count(from) == 0) decline();
    for (int64_t axis = 0; axis < std::ssize(to); ++axis) {
      if (to[axis] < 2 || span_count(to, 0, axis) != span_count(from, 0, padding.axis)) continue;
      const int64_t before = span_count(from, padding.axis + 1);
      const int64_t after = span_count(to, axis + 1);
      if (before == after) return result({axis, padding.count});
      const ValueId elements = builder_.times(padding.count, static_cast<double>(before));
      return result(
          {axis, builder_.binary(ops::Binary::Kind::Div, elements, builder_.integer(after))});
    }
    decline();
  }

  ValueId slice(const ops::Slice& op, Padding padding) {
    const int64_t start = op.start[padding.axis];
    const int64_t size = op.size[padding.axis];
    if (op.step[padding.axis] != 1) decline();
    if (size == builder_.shape(operands_[0])[padding.axis]) return result(padding);
    const ValueId rest = builder_.binary(ops::Binary::Kind::Max,
                                         builder_.plus(padding.count, static_cast<double>(-start)),
                                         builder_.integer(0));
    return result(
        {padding.axis, builder_.binary(ops::Binary::Kind::Min, rest, builder_.integer(size))});
  }

  ValueId reduce(ops::Reduce op, Padding padding) {
    const auto place = std::lower_bound(op.axes.begin(), op.axes.end(), padding.axis);
    if (place == op.axes.end() || *place != padding.axis) {
      return result({padding.axis - (op.keep_axes ? 0 : place - op.axes.begin()), padding.count});
    }
    using enum ops::Reduce::Kind;
    const bool is_bool = builder_.dtype(operands_[0]) == DType::Bool;
    const double neutral = op.kind == Max       ? (is_bool ? 0 : -HUGE_VAL)
                           : op.kind == Min     ? HUGE_VAL
                           : op.kind == Product ? 1
                                                : 0;
    const ValueId x = builder_.masked(operands_[0], neutral);
    if (op.kind != Mean) return builder_.add(op, {x});
    op.kind = Sum;
    int64_t others = 1;
    for (const int64_t axis : op.axes) others *= axis == padding.axis ? 1 : builder_.shape(x)[axis];
    const ValueId count = builder_.times(padding.count, static_cast<double>(others));
    return builder_.binary(ops::Binary::Kind::Div, builder_.add(op, {x}),
                           builder_.cast(count, builder_.dtype(x)));
  }

  Builder& builder_;
  const Op& op_;
  std::vector<ValueId> operands_;
  std::vector<std::optional<Padding>> paddings_;
  std::optional<TensorType> declared_;
};

}  // namespace tg
