// The operators whose multipliers and rounding the model states.
#include <algorithm>

#include "compiler/lower/operators.hpp"
#include "graph/ops/rescale.hpp"
#include "graph/ops/table.hpp"

namespace tg::compiler {
namespace {

Finish finish_with(const ops::Rescaling& rescaling) {
  return rescaling.is_power_of_two(0) ? kHalfUp
                                      : Finish::scaled(rescaling.scale, rescaling.rounding);
}

void rescale_view(Emitter& e, const View& in, Finish finish, const View& out) {
  if (in.type != DType::I32) return e.copy(in, out, finish);
  // The output stage takes no multiplier for int32.
  const int64_t multiplier = std::exchange(finish.stage.scale.multiplier, 1);
  e.binary(Vector::Kind::Mul, in, e.number(multiplier), out, finish);
}

/// Whether both give the same for every number of the type.
bool agree(const ops::Rescaling& one, const ops::Rescaling& other, int lift,
           const TensorType& type) {
  const ops::IntRange range = ops::centred_range(type);
  for (int64_t x = range.min; x <= range.max; ++x) {
    if (one(x) != other(x << lift)) return false;
  }
  return true;
}

/// The scales with which one kernel treats the operands as the node does, if there are any.
std::optional<OperandScales> operand_scales(const Emitter& e, const ops::RescaledBinary& op) {
  if (op.left.is_power_of_two(0) && op.right.is_power_of_two(0)) return OperandScales{};
  OperandScales scales{0, op.left.scale, op.right.scale};
  if (!e.lowerer.abilities.scales_both_operands) {
    scales.lift = byte_width(e.input_type().dtype) == 1 ? 20 : 15;
    const bool halves_left = op.left.is_power_of_two(scales.lift - 1);
    if (!halves_left && !op.right.is_power_of_two(scales.lift - 1)) return std::nullopt;
    (halves_left ? scales.a : scales.b) = to_scale(0.5);
    int& shift = (halves_left ? scales.b : scales.a).shift;
    if ((shift += scales.lift) > 63) return std::nullopt;
  }
  for (const Rounding rounding : {Rounding::HalfUp, Rounding::Double}) {
    scales.rounding = rounding;
    if (agree(op.left, {scales.a, rounding}, scales.lift, e.input_type(0)) &&
        agree(op.right, {scales.b, rounding}, scales.lift, e.input_type(1)))
      return scales;
  }
  return std::nullopt;
}

}  // namespace

void lower_rescale(Emitter& e) {
  const auto& op = *e.node.as<ops::Rescale>();
  if (!op.is_per_channel()) return rescale_view(e, e.input(), finish_with(op.of(0)), e.output());
  e.method = "as a kernel for each channel";
  const size_t axis = e.input_type().shape.size() - 1;
  for (int64_t channel = 0; channel < std::ssize(op.shifts); ++channel) {
    rescale_view(e, e.input().slice(axis, channel, 1), finish_with(op.of(channel)),
                 e.output().slice(axis, channel, 1));
  }
}

void lower_rescaled_binary(Emitter& e) {
  using enum Vector::Kind;
  using Kind = ops::RescaledBinary::Kind;
  const auto& op = *e.node.as<ops::RescaledBinary>();
  if (op.kind == Kind::ShiftRight)
    return e.binary(ShiftRight, e.input(0), e.input(1), e.output(),
                    Finish::scaled({}, op.result.rounding));
  const Vector::Kind kind = op.kind == Kind::Add ? Add : op.kind == Kind::Sub ? Sub : Mul;
  const Finish finish = finish_with(op.result).within(op.bounds.stored(e.output_type()));
  if (const std::optional<OperandScales> scales = operand_scales(e, op))
    return combine_inputs(e, kind, false, finish, *scales);
  e.method = "in int32, for the scales of its operands";
  const auto widened = [&](size_t index, const ops::Rescaling& rescaling) {
    View wide = e.temporary(DType::I32, e.input_type(index).shape);
    e.copy(e.input(index), wide, finish_with(rescaling));
    return wide;
  };
  const View left = widened(0, op.left);
  rescale_view(e, e.wide(kind, left, widened(1, op.right)), finish, e.output());
}

void lower_table(Emitter& e) {
  const std::vector<int64_t>& entries = e.node.as<ops::Table>()->entries;
  const Finish finish =
      e.input_type().dtype == DType::I8
          ? e.table(DType::I8, Tensor::from_ints({DType::I8, {std::ssize(entries)}}, entries))
          : e.table16(std::vector<int16_t>(entries.begin(), entries.end()));
  e.copy(e.input().raw(), e.output().raw(), finish);
}

}  // namespace tg::compiler
