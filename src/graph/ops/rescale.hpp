#pragma once

#include "base/fixed_point.hpp"
#include "graph/op.hpp"
#include "graph/ops/bounds.hpp"

// Integer arithmetic whose multipliers and rounding the model states, as TOSA does. A quantisation
// gives these operators only its zero point. Results saturate.
namespace tg::ops {

struct Rescaling {
  Scale scale;
  Rounding rounding = Rounding::HalfUp;

  int64_t operator()(int64_t value) const { return rescale(value, scale, rounding); }
  /// Whether it multiplies by exactly 2^exponent, and rounds any halves up.
  bool is_power_of_two(int exponent) const;
  bool operator==(const Rescaling&) const = default;
};

/// Rescales x less its zero point, with one scale or one for each index of the last axis, and adds
/// the output's zero point.
struct Rescale final : OpBase<Rescale> {
  static constexpr std::string_view kName = "Rescale";

  std::vector<int64_t> multipliers{1};
  std::vector<int64_t> shifts{0};
  Rounding rounding = Rounding::HalfUp;

  static Rescale by(const Rescaling& all) {
    Rescale op;
    op.multipliers = {all.scale.multiplier};
    op.shifts = {all.scale.shift};
    op.rounding = all.rounding;
    return op;
  }
  bool is_per_channel() const { return multipliers.size() > 1; }
  Rescaling of(int64_t channel) const;

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override { return {.is_elementwise = !is_per_channel()}; }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

/// result(kind(left(a), right(b))) plus the output's zero point, where a and b are 8- or 16-bit
/// numbers less their zero points. They broadcast. No step before `result` may pass 32 bits, and
/// Mul does not scale its operands. Mul also takes two int32 if `result` only shifts. ShiftRight
/// takes only those, and rounds as `result` says; the low 6 bits of b count.
struct RescaledBinary final : OpBase<RescaledBinary> {
  static constexpr std::string_view kName = "RescaledBinary";

  enum class Kind : uint8_t { Add, Sub, Mul, ShiftRight };
  Kind kind = Kind::Add;
  Rescaling left;
  Rescaling right;
  Rescaling result;
  Bounds bounds;

  /// The operands and the result are less their zero points.
  int64_t combine(int64_t a, int64_t b) const {
    if (kind == Kind::ShiftRight) return round_shift(a, static_cast<int>(b & 63), result.rounding);
    return result(kind == Kind::Mul ? a * b : left(a) + (kind == Kind::Add ? 1 : -1) * right(b));
  }

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override { return {.is_elementwise = true}; }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

/// The numbers of an integer type, less its zero point.
IntRange centred_range(const TensorType& type);

}  // namespace tg::ops
