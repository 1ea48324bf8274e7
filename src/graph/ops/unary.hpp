#pragma once

#include "base/fixed_point.hpp"
#include "graph/op.hpp"
#include "graph/ops/table16.hpp"

namespace tg::ops {

/// An elementwise function.
struct Unary final : OpBase<Unary> {
  static constexpr std::string_view kName = "Unary";

  enum class Kind : uint8_t {
    Abs,
    Neg,
    Sigmoid,
    Tanh,
    HardSwish,
    HardSigmoid,
    LeakyRelu,
    Elu,
    Exp,
    Log,
    Sqrt,
    Rsqrt,
    Erf,
    Gelu,
    GeluTanh,
    Floor,
    Ceil,
    Round,  ///< Halves go to even.
    Sign,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Asinh,
    Acosh,
    Atanh,
    Silu,  ///< x * sigmoid(x).
  };
  Kind kind = Kind::Abs;
  float alpha = 0;  ///< The slope of LeakyRelu and HardSigmoid, the factor of Elu.
  float beta = 0;   ///< HardSigmoid is clamp(alpha * x + beta, 0, 1).

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override { return {.is_elementwise = true}; }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

/// The names of Unary::Kind. Stored programs hold an index into them, so new ones go at the end.
inline constexpr const char* kUnaryKinds[] = {
    "abs",  "neg",   "sigmoid", "tanh",  "hard_swish", "hard_sigmoid", "leaky_relu", "elu",
    "exp",  "log",   "sqrt",    "rsqrt", "erf",        "gelu",         "gelu_tanh",  "floor",
    "ceil", "round", "sign",    "sin",   "cos",        "tan",          "asin",       "acos",
    "atan", "sinh",  "cosh",    "asinh", "acosh",      "atanh",        "silu"};

// On int16, a function is exactly one of: Abs, which rescales |x| by clamp_scale(); LeakyRelu; a
// native sigmoid; or else a table.

/// rescale(x, positive) where x >= 0, and rescale(x, negative) elsewhere, with Rounding::Double
/// and x less its zero point. A negative alpha negates x in the second.
struct LeakyReluScales {
  Scale positive;
  Scale negative;
};
LeakyReluScales leaky_relu_scales(float alpha, const TensorType& input, const TensorType& output);

/// For int16 Sigmoid and Tanh with an output scale of 2^-15, the result is sigmoid16() or tanh16()
/// of rescale(x, scale, Rounding::HalfUp). Nothing for other functions and types.
std::optional<Scale> sigmoid16_input_scale(const Unary& unary, const TensorType& input,
                                           const TensorType& output);

/// The 513 entries for look_up() that give the function on int16.
Table16 unary_table16(const Unary& unary, const TensorType& input, const TensorType& output);

}  // namespace tg::ops
