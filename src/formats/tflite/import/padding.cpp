// The part of Importer that follows sizes which depend on the data.

#include <cfloat>

#include "formats/padded_node.hpp"
#include "formats/tflite/builtins.hpp"
#include "formats/tflite/import/importer.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/select.hpp"

namespace tg::tflite {

/// What PaddedNode asks of an importer. Its nodes take padded values at their largest size.
class Importer::PaddedBuilder {
 public:
  explicit PaddedBuilder(Importer& in) : in_(in) {}

  Shape shape(ValueId x) const { return in_.type(x).shape; }
  int rank(ValueId x) const { return in_.type(x).rank(); }
  DType dtype(ValueId x) const { return in_.type(x).dtype; }
  std::optional<Padding> padding(ValueId x) const { return in_.padding(x); }
  static ValueId unpadded(ValueId x) { return x; }

  /// `x` must be new, since nothing may read it as an ordinary value.
  ValueId padded(ValueId x, Padding padding) {
    if (shape(x)[padding.axis] < 2) unsupported("it takes one element of a varying number");
    in_.surroundings().paddings()[x] = padding;
    return x;
  }

  ValueId masked(ValueId x, double fill) {
    const std::optional<Padding> own = padding(x);
    if (!own) return x;
    if (in_.type(x).quant) unsupported("it combines a varying number of quantised elements");
    Shape column(rank(x) - own->axis, 1);
    column[0] = shape(x)[own->axis];
    const ValueId is_meant =
        compare(ops::Compare::Kind::Less, in_.reshape(iota(column[0]), column), own->count);
    // LiteRT's reductions start from a finite number. No index or count reaches 2^62.
    const double least = is_float(dtype(x)) ? -FLT_MAX : static_cast<double>(lowest(dtype(x)));
    const double most =
        is_float(dtype(x)) ? FLT_MAX : std::min(static_cast<double>(highest(dtype(x))), 0x1p62);
    return select(is_meant, x, in_.scalar(std::clamp(fill, least, most), dtype(x)));
  }

  ValueId add(const Op& op, std::vector<ValueId> operands,
              const std::optional<TensorType>& declared = std::nullopt) {
    const Value step{in_.layer() + "/" + std::string(op.name()), declared.value_or(TensorType())};
    return in_.emit_whole(op, std::move(operands), declared ? &step : nullptr);
  }

  std::vector<ValueId> add_node(const Op& op, std::vector<ValueId> operands) {
    return in_.add_many(op, std::move(operands));
  }

  ValueId integer(int64_t number) { return in_.scalar(static_cast<double>(number), DType::I64); }
  ValueId iota(int64_t count) { return cast(in_.iota({count}), DType::I64); }
  ValueId cast(ValueId x, DType to) {
    return dtype(x) == to ? x : add(ops::Cast{}, {x}, TensorType{to});
  }
  ValueId binary(ops::Binary::Kind kind, ValueId a, ValueId b) {
    return add(of_kind<ops::Binary>(kind), {a, b});
  }
  ValueId plus(ValueId x, double number) {
    return binary(ops::Binary::Kind::Add, x, in_.scalar(number, dtype(x)));
  }
  ValueId times(ValueId x, double number) {
    return binary(ops::Binary::Kind::Mul, x, in_.scalar(number, dtype(x)));
  }
  ValueId compare(ops::Compare::Kind kind, ValueId a, ValueId b) {
    return add(of_kind<ops::Compare>(kind), {a, b});
  }
  ValueId select(ValueId condition, ValueId a, ValueId b) {
    return add(ops::Select{}, {condition, a, b});
  }

  ValueId gather(ValueId x, int64_t axis, ValueId indices) {
    ops::Gather op;
    op.axis = axis;
    return add(op, {x, indices});
  }

  ValueId concat(const std::vector<ValueId>& parts, int64_t axis) {
    ops::Concat op;
    op.axis = axis;
    return add(op, parts);
  }

  ValueId slice(ValueId x, int64_t axis, int64_t start, int64_t count) {
    ops::Slice op;
    op.size = shape(x);
    op.start.assign(op.size.size(), 0);
    op.step.assign(op.size.size(), 1);
    op.start[axis] = start;
    op.size[axis] = count;
    return add(op, {x});
  }

 private:
  Importer& in_;
};

std::optional<Padding> Importer::padding(ValueId id) const {
  const auto found = surroundings_.paddings().find(id);
  return found == surroundings_.paddings().end() ? std::nullopt : std::optional(found->second);
}

ValueId Importer::emit_padded(const Op& op, std::vector<ValueId> operands, const Value* result) {
  // Several operands may differ in their largest sizes, so the file's word is checked only in part.
  const auto* concat = dynamic_cast<const ops::Concat*>(&op);
  if (!concat && !op.traits().is_elementwise) op.infer(graph_.types(operands));
  for (const ValueId id : concat ? operands : std::vector<ValueId>())
    ops::expect_rank("operand", type(id), type(operands[0]).rank());
  // Only these operators' imports know how to cut an axis of varying size.
  const auto* slice = dynamic_cast<const ops::Slice*>(&op);
  if (slice && code_ != Code::SLICE && code_ != Code::STRIDED_SLICE) {
    const int64_t axis = padding(operands[0]).value().axis;
    if (slice->size[axis] != type(operands[0]).shape[axis])
      unsupported("it splits an axis whose size depends on the data");
  }
  std::optional<TensorType> declared;
  if (result) declared = result->type;
  PaddedBuilder builder(*this);
  const ValueId found = PaddedNode(builder, op, std::move(operands), declared).add();
  if (!result) return found;
  if (!type(found).same_encoding(result->type)) {
    if (type(found).quant || result->type.quant) unsupported("it rescales a varying size");
    return emit(ops::Cast{}, {found}, result);
  }
  graph_.values[found].name = result->name;
  return found;
}

void Importer::finish_rows(ValueId value, ValueId count) {
  ops::Pad second_row;
  second_row.before.assign(type(value).rank(), 0);
  second_row.after = second_row.before;
  second_row.after[0] = 1;
  if (type(value).shape[0] == 1) value = add(second_row, {value});
  finish_copy(value, type(value).shape);
  PaddedBuilder(*this).padded(outputs_.back(), {0, count});
}

bool follows_padding(Code code) {
  using enum Code;
  constexpr Code kOthers[] = {ADD_N,       ARG_MAX,       ARG_MIN,
                              CAST,        CONCATENATION, DEQUANTIZE,
                              EXPAND_DIMS, FLOOR_DIV,     FULLY_CONNECTED,
                              GATHER,      GATHER_ND,     LOGICAL_NOT,
                              PACK,        QUANTIZE,      RELU,
                              RELU6,       RELU_0_TO_1,   RELU_N1_TO_1,
                              RESHAPE,     SELECT,        SELECT_V2,
                              SHAPE,       SLICE,         SOFTMAX,
                              SPLIT,       SPLIT_V,       SQUARE,
                              SQUEEZE,     STRIDED_SLICE, TRANSPOSE,
                              UNPACK};
  return kind_of(kBinaryCodes, code) || kind_of(kUnaryCodes, code) || kind_of(kReduceCodes, code) ||
         kind_of(kCompareCodes, code) || std::ranges::count(kOthers, code) > 0;
}

}  // namespace tg::tflite
