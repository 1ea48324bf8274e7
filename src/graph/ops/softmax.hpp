#pragma once

#include "base/fixed_point.hpp"
#include "graph/op.hpp"
#include "graph/ops/table16.hpp"

namespace tg::ops {

/// The constants of a Softmax on int16. The functions at the end of this file describe each.
struct Softmax16 {
  Scale input_scale;
  const Table16& exps;
  const Table16& reciprocals;
};

/// softmax(beta * x) along the last axis.
struct Softmax final : OpBase<Softmax> {
  static constexpr std::string_view kName = "Softmax";

  float beta = 1;
  /// On int16, the tables and the input's multiplier are TFLite Micro's, which works out the first
  /// in single precision and the second in double.
  bool is_micro = false;

  Softmax16 on_int16(const TensorType& input) const;

  void fields(FieldVisitor& visitor) override;
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

/// In place, on rows of `depth` floats.
template <class Real>
void real_softmax(std::span<Real> values, size_t depth, Real beta);

using ExpTable = std::array<int32_t, 256>;

/// Whether TFLite's integer arithmetic applies. It needs an output that spans [0, 1): the whole
/// type after an 8-bit input, the positive half of int16 after int16. Other quantised types go
/// through floats.
bool is_integer_softmax(float beta, const TensorType& input, const TensorType& output);

/// For 8 bits: exp(beta * scale * d) in Q0.31 at index d + 255, for d = x - max in -255..0.
ExpTable softmax_exp_table(float beta, const TensorType& input);

/// Turns stored 8-bit numbers into probabilities in units of 2^-bits, with that table.
void softmax8(std::span<int64_t> row, const ExpTable& exps, int bits);

/// For int16: rescale(x - max, scale, Rounding::Double) + 32767, saturated, goes into the exp
/// table.
Scale softmax_input_scale(float beta, const TensorType& input);
/// exp on [-10, 0] and 1 / (1 + x) on [0, 1], in Q0.15: 513 entries each, for look_up().
Table16 softmax_exp_table16();
Table16 softmax_reciprocal_table16();

}  // namespace tg::ops
