#include "graph/ops/rescale.hpp"

#include <algorithm>

#include "graph/ops/elements.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {
namespace {

constexpr const char* kRescaledKinds[] = {"add", "sub", "mul", "shift_right"};

/// An NPU has no other roundings.
constexpr std::span<const char* const> kStatedRoundings = std::span(kRoundings).first(3);

struct RescalingNames {
  std::string_view multiplier, shift, rounding;
};

void visit_rescaling(FieldVisitor& visitor, const RescalingNames& names, Rescaling& rescaling) {
  int64_t shift = rescaling.scale.shift;
  visitor.field(names.multiplier, rescaling.scale.multiplier);
  visitor.field(names.shift, shift);
  visitor.field(names.rounding, rescaling.rounding, kStatedRoundings);
  // A shift that is out of range stays so, for infer() to refuse.
  rescaling.scale.shift = static_cast<int>(std::clamp<int64_t>(shift, -1, INT8_MAX));
}

bool is_signed_wide(const TensorType& type) {
  return !type.quant && (type.dtype == DType::I32 || type.dtype == DType::I64);
}

bool is_rescalable(const TensorType& type) {
  return is_quantised(type) || is_signed_wide(type) ||
         (type.dtype == DType::U16 && type.quant && !type.quant->is_per_axis());
}

int64_t largest_size(const Rescaling& rescaling, const TensorType& type) {
  const IntRange range = centred_range(type);
  return std::max(-rescaling(range.min), rescaling(range.max));
}

}  // namespace

bool Rescaling::is_power_of_two(int exponent) const {
  const int bit = scale.shift + exponent;
  const bool rounds_up = exponent >= 0 || rounding == Rounding::HalfUp ||
                         (rounding == Rounding::Double && scale.shift <= 31);
  return bit >= 0 && bit < 31 && scale.multiplier == int64_t{1} << bit && rounds_up;
}

IntRange centred_range(const TensorType& type) {
  const int64_t zero_point = type.quant ? type.quant->zero_point() : 0;
  return {lowest(type.dtype) - zero_point, highest(type.dtype) - zero_point};
}

Rescaling Rescale::of(int64_t channel) const {
  const int64_t index = is_per_channel() ? channel : 0;
  return {{multipliers[index], static_cast<int>(shifts[index])}, rounding};
}

void Rescale::fields(FieldVisitor& visitor) {
  visitor.field("multipliers", multipliers);
  visitor.field("shifts", shifts);
  visitor.field("rounding", rounding, kStatedRoundings);
}

std::vector<TensorType> Rescale::infer(Types inputs) const {
  expect_inputs(inputs, 1);
  const Shape& shape = inputs[0].shape;
  if (multipliers.empty() || shifts.size() != multipliers.size() ||
      (is_per_channel() && (shape.empty() || shape.back() != std::ssize(shifts)))) {
    bad_input("its {} multipliers and {} shifts do not fit {}", multipliers.size(), shifts.size(),
              describe(inputs[0]));
  }
  for (size_t i = 0; i < shifts.size(); ++i) checked_scale(multipliers[i], shifts[i]);
  return one_output(inputs[0], shape);
}

std::optional<std::string> Rescale::obstacle(Types inputs, Types outputs) const {
  return obstacle_unless(all_are(is_rescalable, inputs, outputs), inputs, outputs);
}

void Rescale::evaluate(Tensors inputs, Tensors outputs) const {
  WorkVector<int64_t> values = centred(inputs[0]);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = of(static_cast<int64_t>(i % shifts.size()))(values[i]);
  store_centred(std::move(values), outputs[0]);
}

void RescaledBinary::fields(FieldVisitor& visitor) {
  visitor.field("kind", kind, kRescaledKinds);
  visit_rescaling(visitor, {"left_multiplier", "left_shift", "left_rounding"}, left);
  visit_rescaling(visitor, {"right_multiplier", "right_shift", "right_rounding"}, right);
  visit_rescaling(visitor, {"multiplier", "shift", "rounding"}, result);
  bounds.fields(visitor);
}

std::vector<TensorType> RescaledBinary::infer(Types inputs) const {
  expect_inputs(inputs, 2);
  bounds.verify();
  for (const Rescaling& each : {left, right, result})
    checked_scale(each.scale.multiplier, each.scale.shift);
  return one_output(inputs[0], broadcast_shape(inputs[0].shape, inputs[1].shape));
}

std::optional<std::string> RescaledBinary::obstacle(Types inputs, Types outputs) const {
  const TensorType& out = outputs[0];
  const bool gives_int32 = out.dtype == DType::I32 && !out.quant && bounds.is_open();
  if (inputs[0].dtype == DType::I32) {
    const bool only_shifts = kind == Kind::Mul
                                 ? result.scale.multiplier == 1
                                 : kind == Kind::ShiftRight && result.scale == Scale{};
    return obstacle_unless(gives_int32 && only_shifts && left == Rescaling() &&
                               right == Rescaling() && inputs[0].same_encoding(out) &&
                               inputs[1].same_encoding(out),
                           inputs, outputs);
  }
  if (kind == Kind::ShiftRight || !all_are(is_quantised, inputs, {}) ||
      inputs[0].dtype != inputs[1].dtype ||
      !(gives_int32 || (is_quantised(out) && out.dtype == inputs[0].dtype)))
    return obstacle_unless(false, inputs, outputs);
  if (kind == Kind::Mul && !(left.is_power_of_two(0) && right.is_power_of_two(0)))
    return "it scales the operands of a product";
  const int64_t a = largest_size(left, inputs[0]);
  const int64_t b = largest_size(right, inputs[1]);
  if ((kind == Kind::Mul ? a * b : a + b) > INT32_MAX) return "its steps can pass 32 bits";
  return std::nullopt;
}

void RescaledBinary::evaluate(Tensors inputs, Tensors outputs) const {
  const auto operand = [&](const Tensor& input) {
    return broadcast(centred(input), input.type.shape, outputs[0].type.shape);
  };
  WorkVector<int64_t> values = operand(inputs[0]);
  const WorkVector<int64_t> others = operand(inputs[1]);
  for (size_t i = 0; i < values.size(); ++i) values[i] = combine(values[i], others[i]);
  store_centred(std::move(values), outputs[0], bounds);
}

}  // namespace tg::ops
