#pragma once

#include "base/fixed_point.hpp"
#include "graph/op.hpp"
#include "graph/ops/bounds.hpp"

namespace tg::ops {

/// Elementwise on two tensors, with NumPy's broadcasting. Prelu's second operand is the slope.
/// Quantised Min and Max compare and copy the stored numbers. Integer Div rounds towards zero.
struct Binary final : OpBase<Binary> {
  static constexpr std::string_view kName = "Binary";

  enum class Kind : uint8_t {
    Add,
    Sub,
    Mul,
    Div,
    Min,
    Max,
    Pow,
    SquaredDifference,
    Prelu,
    // The rest take no quantised types.
    Mod,        ///< With the sign of the divisor.
    Remainder,  ///< With the sign of the dividend.
    // The logical kinds work on the bits of integers, and so are the logic of Bool; "not" is Xor
    // with true.
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
  };
  Kind kind = Kind::Add;
  Bounds bounds;
  /// Quantised Mul works out its multiplier in double precision, as TFLite Micro does.
  bool is_micro = false;

  /// mul_scale(), with that taken into account.
  Scale product_scale(const TensorType& left, const TensorType& right,
                      const TensorType& output) const;

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override { return {.is_elementwise = true}; }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

// In the formulas below, a and b are stored numbers less their zero points, every rescale() uses
// Rounding::Double, and the output's zero point and the bounds are still to be applied.

/// With p = rescale(a << left_shift, a) and q likewise, Add is rescale(p + q, output), Sub is
/// rescale(p - q, output), and SquaredDifference is rescale((p - q)^2, output).
struct AddScales {
  int left_shift;
  Scale a;
  Scale b;
  Scale output;
};
AddScales add_scales(const TensorType& left, const TensorType& right, const TensorType& output);
AddScales squared_difference_scales(const TensorType& left, const TensorType& right,
                                    const TensorType& output);

/// Mul is rescale(a * b, scale).
Scale mul_scale(const TensorType& left, const TensorType& right, const TensorType& output);

/// Div is tg_quotient(a, b, scale).
Scale div_scale(const TensorType& left, const TensorType& right, const TensorType& output);

/// Prelu is rescale(a, positive) where a >= 0, and rescale(a * b, negative) elsewhere.
struct PreluScales {
  Scale positive;
  Scale negative;
};
PreluScales prelu_scales(const TensorType& left, const TensorType& right, const TensorType& output);

}  // namespace tg::ops
